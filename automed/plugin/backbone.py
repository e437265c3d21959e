"""Backbones supply the network."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import pydantic

from automed.plugin.component import Component

if TYPE_CHECKING:
    from torch import nn


@dataclass(frozen=True)
class Layers:
    """A network, in the pieces that the engine freezes, stores and trains."""

    stages: Sequence[nn.Module]
    """Applied in order to normalised images, N × 3 × size × size."""
    pool: nn.Module
    """From the last stage's output to N × features."""
    head: nn.Module
    """From the features to N × classes of scores."""
    mean: Sequence[float] = (0.485, 0.456, 0.406)
    std: Sequence[float] = (0.229, 0.224, 0.225)
    pretrained: bool = False
    """Whether the options ask for learned weights, loaded this time or not."""
    taps: Mapping[int, nn.Module] = field(default_factory=dict)
    """Pools for earlier stages, by stage number. Their outputs go in front of `pool`'s."""


class Backbone(Component):
    """Builds a network."""

    kind: ClassVar[str] = "backbone"

    size: int = pydantic.Field(224, ge=16, le=2048)
    """The side, in pixels, that whole images are resized to."""

    @abstractmethod
    def build(self, classes: int, load_weights: bool) -> Layers:
        """Make the layers. Without `load_weights`, read no file: saved weights will follow."""

    def download(self) -> None:
        """Fetch what `build` needs. It runs before any work, and outside any time budget."""

    def weight_files(self) -> Sequence[Path]:
        """The downloaded files that `build` reads, if they are at hand. They key the cache."""
        return ()

    def stored(self) -> Backbone:
        """The backbone for a saved model to keep, with all that `build` looks up as options."""
        return self

    @classmethod
    def upgrade(cls, table: dict[str, Any]) -> dict[str, Any]:
        """From the options that a format 1 model stored, those that build the same network now."""
        return table

    def parts(self) -> Sequence[Backbone]:
        """The backbones that the engine builds and trains one by one, joining their features."""
        return [self]
