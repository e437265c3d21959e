"""Pooling turns the images of a case into one row."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np

from automed.arrays import Array
from automed.plugin.component import Component
from automed.plugin.task import Fold

if TYPE_CHECKING:
    from torch import Tensor


def _squared_errors(scores: Tensor, targets: Tensor) -> Tensor:
    return ((scores - targets.nan_to_num()).square() * targets.isfinite()).mean(dim=1) / 2


def _evenly(steps: int) -> Iterable[float]:
    return ((step + 0.5) / steps for step in range(steps))


@dataclass(frozen=True)
class PoolingTask:
    """The development cases, for a pooling that learns."""

    bags: Sequence[Array]
    """For each case, images × features, float32. For a `PatchPooling` they are `Patches`."""
    targets: Array
    """Cases × numbers to predict, such as 1 for a case's class and 0 for the others. NaN is
    unknown."""
    weights: Array
    """For each case, a weight that gives rare labels as much say as common ones."""
    rng: np.random.Generator
    losses: Callable[[Tensor, Tensor], Tensor] = _squared_errors
    """From cases × scores and rows of `targets`, each case's loss as suits the task."""
    schedule: Callable[[int], Iterable[float]] = _evenly
    """For a number of training steps, how far each lies from 0 to 1. Looping over it shows the
    progress, and ends sooner if the time runs short."""
    folds: Sequence[Fold] = ()
    """For a pooling that `gives_scores`. Each case is scored by one of them."""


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


class PatchPooling(Pooling):
    """Joins the patches of all a case's images, even if there is only one."""

    gives_scores: ClassVar[bool] = False
    """Whether its row is a score for each of the `targets`. Its one `fit` then also learns for
    each of `task.folds`, so that the classifier gets scores that are out of fold."""
    uses_outline: ClassVar[bool] = False
    """Whether each patch gets a last channel: how likely its place is lesion. The engine teaches
    the recipe's decoder that from the masks, and outlines each development case out of fold."""

    of: Literal["features"] = "features"
    """The pooling takes the features of patches, and the classifier judges the case."""

    @abstractmethod
    def pool(self, state: Mapping[str, Array], rows: Tensor) -> Tensor:
        """Cases × any columns, from cases × images × side × side × channels. It is in torch."""

    def of_fold(self, state: Mapping[str, Array], fold: int) -> Mapping[str, Array]:
        """If it `gives_scores`, the state that it learned from a fold's cases to `fit` alone."""
        raise NotImplementedError

    def evidence(self, state: Mapping[str, Array], rows: Tensor, direction: Tensor) -> Tensor:
        """Cases × images × side × side: each place's part in `pool(state, rows) @ direction`.

        By default it is estimated, as the gradient times how far a patch is from the case's mean.
        """
        import torch

        with torch.enable_grad():
            rows = rows.clone().requires_grad_()
            [gradient] = torch.autograd.grad((self.pool(state, rows) @ direction).sum(), rows)
        return (gradient * (rows - rows.mean(dim=(1, 2, 3), keepdim=True))).sum(dim=4).detach()
