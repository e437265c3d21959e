"""Models' predictions for some cases."""

from dataclasses import dataclass

import numpy as np

from automed.arrays import Array


@dataclass(frozen=True)
class Predictions:
    """Models' predictions for some cases, beside the truth. Each array has a row for each case."""

    labels: Array
    """The truth, as the target encodes it."""
    outputs: Array
    """The calibrated outputs. For classes, a probability for each."""
    predicted: Array
    """The decisions, encoded like the labels."""
    groups: Array
    folds: Array | None = None
    """Under cross-validation, the outer fold whose model judged the case."""

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: Array) -> "Predictions":
        return Predictions(*(each[rows] for each in vars(self).values() if each is not None))

    def confusion(self) -> list[list[int]]:
        """Where each output is a class's probability, the counts of true × predicted class."""
        counts = np.zeros((self.outputs.shape[1],) * 2, int)
        np.add.at(counts, (self.labels, self.predicted), 1)
        return counts.tolist()


@dataclass(frozen=True)
class BinaryPredictions:
    """Predictions of whether each case has one thing: a class, a label, or a grade past a cut."""

    truth: Array
    """1 where the thing is present, 0 where it is absent, and −1 where that is unknown."""
    chances: Array
    """The model's probability that the thing is present."""
    called: Array
    """Whether the model said so."""

    @property
    def present(self) -> Array:
        """The cases that have the thing."""
        return self.truth == 1

    @property
    def absent(self) -> Array:
        """The cases that are known not to have the thing."""
        return self.truth == 0

    @property
    def known(self) -> Array:
        """The cases whose truth is known."""
        return self.truth >= 0

    @property
    def has_both_sides(self) -> bool:
        """Whether some cases have the thing, and some lack it."""
        return bool(self.present.any() and self.absent.any())
