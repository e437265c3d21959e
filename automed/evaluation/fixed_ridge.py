"""Kernel ridge with fixed settings: a quick model, for questions about the data."""

import numpy as np
from scipy.linalg import cho_solve, cholesky

from automed.arrays import Array
from automed.targets.base import Target

MOST_CASES = 5000
_GAMMA, _PENALTY = 0.3, 0.1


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
    [problem] = target.objective.problems(labels, numeric=True)
    return problem.labels if problem.numeric else np.eye(problem.outputs)[problem.labels]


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
