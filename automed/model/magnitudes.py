"""Noticing that new numbers are in another unit than the training ones, such as cm for mm."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from automed.arrays import Array
from automed.cohort.cases import Case
from automed.cohort.variables import Values, cells_of, read_variables
from automed.errors import AutomedError
from automed.model.model import Model
from automed.text.numerals import numeral
from automed.text.units import UNRECORDED

_LEAST_FACTOR = 2
"""Pounds are 2.2 times kilograms, and centimetres 2.54 times inches."""
_FEWEST_CASES = 5
_MOST_STEPS_OF_A_SCALE = 10


def magnitudes(model: Model, cases: Sequence[Case]) -> dict[str, Any]:
    """The quartiles of each measurement's size among the training cases, for model.json."""
    variables = [each for each in model.variables if each.categories is None]
    columns = zip(variables, read_variables(variables, cases).codes.T, strict=True)
    return {
        "label": _quartiles(_measured_labels(model, cases)),
        "variables": {each.name: _quartiles(values) for each, values in columns},
    }


def read_new_cases(model: Model, cases: Sequence[Case]) -> Values:
    """New cases' variables. Where the model recorded no unit, magnitude alone can check one."""
    values = read_variables(model.variables, cases, new=True)
    for row, at in np.argwhere(_far(model, values.codes)).tolist():
        name, unit = model.variables[at].name, model.variables[at].unit
        for cell in cells_of(name, [cases[row]]):
            if unit == UNRECORDED and (found := numeral(cell)) and found.unit:
                values.errors[row] = (
                    f'In the variable "{name}", "{cell}" for {cases[row].path} seems to be in '
                    "another unit than in training, where it was typically "
                    f"{_usual(model)[at][1]:g}. Write it as a plain number, in the unit of the "
                    "training cases."
                )
    return values


def check_units(model: Model, cases: Sequence[Case], codes: Array, *, labelled: bool) -> None:
    """Refuse a variable, among the `codes`, or a label, whose numbers are on another scale."""
    usuals = _usual(model).items()
    columns = [(f'The variable "{model.variables[at].name}"', codes[:, at], u) for at, u in usuals]
    if labelled and (usual := model.about.get("magnitudes", {}).get("label")):
        columns.append(("The label", _measured_labels(model, cases), usual))
    for subject, values, usual in columns:
        sizes = _sizes(values)
        if len(sizes) >= _FEWEST_CASES and _is_far(np.median(sizes), len(sizes), usual):
            raise AutomedError(
                f"{subject} is typically {np.median(sizes):.3g} here, and was {usual[1]:.3g} in "
                "the model's training data, so it may be in another unit. Convert it. If the "
                "unit is the same, set data.check_units = false."
            )


def out_of_scale(model: Model, codes: Array) -> Array:
    """Whether each case has a variable that, by itself, seems to be in another unit."""
    return np.asarray(_far(model, codes).any(axis=1))


def _far(model: Model, codes: Array) -> Array:
    far, sizes = np.zeros(codes.shape, bool), np.abs(codes)
    for at, usual in _usual(model).items():
        known = sizes[:, at] > 0
        far[known, at] = _is_far(sizes[known, at], 1, usual)
    return far


def _usual(model: Model) -> dict[int, Sequence[float]]:
    """The training quartiles of the variables that have any, by their places."""
    stored = model.about.get("magnitudes", {}).get("variables", {})
    return {at: own for at, each in enumerate(model.variables) if (own := stored.get(each.name))}


def _measured_labels(model: Model, cases: Sequence[Case]) -> Array:
    return model.target.amounts(model.target.encode([case.label for case in cases]))


def _sizes(values: Array) -> Array:
    """Zero is the same in any unit, and so is a gap."""
    return np.abs(values[np.abs(values) > 0])


def _quartiles(values: Array) -> list[float] | None:
    """Quartiles of the sizes, rounded to be no patient's own value.

    None for a short scale, such as a stage.
    """
    sizes = _sizes(values)
    if not len(sizes) or (sizes.max() <= _MOST_STEPS_OF_A_SCALE and not (sizes % 1).any()):
        return None
    return [float(f"{each:.2g}") for each in np.quantile(sizes, [0.25, 0.5, 0.75])]


def _is_far(median: Any, count: int, usual: Sequence[float]) -> Any:
    """Whether the median of `count` sizes is off by a unit's factor, and by more than they vary.

    On a log scale, one case must be 3.75 interquartile ranges away, and very many cases 0.75.
    """
    low, middle, high = np.log(usual)
    allowed = max(math.log(_LEAST_FACTOR), (high - low) * (0.75 + 3 / math.sqrt(count)))
    return np.abs(np.log(median) - middle) > allowed
