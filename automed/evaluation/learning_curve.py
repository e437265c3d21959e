"""Whether more patients would help: one quick model, fitted to ever more of the same features."""

from functools import partial
from typing import TypedDict

import numpy as np
from scipy.linalg import cho_solve, cholesky

from automed.arrays import Array
from automed.cohort.stratification import make_folds, stratified_group_split
from automed.evaluation.intervals import draw, estimate
from automed.evaluation.scores import difference
from automed.targets.base import Predictions, Target
from automed.targets.resampling import Estimate

MOST_CASES = 5000
"""Of more, a sample of whole groups is used."""
_PARTS, _USED = 8, (1, 2, 4, 6, 8)
"""The training groups come in eighths, of which the models see so many."""
_LEAST_GROUPS, _LEAST_GROUPS_IN_A_FIT = 20, 5
_FOLDS, _DRAWS, _STREAM = 5, 400, 11
_GAMMA, _PENALTY = 0.3, 0.1


class Step(Estimate):
    """The score of models of one size."""

    groups: int
    """How many each was fitted to, on average."""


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
    """That of kernel ridge with fixed settings, in grouped folds. None if the groups are too few.

    Args:
        target: What is predicted.
        features: A row for each development case, from networks that no label has shaped.
        labels: As the target encodes them.
        groups: Each case's.
        seed: The recipe's.
    """
    rng = np.random.default_rng([seed, _STREAM])
    rows = _sample(groups, rng)
    labels, groups = labels[rows], groups[rows]
    if len(np.unique(groups)) < _LEAST_GROUPS:
        return None
    strata, kernel, numbers = (
        target.strata(labels),
        _kernel(features[rows]),
        _numbers(target, labels),
    )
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

    metric = target.curve_metric
    sized = [Predictions(labels, *target.uncalibrated(each), groups, tested_in) for each in raw]

    def scored(predictions: Predictions) -> Estimate:
        measure = partial(target.measure, predictions, names=[metric])
        draws = draw(measure, predictions, seed=seed, draws=_DRAWS)[metric]
        return estimate(target.values(predictions, [metric])[metric], draws)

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


def _numbers(target: Target, labels: Array) -> Array:
    [problem] = target.problems(labels, numeric=True)
    return problem.labels if problem.numeric else np.eye(problem.outputs)[problem.labels]


def _kernel(features: Array) -> Array:
    spread = features.std(axis=0)
    scaled = (features - features.mean(axis=0)) / (spread + 0.1 * spread.mean() + 1e-12)
    scaled = scaled.astype(np.float32)
    kernel = scaled @ scaled.T
    halves = kernel.diagonal() / 2
    kernel -= halves
    kernel -= halves[:, None]
    kernel *= _GAMMA / (halves.mean() or 1)
    return np.exp(kernel, out=kernel)


def _sample(groups: Array, rng: np.random.Generator) -> Array:
    names, sizes = np.unique(groups, return_counts=True)
    order = rng.permutation(len(names))
    return np.flatnonzero(np.isin(groups, names[order[sizes[order].cumsum() <= MOST_CASES]]))
