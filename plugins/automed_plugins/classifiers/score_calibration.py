"""From out-of-fold scores to log-odds or estimates, and how good those are."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

import automed
from automed import Array

_SLOPES = (0.1, 1.5)  # above 0, so that even the weakest scores keep their order


class ScoreCalibration(NamedTuple):
    """`factor * scores + offsets` are log-odds, or estimates."""

    factor: float | Array
    offsets: Array
    outputs: Array
    """Out-of-fold probabilities, or estimates."""
    losses: Array
    """Each row's loss."""

    @property
    def loss(self) -> float:
        """The mean of the rows' losses."""
        return float(self.losses.mean()) if len(self.losses) else 0.0

    def clearly_beats(self, other: ScoreCalibration) -> bool:
        """Whether its loss is lower by more than the standard error of the difference."""
        gains = other.losses - self.losses
        return len(gains) > 1 and bool(gains.mean() > gains.std() / np.sqrt(len(gains)))


def to_log_odds(scores: Array, labels: Array, balance: bool) -> ScoreCalibration:
    """For classes, with their cross-entropy as the loss.

    With `balance` the odds are those of equally common classes. Weighting rows would do little for
    that, because with many features a weak penalty fits every row whatever its weight.
    """
    rows, classes = scores.shape
    if not rows:
        return ScoreCalibration(1.0, np.zeros(classes), scores, np.empty(0))
    sharpness, offsets = automed.fit_temperature(scores, labels, offsets=True)
    if balance:
        offsets = offsets + automed.balancing_offsets(labels, classes)
    probabilities = automed.softmax(sharpness * scores + offsets)
    losses = -np.log(probabilities[np.arange(rows), labels].clip(1e-12))
    weights = automed.class_weights(labels) if balance else 1
    return ScoreCalibration(sharpness, offsets, probabilities, weights * losses)


def to_estimates(scores: Array, labels: Array, scale: tuple[Array, Array]) -> ScoreCalibration:
    """For scores of numbers standardised by `scale`, with their squared error as the loss.

    One slope for all outputs undoes a penalty's shrinkage, or adds to it where scores are noise.
    """
    (mean, spread), known = scale, np.isfinite(labels)
    truth, given = np.where(known, (labels - mean) / spread, 0), known * scores.astype(float)
    size = np.sum(given**2)
    slope = float(np.clip(np.sum(given * truth) / size, *_SLOPES)) if size else 1.0
    losses = np.sum((slope * given - truth) ** 2, axis=1)
    return ScoreCalibration(slope * spread, mean, slope * spread * scores + mean, losses)
