"""The target of an ordered grade."""

from collections.abc import Sequence
from typing import Self

from automed.arrays import Array
from automed.recipe.data import Data
from automed.targets.base import Essential, Target, halves
from automed.targets.ordinal import grades
from automed.targets.ordinal.objective import GradeObjective
from automed.targets.ordinal.presenter import GradePresenter
from automed.targets.ordinal.scorer import GradeScorer


class Ordinal(Target):
    """A target of ordered grades, encoded as their places in order. One score stands for all."""

    task = "ordinal"
    objective_type = GradeObjective
    scorer_type = GradeScorer
    presenter_type = GradePresenter

    @classmethod
    def tidied(cls, labels: Sequence[str], data: Data, rows: Sequence[str]) -> list[str]:
        return grades.tidied(labels, data.order, rows)

    @classmethod
    def of(cls, labels: Sequence[str], data: Data) -> Self:
        return cls(list(data.order) or grades.grades_of(labels))

    def reading(self, data: Data) -> Data:
        return super().reading(data).model_copy(update={"order": tuple(self.classes)})

    def essentials(self, labels: Array) -> list[Essential]:
        return halves(labels, "grades")
