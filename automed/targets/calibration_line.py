"""Calibration slope and intercept: the line that would mend a model's answers on the test cases."""

from functools import partial
from typing import NamedTuple

import numpy as np

from automed.arrays import Array
from automed.targets.predictions import BinaryPredictions
from automed.targets.probabilities import log_odds, varies
from automed.targets.resampling import Resample, ratio


class Coefficient(NamedTuple):
    """A fitted slope or intercept, NaN if there is none, with what each case says of it."""

    value: float
    residuals: Array
    opposites: Array
    """Each case's residual, had its truth been the opposite."""
    curvatures: Array
    inputs: Array | None = None
    """The values that a slope multiplies."""

    def drawn(self, resample: Resample) -> Array:
        """The coefficient's value in each draw, by one step of Newton's method from the fitted one.

        A small study often lacks the patient whom a good model gets wrong, and would be too sure
        of a steep slope. So an unseen group lies where a telling case does, with either truth.
        """
        if resample.rng is None or np.isnan(self.value):
            return np.full(len(resample), self.value)
        like = resample.rng.choice(
            len(self.curvatures), len(resample), p=self.curvatures / self.curvatures.sum()
        )
        size = np.bincount(resample.groups, self.curvatures > 0)[resample.groups[like]]
        stays = resample.rng.random(len(like)) < 0.5
        residual = np.where(stays, self.residuals[like], self.opposites[like])

        def sums(power: int) -> tuple[Array, Array]:
            factor = np.ones(len(self.residuals)) if self.inputs is None else self.inputs**power
            seen = resample.weights @ (factor * [self.residuals, self.curvatures]).T
            return tuple(seen.T + size * factor[like] * [residual, self.curvatures[like]])

        pull, weight = sums(0)
        if self.inputs is None:
            return self.value + ratio(pull, weight)
        (turn, moment), (_, squares) = sums(1), sums(2)
        return self.value + ratio(turn - pull * moment / weight, squares - moment**2 / weight)


class CalibrationLine(NamedTuple):
    """Perfect calibration has a slope of 1 and an intercept of 0."""

    slope: Coefficient
    intercept: Coefficient
    """The intercept with the slope held at 1, which is called calibration in the large."""


def logistic_line(binary: BinaryPredictions, weights: Array | float = 1.0) -> CalibrationLine:
    """Logistic regression of the truth on the model's log-odds."""
    fit = partial(_logistic, present=binary.present, known=weights * binary.known)
    odds, ones = log_odds(binary.chances), np.ones((len(binary.truth), 1))
    with_it, without = odds[binary.present], odds[binary.absent]
    intercept = fit(ones, offset=odds)
    # Where a threshold parts the cases without a mistake, the best slope is infinite.
    if with_it.min() >= without.max() or with_it.max() <= without.min():
        return CalibrationLine(intercept._replace(value=np.nan), intercept)
    return CalibrationLine(fit(np.c_[ones, odds], offset=0 * odds), intercept)


def straight_line(true: Array, estimated: Array) -> CalibrationLine:
    """Least squares of the truth on the estimates."""
    errors, ones = true - estimated, np.ones(len(true))
    intercept = Coefficient(errors.mean(), errors - errors.mean(), errors.mean() - errors, ones)
    if not varies(estimated):
        return CalibrationLine(intercept._replace(value=np.nan), intercept)
    centred, spread = estimated - estimated.mean(), estimated.std()
    slope = centred @ true / (centred @ centred)
    residuals = (true - true.mean() - slope * centred) / spread
    return CalibrationLine(
        Coefficient(slope, residuals, -residuals, ones, centred / spread), intercept
    )


def _logistic(inputs: Array, *, present: Array, known: Array, offset: Array) -> Coefficient:
    """The coefficient of the last of the inputs. `known` is each case's weight."""
    from scipy.optimize import minimize
    from scipy.special import expit

    def cross_entropy(point: Array) -> tuple[float, Array]:
        odds = inputs @ point + offset
        loss = known @ (np.logaddexp(0, odds) - present * odds)
        return loss, (known * (expit(odds) - present)) @ inputs

    def curvature(point: Array) -> Array:
        chances = expit(inputs @ point + offset)
        return (inputs.T * known * chances * (1 - chances)) @ inputs

    start = np.zeros(inputs.shape[1])
    best = minimize(cross_entropy, start, jac=True, hess=curvature, method="trust-exact").x
    chances = expit(inputs @ best + offset)
    residuals, opposites = known * (present - chances), known * (~present - chances)
    slope_of = inputs[:, 1] if len(best) > 1 else None
    return Coefficient(best[-1], residuals, opposites, known * chances * (1 - chances), slope_of)
