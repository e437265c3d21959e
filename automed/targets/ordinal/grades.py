"""Finding a study's grades, and their order."""

import math
from collections.abc import Sequence

from automed.errors import AutomedError, suggestion
from automed.targets.spelling import is_bare_number, measurements, plain, written
from automed.text.numerals import is_number

_MOST_GRADES = 100


def tidied(labels: Sequence[str], order: Sequence[str], rows: Sequence[str]) -> list[str]:
    """Each label as `order` spells it or, without one, as a plain number."""
    if not order:
        words = {label for label in labels if not is_bare_number(label)}
        if 2 * len(words) >= len(set(labels)) or any(map(is_number, words)):
            example = ", ".join(f'"{each}"' for each in sorted(set(labels))[:12])
            raise AutomedError(
                "The grades are not plain numbers, so their order must be given. List them from "
                f"the lowest to the highest, as in data.order = [{example}]."
            )
        return [written(value) for value in measurements(labels, rows)]
    own = {_key(grade): grade for grade in order}
    if len(own) < max(len(order), 2):
        raise AutomedError("[data] order must name two or more grades, each once.")
    for label, row in zip(labels, rows, strict=True):
        if _key(label) not in own:
            raise AutomedError(
                f'The label "{label}" of {row} is none of the grades. {suggestion(label, order)} '
                "A new model takes its grades from data.order. To rename or drop a label, use "
                f'data.labels, as in {{ "{label}" = false }}.'
            )
    return [own[_key(label)] for label in labels]


def grades_of(labels: Sequence[str]) -> list[str]:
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
