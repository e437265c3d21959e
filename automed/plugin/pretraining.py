"""Pretraining teaches the network from images alone."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import pydantic

from automed.plugin.component import Component
from automed.plugin.exhibits import Exhibit

if TYPE_CHECKING:
    from torch import Tensor, nn

    from automed.plugin.network import Network


class Pretraining(Component):
    """States a loss that needs no labels. The engine minimises it with Adam."""

    kind: ClassVar[str] = "pretraining"

    epochs: int = pydantic.Field(10, ge=0)
    """Passes over the training images."""
    learning_rate: pydantic.PositiveFloat = 1e-4
    """Adam's learning rate."""
    batch: pydantic.PositiveInt = 32
    """Images to a step."""
    unlabelled: Path | None = None
    """A folder of extra images. Copies of test images among them are left out."""

    @abstractmethod
    def objective(self, network: Network) -> nn.Module:
        """A module that holds `network`, and maps images (N × 3 × H × W in [0, 1]) to a loss."""

    def exhibits(self, objective: nn.Module, images: Tensor) -> Sequence[Exhibit]:
        """The trained objective's exhibits for the report, given a few images."""
        return ()
