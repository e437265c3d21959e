"""The yes-or-no questions that a model answers: of a class, a label or a grade past a cut."""

from dataclasses import dataclass

from automed.arrays import Array


@dataclass(frozen=True)
class Question:
    """Whether each case has something. Each array has a row for each case."""

    truth: Array
    """1 where the thing is present, 0 where it is absent, and −1 where that is unknown."""
    chances: Array
    """The model's probability that it is present."""
    called: Array
    """Whether the model said so."""

    @property
    def present(self) -> Array:
        """The cases that have it."""
        return self.truth == 1

    @property
    def absent(self) -> Array:
        """The cases that are known not to have the thing."""
        return self.truth == 0

    @property
    def known(self) -> Array:
        """The cases whose truth is known."""
        return self.truth >= 0
