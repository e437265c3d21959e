"""95% intervals, by resampling groups."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from scipy.special import gammaincinv

from automed.arrays import Array, factorized
from automed.targets.predictions import Predictions
from automed.targets.resampling import Estimate, Resample

DRAWS = 2000
_WEIGHTS_AT_ONCE = 500_000
_LEAST_DRAWS_AT_ONCE = 50
_QUANTILES = 4096

Measure = Callable[[Resample], Mapping[str, Array]]
"""Gives some metrics, each with a row for each draw."""


def estimates(
    measure: Callable[[Resample], Mapping[str, Any]], predictions: Predictions, *, seed: int
) -> dict[str, Any]:
    """The result of `measure`, with an `Estimate` for each array of draws, however deep it lies."""
    chunks = list(map(measure, bootstrap(predictions, seed, DRAWS)))
    return _estimated(measure(Resample.once(predictions.groups)), chunks)


def _estimated(once: Any, chunks: Sequence[Any]) -> Any:
    if isinstance(once, dict):
        return {key: _estimated(own, [each[key] for each in chunks]) for key, own in once.items()}
    if isinstance(once, list):
        return list(map(_estimated, once, zip(*chunks, strict=True)))
    return estimate(once[0], np.concatenate(chunks)) if isinstance(once, np.ndarray) else once


def estimate(value: float, draws: Array) -> Estimate:
    """The value, with the middle 95% of the draws stretched to hold it."""
    draws = draws[np.isfinite(draws)]
    if not (np.isfinite(value) and len(draws)):
        return {"value": np.nan, "low": np.nan, "high": np.nan}
    low, high = np.quantile(draws, [0.025, 0.975]).round(12)
    return {"value": float(value), "low": float(min(low, value)), "high": float(max(high, value))}


def half_sample_estimate(value: float, halves: Array) -> Estimate:
    """The value, with its 95% interval from half-samples.

    Undefined half-samples lie beyond both ends, so few groups give no interval.
    """
    defined = halves[np.isfinite(halves)]
    outside = 0.025 * len(halves) - (len(halves) - len(defined)) / 2
    if not (np.isfinite(value) and outside >= 0):
        return {"value": float(value), "low": np.nan, "high": np.nan}
    low, high = np.quantile(defined, [outside / len(defined), 1 - outside / len(defined)])
    return {"value": float(value), "low": float(min(low, value)), "high": float(max(high, value))}


def bootstrap(predictions: Predictions, seed: int, draws: int) -> Iterator[Resample]:
    """Random weights of the groups. The same seed gives the same weights."""
    return _resamples(_possible_weights(variance_factor(predictions)), predictions, seed, draws)


def draw(
    measure: Measure, predictions: Predictions, *, seed: int, draws: int | None = None
) -> dict[str, Array]:
    """Some metrics in each draw of the bootstrap."""
    return _joined(map(measure, bootstrap(predictions, seed, draws or DRAWS)))


def half_samples(
    measure: Measure, predictions: Predictions, *, seed: int
) -> dict[str, tuple[float, Array]]:
    """Each metric's value, and its values on random halves of the groups.

    A group is in or out by the toss of a coin, and a metric is NaN on a half that lacks the cases
    which it needs. Under cross-validation the halves are spread further, by `variance_factor`.
    """
    values = measure(Resample.once(predictions.groups))
    widening = variance_factor(predictions) ** 0.5
    with np.errstate(divide="ignore", invalid="ignore"):
        halves = _joined(map(measure, _resamples(np.array([0.0, 2.0]), predictions, seed, DRAWS)))
    return {name: (own, own + widening * (halves[name] - own)) for name, [own] in values.items()}


def _resamples(
    possible: Array, predictions: Predictions, seed: int, draws: int
) -> Iterator[Resample]:
    """A few draws at a time, in which each group gets one of the possible weights."""
    groups = factorized(predictions.groups)
    chunks = np.array_split(range(draws), -(-draws // draws_at_once(len(groups))))
    for number, chunk in enumerate(chunks):
        rng = np.random.default_rng([seed, number])
        picked = rng.integers(len(possible), size=(groups.max() + 1, len(chunk)), dtype=np.uint16)
        yield Resample(possible.take(picked[groups]).T, groups, rng)


def _joined(measured: Iterable[Mapping[str, Array]]) -> dict[str, Array]:
    chunks = list(measured)
    return {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}


def draws_at_once(cases: int) -> int:
    """How many draws are measured together, so that their weights take little memory."""
    return max(_WEIGHTS_AT_ONCE // cases, _LEAST_DRAWS_AT_ONCE)


def variance_factor(predictions: Predictions) -> float:
    """How many times the variance of a score is that of as many independent groups.

    Under cross-validation each group trains the models that judge the others, so their errors go
    together. Nadeau and Bengio's correction adds the ratio of tested to training cases to the
    1 / k by which k folds divide one fold's variance. For five folds that makes 2.25.
    """
    folds = 1 if predictions.folds is None else len(np.unique(predictions.folds))
    return 1 + folds / (folds - 1) if folds > 1 else 1


@cache
def _possible_weights(variance: float) -> Array:
    """Quantiles of a gamma distribution with a mean of 1, which are quick to pick from."""
    return variance * gammaincinv(1 / variance, (np.arange(_QUANTILES) + 0.5) / _QUANTILES)
