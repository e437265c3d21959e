"""Scores with their intervals, for any target."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from automed.arrays import Array, grouped
from automed.cohort.sites import site_names
from automed.evaluation import intervals
from automed.evaluation.intervals import draw, estimates, half_sample_estimate, half_samples
from automed.evaluation.significance import Difference, paired_differences
from automed.recipe.schema import Evaluation
from automed.targets.base import Target
from automed.targets.calibration_line import CalibrationLine
from automed.targets.objective import Calibration
from automed.targets.predictions import Predictions
from automed.targets.resampling import Estimate, Resample, mean_of_defined

_QUICK_DRAWS = 200
_LEAST_LABELLED = 0.95
_MOST_OUTPUTS_TIMED = 100_000


def score(
    target: Target, predictions: Predictions, *, seed: int, options: Evaluation
) -> dict[str, Any]:
    """The test section of results.json: the counts, and every metric with its interval."""
    measure = partial(target.scorer.measure_all, predictions, options=options)
    found = estimates(measure, predictions, seed=seed)
    return counts_of(predictions) | found | target.scorer.statistics(predictions)


def brief_score(
    target: Target, predictions: Predictions, *, seed: int, names: Sequence[str] = ()
) -> dict[str, Any]:
    """The counts, and some metrics with their intervals: by default, those of subgroups."""
    measure = partial(target.scorer.measure, predictions, names=names or brief_metrics(target))
    return counts_of(predictions) | estimates(measure, predictions, seed=seed)


def brief_metrics(target: Target) -> list[str]:
    """The metrics that subgroups get."""
    return [*dict.fromkeys([*target.scorer.headline, *target.presenter.of_subgroups])]


def difference(
    target: Target, first: Predictions, second: Predictions, *, seed: int, names: Sequence[str] = ()
) -> dict[str, Difference]:
    """First minus second, on the same cases: by default, in the headline metrics."""
    measure = partial(target.scorer.measure, names=names or target.scorer.headline)
    return paired_differences(target, measure, (first, second), seed=seed)


def calibration_lines(
    target: Target, predictions: Predictions, *, seed: int
) -> dict[str, dict[str, Estimate]]:
    """The calibration `slope` and `intercept` of each class, label or cut, or of a number."""

    def of_line(line: CalibrationLine) -> dict[str, Estimate]:
        def measure(resample: Resample) -> dict[str, Array]:
            return {name: each.drawn(resample) for name, each in line._asdict().items()}

        halves = half_samples(measure, predictions, seed=seed)
        return {name: half_sample_estimate(*each) for name, each in halves.items()}

    lines = target.scorer.calibration_lines(predictions)
    return {name: of_line(line) for name, line in lines.items()}


def standard_error(target: Target, predictions: Predictions, metric: str) -> float:
    """The standard error of a metric, by groups. It is NaN only where the metric is."""
    measure = partial(target.scorer.measure, predictions, names=[metric])
    draws = draw(measure, predictions, seed=0, draws=_QUICK_DRAWS)[metric]
    draws = draws[np.isfinite(draws)]
    return float(draws.std()) if len(draws) else np.nan


def per_patient(
    target: Target,
    predictions: Predictions,
    patients: Sequence[str | None],
    calibrations: Sequence[Calibration],
) -> Predictions | None:
    """One row for each patient, with the mean of all their cases' outputs.

    It is None unless some patients are known, and nearly all of those have a label as a whole.

    Args:
        target: The source of a patient's label.
        predictions: A row for each case.
        patients: Each case's patient. Cases with none are left out.
        calibrations: For each case, that of the model which judged it.
    """
    known = grouped((name, row) for row, name in enumerate(patients) if name is not None)
    every = ((rows, target.patient_label(predictions.labels[rows])) for rows in known.values())
    labelled = [(rows, label) for rows, label in every if label is not None]
    if len(labelled) <= _LEAST_LABELLED * len(known):
        return None
    first = np.array([rows[0] for rows, _ in labelled])
    mean = np.array([predictions.outputs[rows].mean(axis=0) for rows, _ in labelled])
    called = [
        calibrations[row].decide(each[None])[0] for row, each in zip(first, mean, strict=True)
    ]
    labels = np.array([label for _, label in labelled])
    return replace(predictions[first], labels=labels, outputs=mean, predicted=np.array(called))


def scoring_seconds(target: Target, cases: int) -> float:
    """About how long `score` takes on this machine, from timing a part of the work."""
    timed = max(min(cases, _MOST_OUTPUTS_TIMED // target.objective.outputs), 2)
    predictions = target.scorer.random_predictions(timed, np.random.default_rng(0))
    options = Evaluation()

    def seconds(draws: int) -> float:
        start = time.perf_counter()
        for resample in intervals.bootstrap(predictions, 0, draws):
            target.scorer.measure_all(predictions, resample, options)
        return time.perf_counter() - start

    seconds(1)  # loads what it needs
    draws = min(intervals.draws_at_once(timed), _QUICK_DRAWS)
    return seconds(draws) * intervals.DRAWS / draws * max(cases / timed, 1)


def counts_of(predictions: Predictions) -> dict[str, Any]:
    """How many cases and groups there are."""
    return {"n": len(predictions), "groups": len(np.unique(predictions.groups))}


def mean_of_sites(
    target: Target, predictions: Predictions, sites: Array, *, seed: int
) -> dict[str, Any]:
    """The mean of the sites' own scores, weighted by cases. Telling sites apart earns none."""
    names, members = brief_metrics(target), [sites == name for name in site_names(sites)]

    def measure(resample: Resample) -> dict[str, Array]:
        each = [
            target.scorer.measure(
                predictions[own],
                replace(resample, weights=resample.weights[:, own], groups=resample.groups[own]),
                names,
            )
            for own in members
        ]
        sizes = np.sum(members, axis=1)
        return {n: mean_of_defined(np.column_stack([own[n] for own in each]), sizes) for n in names}

    return counts_of(predictions[sites != ""]) | estimates(measure, predictions, seed=seed)
