"""Checking backbones and pretraining on random images."""

import torch

from automed.encoders.devices import seeded
from automed.plugin.backbone import Backbone, Layers
from automed.plugin.network import Network
from automed.plugin.pretraining import Pretraining
from automed.testing.contract import CLASSES, ContractError, require, same


def _images(size: int) -> torch.Tensor:
    return torch.rand(4, 3, size, size, generator=torch.Generator().manual_seed(0))


def check_backbone(backbone: Backbone) -> None:
    def built(part: Backbone, seed: int, load_weights: bool) -> Network:
        with seeded(seed):
            return Network(part.build(CLASSES, load_weights), part.size, CLASSES).eval()

    for part in backbone.parts():
        part.download()
        network, images, blank = built(part, 0, True), _images(part.size), built(part, 1, False)
        with torch.no_grad():
            try:
                features, scores = network.features(images), network(images)
            except RuntimeError as error:
                raise ContractError(f"Its stages, pool and head do not fit: {error}") from None
            require(features.ndim == 2, "Its pool must give images × features. Flatten it.")
            require(scores.shape == (4, CLASSES), "Its head must give a score for each class.")
            require(
                same(scores.numpy(), built(part, 0, True)(images).numpy()),
                "The same seed gave another network. Draw only from torch's own generator.",
            )
            blank.load_state_dict(network.state_dict())
            require(
                same(scores.numpy(), blank(images).numpy()),
                "It differs once saved and loaded. Hold every tensor as a parameter or a buffer.",
            )


def check_pretraining(pretraining: Pretraining) -> None:
    if not pretraining.epochs:
        return

    def attempt() -> float:
        nn, images = torch.nn, _images(32)
        pool = nn.Sequential(nn.AdaptiveAvgPool2d(2), nn.Flatten())
        with seeded(0):
            layers = Layers([nn.Conv2d(3, 4, 3)], pool, nn.Linear(16, CLASSES))
            network = Network(layers, 32, CLASSES)
            objective = pretraining.objective(network)
            loss = objective(images)
        require(network in objective.modules(), "Its objective must hold the network as a module.")
        require(loss.ndim == 0 and loss.isfinite(), "Its objective must give one finite number.")
        require(torch.equal(images, _images(32)), "It changes its images. Work on a copy.")
        if loss.requires_grad:
            loss.backward()
        first = next(network.parameters())
        require(first.grad is not None, "Its loss does not reach the network. Detach less.")
        return float(loss.detach())

    require(attempt() == attempt(), "The same seed gave another loss. Draw only from torch.")
