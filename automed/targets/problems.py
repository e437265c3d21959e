"""What a target asks of selectors and classifiers, which know only classes and numbers."""

from dataclasses import dataclass

from automed.arrays import Array


@dataclass(frozen=True)
class Problem:
    """One thing to learn of some cases."""

    labels: Array
    """For each case a class or, if `numeric`, a row of numbers with NaN for what is unknown."""
    outputs: int
    """How many classes or numbers there are."""
    known: Array
    """Whether each case has anything to learn from."""
    numeric: bool = False
    positive: int | None = None
    """Of two classes, the one that a single image can show."""
