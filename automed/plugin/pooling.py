"""Pooling turns the images of a case into one row."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np

from automed.arrays import Array
from automed.plugin.component import Component

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class PoolingTask:
    """The development cases, for a pooling that learns."""

    bags: Sequence[Array]
    """For each case, images × features, float32."""
    targets: Array
    """Cases × numbers to predict, such as 1 for a case's class and 0 for the others. NaN is
    unknown."""
    weights: Array
    """For each case, a weight that gives rare labels as much say as common ones."""
    rng: np.random.Generator


class Pooling(Component):
    """Joins the images or slices of a case, whatever their number and order."""

    kind: ClassVar[str] = "pooling"
    learns: ClassVar[bool] = False
    """Whether it has a `fit`, which the engine then repeats inside each fold."""

    of: Literal["features", "scores"] = "features"
    """Pool the images' features and classify the case, or classify each image and pool that."""

    def fit(self, task: PoolingTask) -> Mapping[str, Array]:
        """Numeric arrays: all that `pool` needs."""
        return {}

    @abstractmethod
    def pool(self, state: Mapping[str, Array], rows: Tensor) -> Tensor:
        """One row from images × columns. It is written in torch, so that it trains and exports."""
