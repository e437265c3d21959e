"""From class scores to probabilities, with one fitted number."""

import numpy as np

from automed.arrays import Array


def softmax(scores: Array) -> Array:
    """Rows of probabilities from rows of scores."""
    raised = np.exp(scores - scores.max(axis=1, keepdims=True))
    return raised / raised.sum(axis=1, keepdims=True)


def fit_sharpness(scores: Array, labels: Array) -> float:
    """The factor that makes `softmax(factor * scores)` fit out-of-fold labels best.

    It never changes which class scores highest. As in Platt's scaling, the targets allow for one
    error more than was seen, so that a flawless fold does not give certainty.
    """
    from scipy.optimize import minimize_scalar
    from scipy.special import log_softmax

    rows, classes = scores.shape
    spread = float(scores.std(axis=1).mean()) if rows else 0.0
    if not spread > 0:
        return 1.0
    targets = np.full((rows, classes), 1 / (rows + 2) / (classes - 1))
    targets[np.arange(rows), labels] = (rows + 1) / (rows + 2)

    def cross_entropy(log_factor: float) -> float:
        return -(targets * log_softmax(np.exp(log_factor) * scores / spread, axis=1)).sum()

    return float(np.exp(minimize_scalar(cross_entropy, bounds=(-6, 5)).x) / spread)
