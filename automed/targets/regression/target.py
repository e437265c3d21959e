"""The target of a number."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from automed.arrays import Array
from automed.errors import AutomedError
from automed.recipe.data import Data
from automed.targets.base import Essential, Target, halves
from automed.targets.regression.objective import NumberObjective
from automed.targets.regression.presenter import NumberPresenter
from automed.targets.regression.scorer import NumberScorer
from automed.targets.spelling import measurements, written
from automed.text.numerals import Notation, Unreadable, with_unit
from automed.text.units import UNRECORDED

_MOST_STRATA, _CASES_IN_A_STRATUM = 10, 10
_COLUMNS = ("predicted", "low", "high")


class Regression(Target):
    """A measurement, encoded as itself. It holds no mean or scale, which test cases would shape."""

    task = "regression"
    objective_type = NumberObjective
    scorer_type = NumberScorer
    presenter_type = NumberPresenter
    needs_regressor = True

    @classmethod
    def tidied(cls, labels: Sequence[str], data: Data, rows: Sequence[str]) -> list[str]:
        """Each label is a plain number, then a space and the one unit if there is any."""
        unit = Notation.of(labels).unit
        return [with_unit(written(value), unit) for value in measurements(labels, rows)]

    @classmethod
    def of(cls, labels: Sequence[str], data: Data) -> Self:
        return cls(unit=Notation.of(labels[:1]).unit)

    def description(self) -> dict[str, Any]:
        return super().description() | {"unit": self.unit}

    def respelt(self, labels: Sequence[str]) -> tuple[list[str], list[str]]:
        """Other data's labels, in the target's own unit."""
        if self.unit == UNRECORDED:
            return list(labels), []
        notation, converted = Notation(self.unit), []
        for label in labels:
            try:
                converted.append(with_unit(written(notation.read(label)), self.unit))
            except Unreadable as cause:
                raise AutomedError(f'The label "{label}" {cause}.') from None
        return converted, []

    def encode(self, labels: Sequence[str]) -> Array:
        return np.array([float(str(label).partition(" ")[0]) for label in labels])

    def decode(self, labels: Array) -> list[str]:
        return [written(label) for label in labels]

    def cells(self, labels: Array) -> Sequence[Any]:
        return labels.tolist()

    def strata(self, labels: Array) -> Array:
        """Quantiles."""
        count = int(np.clip(len(labels) // _CASES_IN_A_STRATUM, 2, _MOST_STRATA))
        return np.searchsorted(np.sort(labels), labels) * count // max(len(labels), 1)

    def calls(self, predicted: Array) -> dict[str, Array]:
        return {"the estimates": predicted}

    def essentials(self, labels: Array) -> list[Essential]:
        return halves(labels, "values")

    def columns(self, outputs: Array, predicted: Array, taken: Sequence[str]) -> dict[str, Any]:
        return dict(zip(_COLUMNS, outputs.reshape(-1, len(_COLUMNS)).T, strict=True))

    def read_columns(self, columns: Sequence[Array]) -> tuple[Array, Array]:
        return np.column_stack(columns[: len(_COLUMNS)]), columns[0]
