"""From out-of-fold scores to log-odds."""

from __future__ import annotations

import numpy as np

import automed
from automed import Array


def levelled(scores: Array, labels: Array, balance: bool) -> tuple[float, Array, float]:
    """A factor and class offsets that make out-of-fold scores log-odds, and their cross-entropy.

    With `balance` the odds are those of equally common classes. Weighting rows would do little for
    that, because with many features a weak penalty fits every row whatever its weight.
    """
    rows, classes = scores.shape
    if not rows:
        return 1.0, np.zeros(classes), 0.0
    sharpness, offsets = automed.fit_temperature(scores, labels, offsets=True)
    if balance:  # a handful of rows says little of a share
        offsets = offsets - np.log(np.bincount(labels, minlength=classes) + 5)
    right = automed.softmax(sharpness * scores + offsets)[np.arange(rows), labels]
    weights = automed.class_weights(labels) if balance else None
    return sharpness, offsets, float(np.average(-np.log(right.clip(1e-12)), weights=weights))
