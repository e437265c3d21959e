"""The test section of results.json."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from automed.arrays import Array
from automed.data.dataset import Sample
from automed.evaluation.intervals import Estimate, estimate, overall_draws, per_class_draws
from automed.targets.base import Calibration, Predictions
from automed.targets.classes import metrics

HEADLINE = ("accuracy", "balanced_accuracy", "auc", "mcc")


def score(
    predictions: Predictions,
    classes: Sequence[str],
    positive: int | None,
    seed: int,
    prevalence: float | None = None,
) -> dict[str, Any]:
    """Every metric with its interval. Rates are the positive class's, or means over classes."""
    once = np.ones((1, len(predictions.labels)))
    point, draws = metrics.per_class(predictions, once), per_class_draws(predictions, seed)
    by_class = [
        {name: estimate(point[name][0, k], draws[name][:, k]) for name in point}
        for k in range(len(classes))
    ]
    scores = brief_score(predictions, seed, names=None)
    if positive is not None:
        scores |= {name: each for name, each in by_class[positive].items() if name != "auc"}
    scores["confusion"] = metrics.confusion(predictions, once)[0].astype(int).tolist()
    scores["per_class"] = {
        name: {"n": int((predictions.labels == k).sum()), **by_class[k]}
        for k, name in enumerate(classes)
    }
    if prevalence and positive is not None:
        at, drawn = (_predictive_values(each, positive, prevalence) for each in (point, draws))
        rates = {name: estimate(at[name][0], drawn[name]) for name in at}
        scores["at_prevalence"] = {"prevalence": prevalence, **rates}
    return scores


def brief_score(
    predictions: Predictions, seed: int, names: Sequence[str] | None = HEADLINE
) -> dict[str, Any]:
    """The counts, and some overall metrics with their intervals."""
    point, draws = metrics.values(predictions), overall_draws(predictions, seed)
    counts = {"n": len(predictions.labels), "groups": len(set(predictions.groups.tolist()))}
    return counts | {name: estimate(point[name], draws[name]) for name in names or point}


def difference(first: Predictions, second: Predictions, seed: int) -> dict[str, Estimate]:
    """First minus second, on the same rows, with the same groups weighted alike in each draw."""
    one, other = metrics.values(first), metrics.values(second)
    ones, others = overall_draws(first, seed), overall_draws(second, seed, mirror=True)
    return {n: estimate(one[n] - other[n], ones[n] - others[n]) for n in HEADLINE}


def per_patient(
    predictions: Predictions, samples: Sequence[Sample], calibrations: Sequence[Calibration]
) -> Predictions | None:
    """One row for each patient and label, with the mean of its images' probabilities."""
    rows: dict[tuple[str, str], list[int]] = {}
    for row, sample in enumerate(samples):
        if sample.patient is not None:
            rows.setdefault((sample.patient, sample.label), []).append(row)
    if not rows:
        return None
    first = [each[0] for each in rows.values()]
    mean = np.array([predictions.outputs[each].mean(axis=0) for each in rows.values()])
    called = [
        calibrations[row].decide(each[None])[0] for row, each in zip(first, mean, strict=True)
    ]
    return Predictions(predictions.labels[first], mean, np.array(called), predictions.groups[first])


def _predictive_values(rates: Mapping[str, Array], positive: int, prevalence: float) -> Any:
    sensitivity, specificity = rates["sensitivity"][:, positive], rates["specificity"][:, positive]
    found, cleared = prevalence * sensitivity, (1 - prevalence) * specificity
    with np.errstate(invalid="ignore"):
        return {
            "ppv": found / (found + (1 - prevalence) - cleared),
            "npv": cleared / (cleared + prevalence - found),
        }
