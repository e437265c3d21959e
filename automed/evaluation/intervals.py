"""95% intervals, by resampling groups.

Each draw gives every group a random weight (the Bayesian bootstrap). A plain bootstrap of flawless
predictions is flawless, so each draw also holds one unseen group of the mean size, which is wholly
right in half of the draws and wholly wrong in the others. For independent rows this gives the mid-p
binomial interval.
"""

from collections.abc import Callable, Iterator
from typing import TypedDict

import numpy as np

from automed.data.grouping import renumbered
from automed.evaluation import metrics
from automed.evaluation.metrics import Predictions
from automed.plugin.exhibits import Array

DRAWS = 2000
_CHUNK = 250
Draws = dict[str, Array]
_OF_PROBABILITIES = ("calibration_error", "log_loss")  # which an unseen certain error would swamp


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
    low, high = np.clip(np.quantile(draws, [0.025, 0.975]).round(12), -1, np.inf)
    return {"value": float(value), "low": float(min(low, value)), "high": float(max(high, value))}


def overall_draws(said: Predictions, seed: int, mirror: bool = False) -> Draws:
    """Draws of the overall metrics. With `mirror`, the unseen group is right where it was wrong."""
    draws = _draws(metrics.overall, said, seed, every_class=False, mirror=mirror)
    plain = _joined(metrics.overall(said, weights) for weights, _ in _weights(said, seed))
    return draws | {name: plain[name] for name in _OF_PROBABILITIES}


def per_class_draws(said: Predictions, seed: int) -> Draws:
    """Draws of each class's metrics, each draws × classes."""
    return _draws(metrics.per_class, said, seed, every_class=True, mirror=False)


def _weights(said: Predictions, seed: int) -> Iterator[tuple[Array, np.random.Generator]]:
    groups = renumbered(said.groups)
    for chunk in range(DRAWS // _CHUNK):
        rng = np.random.default_rng([seed, chunk])
        yield rng.exponential(size=(_CHUNK, groups.max() + 1))[:, groups], rng


def _draws(
    measure: Callable[[Predictions, Array], Draws],
    said: Predictions,
    seed: int,
    every_class: bool,
    mirror: bool,
) -> Draws:
    present = np.unique(said.labels)
    sizes = np.array([np.mean(said.labels == k) / len(set(said.groups[said.labels == k]))
                      for k in present]) * len(said.labels)  # fmt: skip
    true, called = np.repeat(present, said.classes), np.tile(range(said.classes), len(present))
    extended = Predictions(
        np.concatenate([said.labels, true]),
        np.concatenate([said.probabilities, np.eye(said.classes)[called]]),
        np.concatenate([said.predicted, called]),
        said.groups,
    )

    def unseen(rng: np.random.Generator) -> Array:
        shape = (_CHUNK, len(present))
        weight = rng.exponential(size=shape) * sizes
        if not every_class:
            weight *= np.eye(len(present))[rng.integers(len(present), size=_CHUNK)]
        wrong = (rng.random(shape) < 0.5) != mirror
        answer = (present + wrong * rng.integers(1, said.classes, shape)) % said.classes
        return (np.eye(said.classes)[answer] * weight[..., None]).reshape(_CHUNK, -1)

    return _joined(
        measure(extended, np.hstack([weights, unseen(rng)]))
        for weights, rng in _weights(said, seed)
    )


def _joined(chunks: Iterator[Draws]) -> Draws:
    listed = list(chunks)
    return {name: np.concatenate([chunk[name] for chunk in listed]) for name in listed[0]}
