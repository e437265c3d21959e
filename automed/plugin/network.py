"""A backbone's layers, joined into one torch module."""

from functools import cached_property

import torch
from torch import Tensor, nn

from automed.plugin.backbone import Layers
from automed.plugin.patch_layout import PatchLayout


class Network(nn.Module):
    """Maps images, N × 3 × size × size in [0, 1], to features and class scores."""

    mean: Tensor
    std: Tensor

    def __init__(self, layers: Layers, size: int, classes: int) -> None:
        super().__init__()
        self.stages = nn.ModuleList(layers.stages)
        self.taps = nn.ModuleDict({str(stage): tap for stage, tap in layers.taps.items()})
        self.pool = layers.pool
        self.head = layers.head
        self.size = size
        self.classes = classes
        self.pretrained = layers.pretrained
        for name, values in (("mean", layers.mean), ("std", layers.std)):
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32).view(-1, 1, 1))

    def frozen_forward(self, images: Tensor, stop: int) -> tuple[Tensor, Tensor]:
        """The input to stage `stop`, and the features tapped before it."""
        normalised = (images - self.mean) / self.std
        return self._through(normalised, images.flatten(1)[:, :0], range(stop))

    def trainable_forward(self, hidden: Tensor, tapped: Tensor, start: int) -> Tensor:
        """The features, from what `frozen_forward` gave."""
        hidden, tapped = self._through(hidden, tapped, range(start, len(self.stages)))
        pooled = self.pool(hidden).float()
        return torch.cat([tapped, pooled], dim=1) if self.taps else pooled

    def features(self, images: Tensor) -> Tensor:
        """N × features."""
        return self.trainable_forward(*self.frozen_forward(images, 0), 0)

    def features_and_patches(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """N × features, and N × side × side × channels of whole numbers that fit a byte."""
        features, outputs = self.features_and_outputs(images)
        return features, self.patch_layout.patches(outputs)

    def features_and_outputs(self, images: Tensor) -> tuple[Tensor, list[Tensor]]:
        """N × features, and what each stage gave on the way."""
        (hidden, tapped), outputs = self.frozen_forward(images, 0), []
        for stage in range(len(self.stages)):
            hidden, tapped = self._through(hidden, tapped, range(stage, stage + 1))
            outputs.append(hidden.clone())  # the next stage may work in place
        return self.trainable_forward(hidden, tapped, len(self.stages)), outputs

    @cached_property
    def patch_layout(self) -> PatchLayout:
        """The stages that give its patches, and their grid."""
        with torch.no_grad():
            blank = self.mean.new_zeros(1, 3, self.size, self.size)
            return PatchLayout.of(self.features_and_outputs(blank)[1], self.size)

    def forward(self, images: Tensor) -> Tensor:
        """N × classes of scores."""
        return self.head(self.features(images))

    def _through(self, hidden: Tensor, tapped: Tensor, stages: range) -> tuple[Tensor, Tensor]:
        for stage in stages:
            hidden = self.stages[stage](hidden)
            if str(stage) in self.taps:
                tapped = torch.cat([tapped, self.taps[str(stage)](hidden).float()], dim=1)
        return hidden, tapped
