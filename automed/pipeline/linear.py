"""Fitting the linear model of the variables, as a statistician would.

Its penalty is fixed and light. Choosing one on the folds of a small study costs more than it gains.
"""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import chdtri

from automed.arrays import Array
from automed.model.linear import LinearModel
from automed.plugin.hazards import fit_cox, partial_loss
from automed.plugin.probabilities import balancing_offsets
from automed.targets.subtargets import Subtarget

_KNOTS = (0.05, 0.35, 0.65, 0.95)
_FEWEST_VALUES_OF_A_SPLINE = 10
_SPLINE_SIGNIFICANCE = 0.01
_MOST_CODES, _FEWEST_CASES_TO_A_CODE = 20, 3
_ABSENT = -20.0
_HAZARDS_PENALTY = 4.0
"""A hazard ratio for one standard deviation is seldom past e."""


class _Extension(NamedTuple):
    """A way for the model to depart from straight lines, by ramps of the columns."""

    ramps: Array
    shifts: Array
    terms: Array
    """The extension's ramps × the terms that are fitted, which are sums of ramps."""
    threshold: Callable[[int], float]
    """The fall in deviance that a term must bring, by the number of parameters that it adds."""


def fit_linear(encoded: Array, subtarget: Subtarget, *, balance: bool) -> LinearModel:
    """Straight lines and, where the likelihood asks for them, splines and terms for codes.

    Args:
        encoded: Cases × the variables' columns.
        subtarget: The cases' labels. An output that is only ever 0 or 1 gets log-odds.
        balance: Whether classes get the odds that they would have if equally common.
    """
    extensions = [_splines(encoded), *_codes(encoded)]
    ramps = np.hstack([each.ramps for each in extensions])
    shifts = np.hstack([each.shifts for each in extensions])
    outputs, numeric = np.zeros(subtarget.outputs), np.array([subtarget.numeric])
    model = LinearModel(ramps, shifts, np.empty(0), outputs, outputs, numeric)
    terms = model.terms(torch.from_numpy(encoded)).numpy()
    if subtarget.follow_up is not None:
        weights = _fit_stepwise(terms, subtarget.follow_up, extensions)
    elif subtarget.numeric:
        each = [(column, np.isfinite(column)) for column in subtarget.labels.T]
        fits = [_fit_stepwise(terms[has], own[has], extensions) for own, has in each]
        weights = np.hstack(fits)
    else:
        labels = subtarget.labels[subtarget.known]
        weights = _fit_stepwise(
            terms[subtarget.known], labels, extensions, classes=subtarget.outputs
        )
        weights[-1] += balance * balancing_offsets(labels, subtarget.outputs)
    return replace(model, weights=weights[:-1], offsets=weights[-1])


def _splines(encoded: Array) -> _Extension:
    """Linear splines, in all the columns of many values at once."""
    knots = {
        at: np.unique(np.quantile(column, _KNOTS))
        for at, column in enumerate(encoded.T)
        if len(np.unique(column)) >= _FEWEST_VALUES_OF_A_SPLINE
    }
    ramps, shifts = _ramps(knots, encoded.shape[1])
    return _Extension(ramps, shifts, np.eye(len(shifts)), lambda n: chdtri(n, _SPLINE_SIGNIFICANCE))


def _codes(encoded: Array) -> Iterator[_Extension]:
    """For each column of a few numbers, which may stand for categories, a term for each number.

    That term falls from 1 to 0 at the next numbers, so a new number lies between its neighbours.
    The terms are taken if they lower Akaike's information criterion.
    """
    for at, column in enumerate(encoded.T):
        values = np.unique(column).astype(float)
        if 2 < (count := len(values)) <= min(_MOST_CODES, len(column) / _FEWEST_CASES_TO_A_CODE):
            peaks = np.eye(count - 1, count, 1) - np.eye(count - 1, count)
            yield _Extension(*_ramps({at: values}, encoded.shape[1]), peaks, lambda n: 2 * n)


def _ramps(knots: Mapping[int, Array], width: int) -> tuple[Array, Array]:
    """The slopes and shifts of a ramp between each pair of knots, in some of `width` columns."""
    ramps: list[Array] = []
    shifts = []
    for at, own in knots.items():
        ramps += [np.eye(width)[at] / step for step in np.diff(own)]
        shifts += list(-own[:-1] / np.diff(own))
    return np.reshape(ramps, (len(shifts), width)).T.copy(), np.array(shifts)


def _fit_stepwise(
    terms: Array, labels: Array, extensions: Sequence[_Extension], *, classes: int = 0
) -> Array:
    """Weights for the columns, the ramps and the offset. A number has no classes.

    Each extension in turn is taken if it improves on the model so far.
    """
    every, start = np.eye(terms.shape[1]), len(extensions[0].ramps)
    taken = every[:, :start]
    weights, deviance = _regress(terms @ taken, labels, classes)
    for extension in extensions:
        end = start + len(extension.shifts)
        own, start = every[:, start:end], end
        wider = np.hstack([taken, own @ extension.terms])
        if added := _rank(terms @ wider) - _rank(terms @ taken):
            refitted, lower = _regress(terms @ wider, labels, classes)
            if deviance - lower > extension.threshold(added * max(classes - 1, 1)):
                taken, weights, deviance = wider, refitted, lower
    return np.vstack([taken @ weights[:-1], weights[-1]])


def _rank(terms: Array) -> int:
    """How many independent terms there are, with the offset."""
    return int(np.linalg.matrix_rank(np.column_stack([terms, np.ones(len(terms))]), tol=1e-4))


def _regress(terms: Array, labels: Array, classes: int) -> tuple[Array, float]:
    """(Terms, then the offset) × outputs, and the deviance."""
    if classes:
        return _logistic(terms, labels, classes)
    if labels.ndim > 1:  # times and events
        slopes = fit_cox(terms, labels, penalty=_HAZARDS_PENALTY)
        offset = -terms.mean(axis=0) @ slopes
        return np.append(slopes, offset)[:, None], 2 * partial_loss(terms @ slopes + offset, labels)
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
