"""95% intervals, by resampling groups.

Each draw gives every group a random weight (the Bayesian bootstrap). A plain bootstrap of flawless
predictions is flawless, so each draw also holds one unseen group, as large as one of the seen ones.
It is wholly right in half of the draws and wholly wrong in the others. For independent rows this
gives the mid-p binomial interval.
"""

from collections.abc import Callable
from typing import TypedDict

import numpy as np

from automed.arrays import Array
from automed.data.grouping import renumbered
from automed.targets.base import Predictions
from automed.targets.classes import metrics

DRAWS = 2000
_CHUNK = 250
Draws = dict[str, Array]
# The unseen group errs with certainty, which no real row does. So it counts by half toward AUC, as
# if it were ranked at random, and not at all toward measures that certainty would swamp.
_UNSEEN_SHARE = {"auc": 0.5, "brier": 0.5, "calibration_error": 0.0, "log_loss": 0.0}


class Estimate(TypedDict):
    """A metric and its 95% interval."""

    value: float
    low: float
    high: float


def estimate(value: float, draws: Array) -> Estimate:
    """The value, with the middle 95% of the draws stretched to hold it."""
    draws = draws[np.isfinite(draws)]
    if not (np.isfinite(value) and len(draws)):
        return {"value": np.nan, "low": np.nan, "high": np.nan}
    low, high = np.quantile(draws, [0.025, 0.975]).round(12)
    return {"value": float(value), "low": float(min(low, value)), "high": float(max(high, value))}


def overall_draws(predictions: Predictions, seed: int, mirror: bool = False) -> Draws:
    """Draws of the overall metrics. With `mirror`, the unseen group is right where it was wrong."""
    return _draws(metrics.overall, predictions, seed, every_class=False, mirror=mirror)


def per_class_draws(predictions: Predictions, seed: int) -> Draws:
    """Draws of each class's metrics, each draws × classes. Every class has an unseen group."""
    return _draws(metrics.per_class, predictions, seed, every_class=True, mirror=False)


def _draws(
    measure: Callable[[Predictions, Array], Draws],
    predictions: Predictions,
    seed: int,
    every_class: bool,
    mirror: bool,
) -> Draws:
    groups, present = renumbered(predictions.groups), np.unique(predictions.labels)
    true, called = (
        np.repeat(present, predictions.outputs.shape[1]),
        np.tile(range(predictions.outputs.shape[1]), len(present)),
    )
    extended = Predictions(  # with a row for each answer that an unseen group could get
        np.concatenate([predictions.labels, true]),
        np.concatenate([predictions.outputs, np.eye(predictions.outputs.shape[1])[called]]),
        np.concatenate([predictions.predicted, called]),
        groups,
    )
    chunks = []
    for chunk in range(DRAWS // _CHUNK):
        rng = np.random.default_rng([seed, chunk])
        weights = rng.exponential(size=(_CHUNK, groups.max() + 1))[:, groups]
        unseen = _unseen_weights(predictions, rng, every_class, mirror)
        plain, drawn = (
            measure(predictions, weights),
            measure(extended, np.hstack([weights, unseen])),
        )
        for name in drawn.keys() & _UNSEEN_SHARE:
            drawn[name] = plain[name] + _UNSEEN_SHARE[name] * (drawn[name] - plain[name])
        chunks.append(drawn)
    return {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}


def _unseen_weights(
    predictions: Predictions, rng: np.random.Generator, every_class: bool, mirror: bool
) -> Array:
    present = np.unique(predictions.labels)
    sizes = [
        np.unique(predictions.groups[predictions.labels == k], return_counts=True)[1]
        for k in present
    ]
    shape = (_CHUNK, len(present))
    weight = rng.exponential(size=shape) * np.transpose(
        [rng.choice(each, _CHUNK) for each in sizes]
    )
    if not every_class:
        weight *= np.eye(len(present))[rng.integers(len(present), size=_CHUNK)]
    wrong = (rng.random(shape) < 0.5) != mirror
    answer = (
        present + wrong * rng.integers(1, predictions.outputs.shape[1], shape)
    ) % predictions.outputs.shape[1]
    return (np.eye(predictions.outputs.shape[1])[answer] * weight[..., None]).reshape(_CHUNK, -1)
