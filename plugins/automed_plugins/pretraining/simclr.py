"""SimCLR (Chen, Kornblith, Norouzi and Hinton, 2020)."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pydantic

import automed

if TYPE_CHECKING:
    from torch import Tensor, nn


class SimClr(automed.Pretraining):
    """Learn to pair two random views of each image, among the other images of the batch."""

    name = "simclr"
    batch: int = pydantic.Field(32, ge=2)
    """Images to a step. All but one are what a view must be told apart from."""
    temperature: pydantic.PositiveFloat = 0.2
    """The temperature that cosine similarities are divided by."""
    projection: pydantic.PositiveInt = 128
    """The length of the vectors that are compared."""
    least_area: float = pydantic.Field(0.5, gt=0, le=1)
    """The least share of an image that a view shows."""

    def objective(self, network: automed.Network) -> nn.Module:
        """The normalised, temperature-scaled cross-entropy (NT-Xent)."""
        import torch
        from torch import nn
        from torch.nn import functional
        from torchvision.transforms import v2

        options = self
        view = v2.Compose([
            v2.RandomResizedCrop(network.size, scale=(self.least_area, 1)),
            v2.RandomHorizontalFlip(),
            v2.ColorJitter(brightness=0.4, contrast=0.4),
        ])  # fmt: skip
        with torch.no_grad():
            blank = network.mean.new_zeros(1, 3, network.size, network.size)
            width = network.eval().features(blank).shape[1]

        class Contrast(nn.Module):
            def __init__(self) -> None:
                super().__init__()
                self.network = network
                layers = nn.Linear(width, 512), nn.ReLU(), nn.Linear(512, options.projection)
                self.project = nn.Sequential(*layers)

            def forward(self, images: Tensor) -> Tensor:
                views = torch.stack([view(image) for image in (*images, *images)])
                vectors = functional.normalize(self.project(network.features(views)).float())
                similarity = (vectors @ vectors.T).float() / options.temperature
                partners = torch.arange(len(views), device=views.device).roll(len(images))
                return functional.cross_entropy(similarity.fill_diagonal_(-torch.inf), partners)

        return Contrast()

    def in_prose(self) -> automed.Prose:
        """For the report's methods."""
        return automed.Prose(
            "contrastive learning with SimCLR",
            f"Each view showed at least {self.least_area:.0%} of an image, and the temperature "
            f"was {self.temperature:g}.",
            references=[
                "Chen T, Kornblith S, Norouzi M, Hinton G. A simple framework for contrastive "
                "learning of visual representations. ICML 2020.",
            ],
        )


@automed.hookimpl
def automed_pretraining() -> list[type[automed.Pretraining]]:
    """SimCLR."""
    return [SimClr]
