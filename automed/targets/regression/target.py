"""The target of a number."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from automed.arrays import Array
from automed.errors import AutomedError
from automed.recipe.data import Data
from automed.targets.base import Essential, Target
from automed.targets.problems import upper_half
from automed.targets.regression.objective import NumberObjective
from automed.targets.regression.presenter import NumberPresenter
from automed.targets.regression.scorer import NumberScorer
from automed.targets.spelling import measurements, written
from automed.text.numerals import Notation, Unreadable, with_unit
from automed.text.units import UNRECORDED

if TYPE_CHECKING:
    pass

_MOST_STRATA, _CASES_IN_A_STRATUM = 10, 10
_COLUMNS = ("predicted", "low", "high")


@dataclass(frozen=True)
class Regression(Target):
    """A measurement, encoded as itself. It holds no mean or scale, which test cases would shape."""

    task: ClassVar = "regression"
    needs_regressor: ClassVar = True

    classes: list[str] = field(default_factory=list)
    label_unit: str | None = None
    """The unit of its labels and estimates, if the training labels named one."""

    @classmethod
    def tidied(cls, labels: Sequence[str], data: Data, rows: Sequence[str]) -> list[str]:
        """Each is a plain number, then a space and the one unit if there is any."""
        unit = Notation.of(labels).unit
        return [with_unit(written(value), unit) for value in measurements(labels, rows)]

    @classmethod
    def of(cls, labels: Sequence[str], data: Data) -> Self:
        return cls(label_unit=Notation.of(labels[:1]).unit)

    @classmethod
    def read(cls, description: Mapping[str, Any]) -> Self:
        return cls(label_unit=description.get("unit"))

    def description(self) -> dict[str, Any]:
        return super().description() | {"unit": self.label_unit}

    def respelt(self, labels: Sequence[str]) -> tuple[list[str], list[str]]:
        """Other data's labels, in the target's own unit."""
        if self.label_unit == UNRECORDED:
            return list(labels), []
        notation, converted = Notation(self.label_unit), []
        for label in labels:
            try:
                converted.append(with_unit(written(notation.read(label)), self.label_unit))
            except Unreadable as cause:
                raise AutomedError(f'The label "{label}" {cause}.') from None
        return converted, []

    @property
    def objective(self) -> NumberObjective:
        return NumberObjective(self)

    @property
    def scorer(self) -> NumberScorer:
        return NumberScorer(self)

    @property
    def presenter(self) -> NumberPresenter:
        return NumberPresenter()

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
        upper = upper_half(labels)
        return [
            Essential("The lower half of the values", ~upper),
            Essential("The upper half of the values", upper),
        ]

    def columns(self, outputs: Array, predicted: Array, taken: Sequence[str]) -> dict[str, Any]:
        return dict(zip(_COLUMNS, outputs.reshape(-1, len(_COLUMNS)).T, strict=True))

    def read_columns(self, columns: Sequence[Array]) -> tuple[Array, Array]:
        return np.column_stack(columns[: len(_COLUMNS)]), columns[0]
