"""The target of an ordered grade."""

import math
from collections.abc import Sequence
from typing import Self

from automed.arrays import Array
from automed.errors import AutomedError, suggestion
from automed.recipe.data import Data
from automed.targets.base import Essential, Target, halves
from automed.targets.ordinal.objective import GradeObjective
from automed.targets.ordinal.presenter import GradePresenter
from automed.targets.ordinal.scorer import GradeScorer
from automed.targets.spelling import is_bare_number, measurements, plain, written
from automed.text.numerals import is_number

_MOST_GRADES = 100


class Ordinal(Target):
    """A target of ordered grades, encoded as their places in order. One score stands for all."""

    task = "ordinal"
    objective_type = GradeObjective
    scorer_type = GradeScorer
    presenter_type = GradePresenter

    @classmethod
    def tidied(cls, labels: Sequence[str], data: Data, rows: Sequence[str]) -> list[str]:
        """Each label as `data.order` spells it or, without one, as a plain number."""
        if not (order := data.order):
            words = {label for label in labels if not is_bare_number(label)}
            if 2 * len(words) >= len(set(labels)) or any(map(is_number, words)):
                example = ", ".join(f'"{each}"' for each in sorted(set(labels))[:12])
                raise AutomedError(
                    "The grades are not plain numbers, so their order must be given. List them "
                    f"from the lowest to the highest, as in data.order = [{example}]."
                )
            return [written(value) for value in measurements(labels, rows)]
        own = {_key(grade): grade for grade in order}
        if len(own) < max(len(order), 2):
            raise AutomedError("[data] order must name two or more grades, each once.")
        for label, row in zip(labels, rows, strict=True):
            if _key(label) not in own:
                raise AutomedError(
                    f'The label "{label}" of {row} is none of the grades. '
                    f"{suggestion(label, order)} A new model takes its grades from data.order. To "
                    f'rename or drop a label, use data.labels, as in {{ "{label}" = false }}.'
                )
        return [own[_key(label)] for label in labels]

    @classmethod
    def of(cls, labels: Sequence[str], data: Data) -> Self:
        return cls(list(data.order) or _grades_of(labels))

    def reading(self, data: Data) -> Data:
        return super().reading(data).model_copy(update={"order": tuple(self.classes)})

    def essentials(self, labels: Array) -> list[Essential]:
        return halves(labels, "grades")


def _grades_of(labels: Sequence[str]) -> list[str]:
    """Tidied numbers in order, with any steps of their scale that no case happens to have."""
    values = sorted({float(label) for label in labels})
    if len(values) > _MOST_GRADES:
        raise AutomedError(
            f"The labels have {len(values)} values, and grades may have {_MOST_GRADES}. Set "
            'data.task = "regression".'
        )
    if len(values) > 1 and all(value.is_integer() for value in values):
        step = math.gcd(*(int(value - values[0]) for value in values))
        if (steps := int(values[-1] - values[0]) // step) < 2 * len(values):
            values = [values[0] + step * k for k in range(steps + 1)]
    return [written(value) for value in values]


def _key(grade: str) -> str:
    try:
        return written(float(grade.replace("_", " ").replace(",", ".")))
    except ValueError:
        return plain(grade)
