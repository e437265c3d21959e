"""The test section of results.json."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from automed.arrays import Array
from automed.data.dataset import Sample
from automed.data.splitting import column_values
from automed.evaluation import metrics
from automed.evaluation.calibration import Calibration
from automed.evaluation.intervals import Estimate, estimate, overall_draws, per_class_draws
from automed.evaluation.metrics import Predictions

HEADLINE = ("accuracy", "balanced_accuracy", "auc", "mcc")
_MOST_LEVELS = 12
_IDENTIFYING = re.compile(
    r"(^|[^a-z])(u?id|mrn|dob|ssn|nhs|name)s?($|[^a-z])|patient.?(name|id|n[or])|"
    r"(first|last|sur|family|given|full).?name|accession|birth|address|phone|mail|file|path$|"
    r"comment|note|report|physician",
    re.IGNORECASE,
)
_NOT_A_PERSON = re.compile(
    r"(site|hospital|cent(er|re)|scanner|device|model|source)[\W_]*(id|name)", re.IGNORECASE
)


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
    mean = np.array([predictions.probabilities[each].mean(axis=0) for each in rows.values()])
    called = [
        calibrations[row].decide(each[None])[0] for row, each in zip(first, mean, strict=True)
    ]
    return Predictions(predictions.labels[first], mean, np.array(called), predictions.groups[first])


def reportable_columns(
    samples: Sequence[Sample], wanted: Sequence[str] | None = None
) -> Mapping[str, Array]:
    """The table's columns as a few levels each. Unless asked for, none that could name a person."""
    if wanted is not None:
        return {name: _levels(column_values(samples, name, "[evaluation] by")) for name in wanted}
    columns = {}
    people = [sample.patient or sample.path for sample in samples]
    for name in dict.fromkeys(name for sample in samples for name in sample.columns):
        values = np.array([sample.columns.get(name, "") for sample in samples])
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
        if _IDENTIFYING.search(spaced) and not _NOT_A_PERSON.fullmatch(name):
            continue
        levels = _levels(values)
        count = len(set(levels))
        if 1 < count <= min(_MOST_LEVELS, len(set(people)) / 3):
            columns[name] = levels
    return columns


def _levels(values: Array) -> Array:
    """Text as it is, and numbers of many values, such as ages, in quartiles."""
    known = values != ""
    levels = np.where(known, values, "unknown").astype(object)
    is_number = all(re.fullmatch(r"-?\d{1,4}([.,]\d+)?", value) for value in values[known])
    if is_number and len(set(values[known])) > _MOST_LEVELS:
        numbers = np.char.replace(values[known], ",", ".").astype(float)
        quartile = np.searchsorted(np.quantile(numbers, [0.25, 0.5, 0.75]), numbers)
        ranges = {q: numbers[quartile == q] for q in set(quartile)}
        names = {q: f"{each.min():g} to {each.max():g}" for q, each in ranges.items()}
        levels[known] = [names[q] for q in quartile]
    return levels.astype(str)


def _predictive_values(rates: Mapping[str, Array], positive: int, prevalence: float) -> Any:
    sensitivity, specificity = rates["sensitivity"][:, positive], rates["specificity"][:, positive]
    found, cleared = prevalence * sensitivity, (1 - prevalence) * specificity
    with np.errstate(invalid="ignore"):
        return {
            "ppv": found / (found + (1 - prevalence) - cleared),
            "npv": cleared / (cleared + prevalence - found),
        }
