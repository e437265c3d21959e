"""The test section of results.json for classes."""

from collections.abc import Mapping, Sequence
from typing import Any, NotRequired, TypedDict, cast

import numpy as np

from automed.arrays import Array
from automed.targets.classes.metrics import OVERALL, PER_CLASS, Metrics
from automed.targets.predictions import Predictions
from automed.targets.presentation import confusion
from automed.targets.resampling import Estimate, ratio


class Rates(TypedDict):
    """How one class is told from the rest, or the means of that over the classes."""

    sensitivity: Estimate
    specificity: Estimate
    precision: Estimate
    npv: Estimate
    f1: Estimate
    false_positive_rate: Estimate
    auc: Estimate


class OneClass(Rates):
    """A class's number of cases, and its rates."""

    n: int


class AtPrevalence(TypedDict):
    """The predictive values where a given share of people is positive."""

    prevalence: float
    ppv: Estimate
    npv: Estimate


class ClassScores(Rates):
    """The scores of classes. The rates are the positive class's, or means over the classes."""

    accuracy: Estimate
    balanced_accuracy: Estimate
    mcc: Estimate
    brier: Estimate
    calibration_error: Estimate
    log_loss: Estimate
    confusion: list[list[int]]
    """True class × predicted class."""
    per_class: dict[str, OneClass]
    at_prevalence: NotRequired[AtPrevalence]


def measure_all(
    metrics: Metrics, positive: int | None, prevalence: float | None
) -> dict[str, Array]:
    """The draws of every number that has an interval."""
    per_class = metrics.per_class()
    drawn = {name: metrics.overall(name) for name in OVERALL}
    if positive is not None:
        drawn |= {name: each[:, positive] for name, each in per_class.items() if name != "auc"}
        if prevalence:
            found = prevalence * drawn["sensitivity"]
            cleared = (1 - prevalence) * drawn["specificity"]
            drawn["at_prevalence.ppv"] = ratio(found, found + (1 - prevalence) - cleared)
            drawn["at_prevalence.npv"] = ratio(cleared, cleared + prevalence - found)
    return drawn | {f"per_class.{name}": each for name, each in per_class.items()}


def arrange(
    predictions: Predictions,
    estimates: Mapping[str, Any],
    *,
    classes: Sequence[str],
    prevalence: float | None,
) -> ClassScores:
    """The section, from the estimates of what `measure_all` drew."""
    section = {name: estimates[name] for name in OVERALL}
    section["confusion"] = confusion(predictions, len(classes))
    section["per_class"] = {
        label: {"n": int(np.sum(predictions.labels == k))}
        | {name: estimates[f"per_class.{name}"][k] for name in PER_CLASS}
        for k, label in enumerate(classes)
    }
    if "at_prevalence.ppv" in estimates:
        rates = {name: estimates[f"at_prevalence.{name}"] for name in ("ppv", "npv")}
        section["at_prevalence"] = {"prevalence": prevalence, **rates}
    return cast(ClassScores, section)
