"""The rule by which a model makes its call, in words."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from automed.text.units import UNRECORDED

Description = Mapping[str, Any]


def decision_rule(description: Description) -> str:
    """How `predicted` follows from the outputs, by a model.json. Empty if it is the likeliest."""
    rule = _RULES.get(description["task"])
    return rule(description, description["calibration"]) if rule else ""


def _of_classes(description: Description, calibration: Description) -> str:
    classes, positive = description["classes"], calibration["positive"]
    if calibration.get("calls_without_offsets"):
        offsets = calibration["offsets"]
        divisors = [math.exp(each - max(offsets)) for each in offsets]
        return (
            "So that rare classes are not overlooked, the class called is the one whose "
            f"probability is highest once divided by its weight: {_each(classes, divisors)}."
        )
    if calibration["threshold"] is None or positive is None:
        return ""
    return (
        f'"{classes[positive]}" is called where its probability is at least '
        f"{_short(calibration['threshold'])}, the model's threshold."
    )


def _of_labels(description: Description, calibration: Description) -> str:
    thresholds = _each(description["classes"], calibration["thresholds"])
    return f"A label is called where its probability reaches its threshold: {thresholds}."


def _of_grades(description: Description, calibration: Description) -> str:
    lowest, *others = description["classes"]
    return (
        "The grade called goes by the expected grade: the mean of the grades' places, counting "
        f'"{lowest}" as 0, weighted by their probabilities. It is the highest whose cut is '
        f"passed: {_each(others, calibration['cuts'])}."
    )


def _of_a_number(description: Description, calibration: Description) -> str:
    unit = description["unit"]
    return f"The estimate is in {unit}." if unit not in (None, UNRECORDED) else ""


def _of_survival(description: Description, calibration: Description) -> str:
    low, high = calibration["cuts"]
    unit = f" Times are in {description['unit']}." * bool(description["unit"])
    return (
        "The risk is the logarithm of the hazard ratio to the average training patient. It is low "
        f"up to {_short(low)}, and high above {_short(high)}.{unit}"
    )


def _each(names: Sequence[str], numbers: Sequence[float]) -> str:
    return ", ".join(f"{name} {_short(each)}" for name, each in zip(names, numbers, strict=True))


def _short(number: float) -> str:
    """Three digits, or more where those would round a threshold up to 1."""
    return f"{number:.{6 if 0.999 < number < 1 else 3}g}"


_RULES: dict[str, Callable[[Description, Description], str]] = {
    "classes": _of_classes,
    "multi_label": _of_labels,
    "ordinal": _of_grades,
    "regression": _of_a_number,
    "survival": _of_survival,
}
