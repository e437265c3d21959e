"""How far probabilities are from how often they come true."""

import numpy as np

from automed.arrays import Array
from automed.targets.predictions import Predictions
from automed.targets.resampling import Resample

_BINS = 10
_CLEAR_GAP = 3
"""The standard errors past which a bin's gap is not put down to chance."""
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
    # These take each gap's sign as true, and the lower half of them also allow that a gap which is
    # within its noise is nothing but noise.
    gaps = np.bincount(bins, errors) / cases
    signed = np.sign(gaps) * drawn
    noise = np.maximum(drawn.std(axis=0), np.sqrt(np.bincount(bins, stated * (1 - stated))) / cases)
    is_low = signed.sum(axis=1, keepdims=True) < np.abs(gaps).sum()
    doubted = is_low & (np.abs(gaps) < _CLEAR_GAP * noise)
    less_noise = np.abs(gaps) - noise * np.abs(resample.rng.normal(size=drawn.shape))
    return np.where(doubted, less_noise, signed).sum(axis=1).clip(0, 1)
