"""The name of each metric, and how its values are written."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple


class Metric(NamedTuple):
    """A share is written as a percentage, a ratio to three decimals, an amount to three digits."""

    name: str
    kind: Literal["share", "ratio", "amount"] = "share"
    lower_is_better: bool = False
    rests_on: tuple[str, ...] = ()
    """The sides of each class or label that it judges apart, however few their cases."""


_BOTH_SIDES = ("present", "absent")
METRICS = {
    "accuracy": Metric("accuracy"),
    "auc": Metric("AUC", "ratio", rests_on=_BOTH_SIDES),
    "average_precision": Metric("average precision", "ratio", rests_on=_BOTH_SIDES),
    "balanced_accuracy": Metric("balanced accuracy", rests_on=_BOTH_SIDES),
    "baseline_mae": Metric("error of the median", "amount", lower_is_better=True),
    "bias": Metric("bias", "amount"),
    "brier": Metric("Brier score", "ratio", lower_is_better=True),
    "c_index": Metric("Harrell's C", "ratio"),
    "calibration_error": Metric("calibration error", "ratio", lower_is_better=True),
    "coverage": Metric("interval coverage"),
    "dice": Metric("Dice", "ratio"),
    "expected": Metric("expected"),
    "f1": Metric("F1"),
    "false_alarms": Metric("false alarms a case", "amount", lower_is_better=True),
    "false_positive_rate": Metric("false-positive rate", "share", lower_is_better=True),
    "hd95": Metric("95% Hausdorff distance", "amount", lower_is_better=True),
    "intercept": Metric("intercept", "ratio"),
    "kappa": Metric("quadratic kappa", "ratio"),
    "lesions_found": Metric("lesions found"),
    "log_loss": Metric("log loss", "ratio", lower_is_better=True),
    "mae": Metric("mean absolute error", "amount", lower_is_better=True),
    "matched_sensitivity": Metric("sensitivity, with as many calls", rests_on=("present",)),
    "mcc": Metric("MCC", "ratio", rests_on=_BOTH_SIDES),
    "npv": Metric("NPV"),
    "observed": Metric("observed"),
    "observed_to_expected": Metric("observed / expected", "ratio"),
    "ppv": Metric("PPV"),
    "precision": Metric("precision (PPV)"),
    "r2": Metric("R²", "ratio"),
    "rmse": Metric("RMSE", "amount", lower_is_better=True),
    "sensitivity": Metric("sensitivity", rests_on=("present",)),
    "slope": Metric("slope", "ratio"),
    "specificity": Metric("specificity", rests_on=("absent",)),
    "surface_dice": Metric("surface Dice", "ratio"),
    "uno_c": Metric("Uno's C", "ratio"),
    "within_one": Metric("within one grade"),
}


def number(value: float | None, metric: str, sign: str = "", like: float | None = None) -> str:
    """A metric's value. An amount has as many decimals as `like` needs, if that is given."""
    if value is None or math.isnan(value):
        return "–"
    match METRICS[metric].kind:
        case "share":
            return f"{100 * value:{sign}.1f}%"
        case "ratio":
            return f"{value:{sign}.3f}"
    return amount(value, like or value, sign)


def amount(value: float, like: float, sign: str = "") -> str:
    """A number, to as many decimals as show three digits of `like`."""
    decimals = max(2 - math.floor(math.log10(abs(like) or 1)), 0)
    return f"{value:{sign}.{decimals}f}"


def interval(scores: Mapping[str, Any], metric: str, sign: str = "") -> str:
    """A metric's value with its interval."""
    figures = [scores[metric][key] for key in ("value", "low", "high")]
    like = max(abs(each or 0) for each in figures)
    value, low, high = (number(each, metric, sign, like) for each in figures)
    return value if low == "–" else f"{value} ({low.rstrip('%')} to {high.rstrip('%')})"


def rounded(number: float) -> str:
    """A threshold or a weight to three digits, or more where those would round it up to 1."""
    return f"{number:.{6 if 0.999 < number < 1 else 3}g}"


def by_name(names: Sequence[str], numbers: Sequence[float]) -> str:
    """Each name with its threshold or weight."""
    return ", ".join(f"{name} {rounded(each)}" for name, each in zip(names, numbers, strict=True))
