"""Fitting the linear model of the variables, as a statistician would.

Its penalty is fixed and light. Choosing one on the folds of a small study costs more than it gains.
"""

import warnings
from dataclasses import replace

import numpy as np
import torch
from scipy.special import chdtri

from automed.arrays import Array
from automed.model.linear import LinearModel
from automed.plugin.probabilities import log_frequencies
from automed.targets.problems import Problem

_KNOTS = (0.05, 0.35, 0.65, 0.95)
_FEWEST_VALUES_OF_A_CURVE = 10
_DOUBT_OF_A_CURVE = 0.01
_ABSENT = -20.0


def fit_linear(encoded: Array, problem: Problem, *, balance: bool) -> LinearModel:
    """Straight lines or, where a likelihood-ratio test asks for them, linear splines.

    Args:
        encoded: Cases × the variables' columns.
        problem: What to learn of those cases. An output that is only ever 0 or 1 gets log-odds.
        balance: Whether classes get the odds that they would have if equally common.
    """
    ramps, shifts = _ramps(encoded)
    outputs, numeric = np.zeros(problem.outputs), np.array([problem.numeric])
    model = LinearModel(ramps, shifts, np.empty(0), outputs, outputs, numeric)
    terms, width = model.terms(torch.from_numpy(encoded)).numpy(), encoded.shape[1]
    if problem.numeric:
        each = [(column, np.isfinite(column)) for column in problem.labels.T]
        fits = [_with_curves(terms[has], column[has], width, classes=0) for column, has in each]
        weights = np.hstack(fits)
    else:
        labels = problem.labels[problem.known]
        weights = _with_curves(terms[problem.known], labels, width, classes=problem.outputs)
        weights[-1] -= balance * log_frequencies(labels, problem.outputs)
    return replace(model, weights=weights[:-1], offsets=weights[-1])


def _ramps(encoded: Array) -> tuple[Array, Array]:
    """A ramp between each pair of knots, in each column of many values."""
    ramps: list[Array] = []
    shifts = []
    for unit, column in zip(np.eye(encoded.shape[1]), encoded.T, strict=True):
        if len(np.unique(column)) >= _FEWEST_VALUES_OF_A_CURVE:
            knots = np.unique(np.quantile(column, _KNOTS))
            ramps += [unit / width for width in np.diff(knots)]
            shifts += list(-knots[:-1] / np.diff(knots))
    return np.reshape(ramps, (len(shifts), encoded.shape[1])).T.copy(), np.array(shifts)


def _with_curves(terms: Array, labels: Array, width: int, *, classes: int) -> Array:
    """Weights for the first `width` terms or for all, then the offset. A number has no classes."""
    straight, deviance = _regress(terms[:, :width], labels, classes)
    if added := terms.shape[1] - width:
        curved, lower = _regress(terms, labels, classes)
        if deviance - lower > chdtri(added * max(classes - 1, 1), _DOUBT_OF_A_CURVE):
            return curved
    return np.insert(straight, [width] * added, 0, axis=0)


def _regress(terms: Array, labels: Array, classes: int) -> tuple[Array, float]:
    """(Terms, then the offset) × outputs, and the deviance."""
    if classes:
        return _logistic(terms, labels, classes)
    if np.isin(labels, (0, 1)).all():
        weights, deviance = _logistic(terms, labels.astype(int), 2)
        return np.diff(weights, axis=1), deviance
    rows, mean = terms - terms.mean(axis=0), labels.mean(dtype=float)
    slopes = np.linalg.solve(rows.T @ rows + np.eye(rows.shape[1]), rows.T @ (labels - mean))
    error = np.mean((rows @ slopes + mean - labels) ** 2)
    weights = np.append(slopes, mean - terms.mean(axis=0) @ slopes)
    return weights[:, None], len(labels) * float(np.log(error + 1e-30))


def _logistic(terms: Array, labels: Array, classes: int) -> tuple[Array, float]:
    from sklearn.linear_model import LogisticRegression

    weights = np.zeros((terms.shape[1] + 1, classes))
    present, places = np.unique(labels, return_inverse=True)
    if len(present) < 2:
        weights[-1] = np.log(np.bincount(labels, minlength=classes) + 1)
        return weights, 0.0
    with warnings.catch_warnings(action="ignore"):  # of many classes, or of slow convergence
        fitted = LogisticRegression(max_iter=500).fit(terms, labels)
    weights[-1] = _ABSENT
    own = np.vstack([fitted.coef_.T, fitted.intercept_])
    weights[:, present] = own if len(present) > 2 else own * [-0.5, 0.5]
    right = fitted.predict_proba(terms)[np.arange(len(labels)), places]
    return weights, -2 * float(np.log(right.clip(1e-12)).sum())
