"""The metrics of a number, for many draws at once. What is undefined is NaN."""

import numpy as np

from automed.arrays import Array
from automed.targets.predictions import Predictions
from automed.targets.resampling import Resample, ratio

_UNSEEN_ERROR = 1.5
"""An unseen group that is wrong is out by so many times the largest error that was seen."""


def measure(predictions: Predictions, resample: Resample) -> dict[str, Array]:
    """Every metric in each draw."""
    labels, (_, low, high) = predictions.labels, predictions.outputs.T
    errors, unseen = predictions.predicted - labels, resample.unseen(np.ones(len(labels), bool))

    def mean_size(values: Array, power: int) -> Array:
        sizes = np.abs(values)
        return resample.mean_loss(sizes**power, unseen, (_UNSEEN_ERROR * sizes.max()) ** power)

    squared, spread = mean_size(errors, 2), labels.std()
    # About the one mean, since a draw's own would shrink the variance a second time.
    variance = resample.mean(((labels - labels.mean()) / (spread or 1)) ** 2)
    return {
        "mae": mean_size(errors, 1),
        "rmse": np.sqrt(squared),
        "r2": 1 - ratio(squared / (spread or 1) ** 2, variance * resample.spread_factor(labels)),
        "baseline_mae": mean_size(labels - np.median(labels), 1),
        "bias": resample.mean_of_known(errors),
        "coverage": 1 - resample.mean_loss((labels < low) | (labels > high), unseen, 1),
    }
