"""The task that selectors and classifiers are given. It never holds a test row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from automed.arrays import Array


class Fold(NamedTuple):
    """Row numbers to fit on, and row numbers to score. No group lies in both."""

    fit: Array
    score: Array


def out_of_fold(folds: Sequence[Fold], predict: Callable[[Fold], Array], width: int) -> Array:
    """The one cross-fitting loop: what `predict` gives for each fold's rows to score."""
    return np.concatenate([*map(predict, folds)] or [np.empty((0, width))])


@dataclass(frozen=True)
class Task:
    """The development rows."""

    features: Array
    """Rows × features, float32."""
    labels: Array
    """A number below `classes` for each row. If `numeric`, rows × `classes` of numbers."""
    folds: list[Fold]
    """After fine-tuning, they score only rows whose labels the network has not trained on."""
    rng: np.random.Generator
    classes: int
    """How many classes there are. A fold may lack a rare one."""
    numeric: bool = False
    """Whether the labels are numbers to estimate, with NaN for what is unknown. Only a component
    that `regresses` is given such a task."""
    variables: int = 0
    """How many of the last features are clinical variables. Only a classifier that
    `weighs_variables` is told of any."""
    positive: int | None = None
    """The class that sensitivity is about, where there are two."""
    follow_up: Array | None = None
    """For a time to an event, rows × 2: the time, and 1 for an event or 0 if it is censored. The
    task is then numeric, and its labels are martingale residuals: higher means sooner."""

    @property
    def scored(self) -> Array:
        """The rows that the folds score, fold after fold: the order of out-of-fold results."""
        return np.concatenate([fold.score for fold in self.folds] or [np.empty(0, int)])

    def within(self, fold: Fold) -> "Task":
        """The task made of a fold's rows to fit, with the other folds as its own."""
        place = np.full(len(self.labels), -1)
        place[fold.fit] = np.arange(len(fold.fit))
        inner = [Fold(*(place[rows][place[rows] >= 0] for rows in other)) for other in self.folds]
        return replace(
            self,
            features=self.features[fold.fit],
            labels=self.labels[fold.fit],
            follow_up=None if self.follow_up is None else self.follow_up[fold.fit],
            folds=[each for each in inner if len(each.fit) and len(each.score)],
        )

    def out_of_fold(self, predict: Callable[[Fold], Array]) -> Array:
        """Cross-fitting: results for the `scored` rows, each from a fit that left its group out.

        Args:
            predict: Learns from a fold's `fit` rows, and gives a result for each of its `score`
                rows. `within(fold)` is the task to learn from.
        """
        return out_of_fold(self.folds, predict, self.classes)
