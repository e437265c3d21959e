"""The target of an ordered grade."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from automed.arrays import Array
from automed.recipe.data import Data
from automed.targets.base import Essential
from automed.targets.categorical import Categorical
from automed.targets.ordinal import grades
from automed.targets.ordinal.objective import GradeObjective
from automed.targets.ordinal.presenter import GradePresenter
from automed.targets.ordinal.scorer import GradeScorer
from automed.targets.predictions import by_name
from automed.targets.problems import upper_half

if TYPE_CHECKING:
    pass


@dataclass(frozen=True)
class Ordinal(Categorical):
    """A target of ordered grades, encoded as their places in order. One score stands for all."""

    task: ClassVar = "ordinal"

    classes: list[str]

    @classmethod
    def tidied(cls, labels: Sequence[str], data: Data, rows: Sequence[str]) -> list[str]:
        return grades.tidied(labels, data.order, rows)

    @classmethod
    def of(cls, labels: Sequence[str], data: Data) -> Self:
        return cls(list(data.order) or grades.grades_of(labels))

    @classmethod
    def read(cls, description: Mapping[str, Any]) -> Self:
        return cls(description["classes"])

    def reading(self, data: Data) -> Data:
        return super().reading(data).model_copy(update={"order": tuple(self.classes)})

    @property
    def objective(self) -> GradeObjective:
        return GradeObjective(self)

    @property
    def scorer(self) -> GradeScorer:
        return GradeScorer(self)

    @property
    def presenter(self) -> GradePresenter:
        return GradePresenter(self.classes)

    def essentials(self, labels: Array) -> list[Essential]:
        upper = upper_half(labels)
        return [
            Essential("The lower half of the grades", ~upper),
            Essential("The upper half of the grades", upper),
        ]

    def columns(self, outputs: Array, predicted: Array, taken: Sequence[str]) -> dict[str, Any]:
        return {"predicted": self.decode(predicted), **by_name(outputs, self.classes, taken)}

    def read_columns(self, columns: Sequence[Array]) -> tuple[Array, Array]:
        return np.column_stack(columns[1 : 1 + len(self.classes)]), self.encode(list(columns[0]))
