"""A target as selectors and classifiers learn it: in parts, each of classes or of numbers."""

from dataclasses import dataclass, replace

import numpy as np

from automed.arrays import Array


@dataclass(frozen=True)
class Subtarget:
    """The labels that one classifier learns, such as one finding of several or a cut of grades."""

    labels: Array
    """For each case a class or, if `numeric`, a row of numbers with NaN for what is unknown."""
    outputs: int
    """How many classes or numbers there are."""
    known: Array
    """Whether each case has anything to learn from."""
    numeric: bool = False
    positive: int | None = None
    """The class that a single image can show, where there are two."""
    follow_up: Array | None = None
    """For a time to an event, cases × their time and event. The labels are then residuals."""

    def __getitem__(self, cases: Array) -> "Subtarget":
        follow_up = None if self.follow_up is None else self.follow_up[cases]
        return replace(
            self, labels=self.labels[cases], known=self.known[cases], follow_up=follow_up
        )

    @classmethod
    def of_numbers(cls, numbers: Array) -> "Subtarget":
        """A subtarget of cases × numbers."""
        known = np.isfinite(numbers).sum(axis=1) > 0
        return cls(numbers, numbers.shape[1], known, numeric=True)

    @classmethod
    def of_presence(cls, present: Array, known: Array | None = None) -> "Subtarget":
        """A subtarget of two classes: the cases that have something, and those known not to."""
        known = np.ones(len(present), bool) if known is None else known
        return cls(present.astype(int), 2, known, positive=1)


def upper_half(values: Array) -> Array:
    """Whether each value lies above the cut that divides them most evenly."""
    levels, counts = np.unique(values, return_counts=True)
    if not len(levels):
        return np.zeros(0, bool)
    return values > levels[np.abs(counts.cumsum() - len(values) / 2).argmin()]


def standardised(values: Array) -> Array:
    """Cases × 1, with a mean of 0 and a deviation of 1."""
    return ((values - values.mean()) / (values.std() or 1)).astype(np.float32)[:, None]
