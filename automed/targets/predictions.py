"""Models' predictions for some cases."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields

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

    def __getitem__(self, rows: Array) -> Predictions:
        arrays = (getattr(self, field.name) for field in fields(self))
        return Predictions(*(each if each is None else each[rows] for each in arrays))  # type: ignore[arg-type]


def by_name(outputs: Array, names: Sequence[str], taken: Sequence[str]) -> dict[str, Array]:
    """A table's column for each probability, with a prefix on all if one's name is taken."""
    prefix = "p_" if {"predicted", *taken} & set(names) else ""
    columns = outputs.reshape(-1, len(names)).T
    return {prefix + name: column for name, column in zip(names, columns, strict=True)}
