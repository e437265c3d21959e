"""Kernel ridge with fixed settings: a quick model, for questions about the data.

It tells whether more patients would help, and how much of a score may be owed to patients that the
estimated groups fail to keep together.
"""

from functools import partial
from typing import TypedDict

import numpy as np
from scipy.linalg import cho_solve, cholesky

from automed.arrays import Array
from automed.cohort.stratification import make_folds, stratified_group_split
from automed.evaluation.intervals import draw, estimate
from automed.evaluation.scores import difference
from automed.targets.base import Target
from automed.targets.notation import METRICS
from automed.targets.predictions import Predictions
from automed.targets.resampling import Estimate

MOST_CASES = 5000
_GAMMA, _PENALTY = 0.3, 0.1
_PARTS, _USED = 8, (1, 2, 4, 6, 8)
"""The training groups come in eighths, of which the models see so many."""
_LEAST_GROUPS, _LEAST_GROUPS_IN_A_FIT = 20, 5
_FOLDS, _DRAWS, _CURVE_STREAM = 5, 400, 11
_REPEATS, _GROUPINGS_STREAM = 3, 12
_LEAST_STRICTER_GROUPS = 10
_LEAST_LOSS = 0.2
"""How much greater the error must be under the stricter groups."""


def nested_ridge(kernel: Array, numbers: Array, *, fit: Array, score: Array, ends: Array) -> Array:
    """Sizes × scored rows × numbers, from the first so many rows of `fit` for each of `ends`.

    A leading block of a Cholesky factor is the factor of that block, so one serves for all.
    """
    square = kernel[np.ix_(fit, fit)]
    square[np.diag_indices(len(fit))] += _PENALTY
    factor = cholesky(square.T, lower=True, overwrite_a=True, check_finite=False)
    across, estimates = kernel[np.ix_(score, fit)], []
    for end in ends:
        known = np.ma.masked_invalid(numbers[fit[:end]])
        mean = known.mean(axis=0).filled(0)
        centred = (known - mean).filled(0).astype(kernel.dtype)
        weights = cho_solve((factor[:end, :end], True), centred, check_finite=False)
        estimates.append((mean + across[:, :end] @ weights).clip(*_range(known)))
    return np.array(estimates)


def _range(known: Array) -> tuple[float, float]:
    """Estimates may stray by under half a step, so that a grade rounds to one that there is."""
    values = np.ma.compressed(known)
    return (values.min() - 0.49, values.max() + 0.49) if len(values) else (0, 0)


def as_numbers(target: Target, labels: Array) -> Array:
    """The labels as the numbers that the ridge is fitted to."""
    [subtarget] = target.objective.subtargets(labels, numeric=True)
    return subtarget.labels if subtarget.numeric else np.eye(subtarget.outputs)[subtarget.labels]


def gaussian_kernel(features: Array) -> Array:
    """The likeness of each row to each."""
    spread = features.std(axis=0)
    scaled = (features - features.mean(axis=0)) / (spread + 0.1 * spread.mean() + 1e-12)
    scaled = scaled.astype(np.float32)
    kernel = scaled @ scaled.T
    halves = kernel.diagonal() / 2
    kernel -= halves
    kernel -= halves[:, None]
    kernel *= _GAMMA / (halves.mean() or 1)
    return np.exp(kernel, out=kernel)


def sampled_rows(groups: Array, rng: np.random.Generator) -> Array:
    """All the rows or, past `MOST_CASES`, those of some whole groups."""
    names, sizes = np.unique(groups, return_counts=True)
    order = rng.permutation(len(names))
    return np.flatnonzero(np.isin(groups, names[order[sizes[order].cumsum() <= MOST_CASES]]))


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
    rng = np.random.default_rng([seed, _CURVE_STREAM])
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


class StricterGroups(TypedDict):
    """The out-of-fold scores of a fixed kernel ridge under two groupings."""

    metric: str
    groups: int
    """How many groups the stricter grouping has."""
    stricter: float
    usual: float
    in_doubt: bool
    """Whether the stricter grouping plainly scores worse."""


def compare_groupings(
    target: Target, features: Array, *, labels: Array, usual: Array, stricter: Array, seed: int
) -> StricterGroups | None:
    """The mean scores over a few draws of the folds. None if there is nothing to compare.

    Args:
        target: The target.
        features: A row for each development case, from networks that no label has shaped.
        labels: The encoded labels.
        usual: Each case's group in the run's splits.
        stricter: Unions of those groups.
        seed: The recipe's seed.
    """
    rng, metric = np.random.default_rng([seed, _GROUPINGS_STREAM]), target.scorer.curve_metric
    rows = sampled_rows(stricter, rng)
    labels, usual, stricter = labels[rows], usual[rows], stricter[rows]
    if not _LEAST_STRICTER_GROUPS <= (count := len(set(stricter))) < len(set(usual)):
        return None
    kernel, numbers = gaussian_kernel(features[rows]), as_numbers(target, labels)

    def score(groups: Array) -> float:
        raw, tested_in = np.zeros(numbers.shape), np.zeros(len(rows), int)
        folds = make_folds(target.strata(labels), groups, np.ones(len(rows), bool), _FOLDS, rng)
        for number, fold in enumerate(folds):
            tested_in[fold.score] = number
            fit, ends = fold.fit, np.array([len(fold.fit)])
            raw[fold.score] = nested_ridge(kernel, numbers, fit=fit, score=fold.score, ends=ends)
        said = Predictions(labels, *target.objective.uncalibrated(raw), groups, tested_in)
        return target.scorer.values(said, [metric])[metric]

    scores = np.array([[score(groups) for _ in range(_REPEATS)] for groups in (stricter, usual)])
    if not np.isfinite(scores).all():
        return None
    errors = scores if METRICS[metric].lower_is_better else 1 - scores
    return {
        "metric": metric,
        "groups": count,
        "stricter": float(scores[0].mean()),
        "usual": float(scores[1].mean()),
        "in_doubt": bool(errors[0].mean() > (1 + _LEAST_LOSS) * errors[1].mean()),
    }
