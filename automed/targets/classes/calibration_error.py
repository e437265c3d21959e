"""How far probabilities are from how often they come true."""

import numpy as np

from automed.arrays import Array
from automed.targets.base import Predictions
from automed.targets.resampling import Resample

_BINS = 10
_LEAST_SHARE = 0.1
"""Classes that are the likeliest less often than this share their bins, which would be too thin."""


def calibration_error(predictions: Predictions, resample: Resample, positive: int | None) -> Array:
    """The mean gap between a probability and how often it came true, in each draw.

    It is the positive class's probability. Without one it is the likeliest class's, binned for
    each class apart, so that too much trust in one class cannot cancel too little in another.
    """
    outputs, cases = predictions.outputs, len(predictions)
    about = outputs.argmax(axis=1) if positive is None else np.full(cases, positive)
    stated = outputs[np.arange(cases), about]
    errors = stated - (predictions.labels == about)
    apart = np.where(np.bincount(about)[about] >= _LEAST_SHARE * cases, about, -1)
    tenth = np.minimum((stated * _BINS).astype(int), _BINS - 1)
    used, bins = np.unique(apart * _BINS + tenth, return_inverse=True)
    drawn = resample.sums(bins, len(used), errors) / resample.weights.sum(axis=1, keepdims=True)
    if resample.rng is None:
        return np.abs(drawn).sum(axis=1)

    # Noise in a bin adds to the error whatever its sign, so plain draws would all lie too high.
    # Half of these take each gap's sign as true. The others allow that a gap which is within its
    # noise is nothing but noise.
    gaps = np.bincount(bins, errors) / cases
    noise = np.maximum(drawn.std(axis=0), np.sqrt(np.bincount(bins, stated * (1 - stated))) / cases)
    doubted = (np.abs(gaps) < 2 * noise) & (resample.rng.random((len(resample), 1)) < 0.5)
    less_noise = np.abs(gaps) - noise * np.abs(resample.rng.normal(size=drawn.shape))
    return np.where(doubted, less_noise, np.sign(gaps) * drawn).sum(axis=1).clip(0, 1)
