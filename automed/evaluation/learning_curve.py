"""Whether more patients would help: one quick model, fitted to ever more of the same features."""

from functools import partial
from typing import TypedDict

import numpy as np

from automed.arrays import Array
from automed.cohort.stratification import make_folds, stratified_group_split
from automed.evaluation.fixed_ridge import as_numbers, gaussian_kernel, nested_ridge, sampled_rows
from automed.evaluation.intervals import draw, estimate
from automed.evaluation.scores import difference
from automed.targets.base import Target
from automed.targets.predictions import Predictions
from automed.targets.resampling import Estimate

_PARTS, _USED = 8, (1, 2, 4, 6, 8)
"""The training groups come in eighths, of which the models see so many."""
_LEAST_GROUPS, _LEAST_GROUPS_IN_A_FIT = 20, 5
_FOLDS, _DRAWS, _STREAM = 5, 400, 11


class Step(Estimate):
    """The score of models of one size."""

    groups: int
    """How many groups each model was fitted to, on average."""


class LearningCurve(TypedDict):
    """Out-of-fold scores by the number of training groups."""

    metric: str
    steps: list[Step]
    doubling: Estimate
    """The score with all the groups less that with half, on the same cases."""
    half: int
    """How many groups that half is."""


def learning_curve(
    target: Target, features: Array, *, labels: Array, groups: Array, seed: int
) -> LearningCurve | None:
    """The learning curve of a fixed kernel ridge, in grouped folds. None if the groups are too few.

    Args:
        target: The target.
        features: A row for each development case, from networks that no label has shaped.
        labels: The encoded labels.
        groups: Each case's group.
        seed: The recipe's seed.
    """
    rng = np.random.default_rng([seed, _STREAM])
    rows = sampled_rows(groups, rng)
    labels, groups = labels[rows], groups[rows]
    if len(np.unique(groups)) < _LEAST_GROUPS:
        return None
    kernel, numbers = gaussian_kernel(features[rows]), as_numbers(target, labels)
    strata = target.strata(labels)
    parts = stratified_group_split(strata, groups, [1 / _PARTS] * _PARTS, rng)
    folds = make_folds(strata, groups, np.ones(len(rows), bool), _FOLDS, rng)
    raw, sizes = np.zeros((len(_USED), *numbers.shape)), np.zeros(len(_USED))
    tested_in = np.zeros(len(rows), int)
    for number, fold in enumerate(folds):
        fit = fold.fit[np.argsort(parts[fold.fit], kind="stable")]
        ends = np.searchsorted(parts[fit], _USED).clip(1)
        raw[:, fold.score] = nested_ridge(kernel, numbers, fit=fit, score=fold.score, ends=ends)
        sizes += [len(np.unique(groups[fit[:end]])) / len(folds) for end in ends]
        tested_in[fold.score] = number

    metric = target.scorer.curve_metric
    sized = [
        Predictions(labels, *target.objective.uncalibrated(each), groups, tested_in) for each in raw
    ]

    def scored(predictions: Predictions) -> Estimate:
        measure = partial(target.scorer.measure, predictions, names=[metric])
        draws = draw(measure, predictions, seed=seed, draws=_DRAWS)[metric]
        return estimate(target.scorer.values(predictions, [metric])[metric], draws)

    half = _USED.index(_PARTS // 2)
    return {
        "metric": metric,
        "steps": [
            {"groups": round(size), **scored(each)}
            for size, each in zip(sizes, sized, strict=True)
            if size >= _LEAST_GROUPS_IN_A_FIT
        ],
        "doubling": difference(target, sized[-1], sized[half], seed=seed, names=[metric])[metric],
        "half": round(sizes[half]),
    }
