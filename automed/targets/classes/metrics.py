"""Metrics of weighted rows, for many weightings at once. What is undefined is NaN."""

import numpy as np

from automed.arrays import Array
from automed.targets.base import Predictions

_BINS = 10


def per_class(predictions: Predictions, weights: Array) -> dict[str, Array]:
    """Each class against the rest. `weights` is draws × rows, and each result draws × classes."""
    matrices = confusion(predictions, weights)
    hits = np.einsum("dkk->dk", matrices)
    actual, called = matrices.sum(axis=2), matrices.sum(axis=1)
    others = actual.sum(axis=1, keepdims=True) - actual
    rejected = others - (called - hits)
    aucs = [
        _auc(predictions.outputs[:, k], predictions.labels == k, weights)
        for k in range(predictions.outputs.shape[1])
    ]
    return {
        "sensitivity": _ratio(hits, actual),
        "specificity": _ratio(rejected, others),
        "precision": _ratio(hits, called),
        "npv": _ratio(rejected, rejected + actual - hits),
        "f1": _ratio(2 * hits, actual + called),
        "false_positive_rate": _ratio(called - hits, others),
        "auc": np.column_stack(aucs),
    }


def overall(predictions: Predictions, weights: Array) -> dict[str, Array]:
    """Metrics of all classes together. Means over classes leave out those with no rows."""
    matrices, total = confusion(predictions, weights), weights.sum(axis=1)
    hits, actual, called = np.einsum("dkk->d", matrices), matrices.sum(2), matrices.sum(1)
    spread = (total**2 - (called**2).sum(axis=1)) * (total**2 - (actual**2).sum(axis=1))
    agreement = hits * total - (actual * called).sum(axis=1)
    truth = np.eye(predictions.outputs.shape[1])[predictions.labels]
    squared = ((predictions.outputs - truth) ** 2).sum(axis=1) / (
        2 if predictions.outputs.shape[1] == 2 else 1
    )
    means = {
        name: np.nan_to_num(values[:, np.unique(predictions.labels)]).mean(axis=1)
        if name in ("precision", "f1")  # a class that is never called counts as 0
        else values[:, np.unique(predictions.labels)].mean(axis=1)
        for name, values in per_class(predictions, weights).items()
    }
    return {
        "accuracy": hits / total,
        "balanced_accuracy": means["sensitivity"],
        **means,
        "mcc": np.nan_to_num(_ratio(agreement, np.sqrt(spread.clip(0)))).clip(-1, 1),
        "brier": weights @ squared / total,
        "calibration_error": _calibration_error(predictions, weights) / total,
        "log_loss": weights @ -np.log((predictions.outputs * truth).sum(1).clip(1e-12)) / total,
    }


def values(predictions: Predictions) -> dict[str, float]:
    """`overall`, with every row counted once."""
    once = np.ones((1, len(predictions.labels)))
    return {name: float(value[0]) for name, value in overall(predictions, once).items()}


def confusion(predictions: Predictions, weights: Array) -> Array:
    """Draws × true class × predicted class."""
    cells = predictions.labels * predictions.outputs.shape[1] + predictions.predicted
    sums = [np.bincount(cells, row, predictions.outputs.shape[1] ** 2) for row in weights]
    return np.reshape(sums, (-1, predictions.outputs.shape[1], predictions.outputs.shape[1]))


def _auc(scores: Array, is_positive: Array, weights: Array) -> Array:
    order = np.argsort(scores)
    ties = np.flatnonzero(np.diff(scores[order], prepend=-np.inf))
    positives, negatives = (
        np.add.reduceat(weights[:, order] * side[order], ties, axis=1)
        for side in (is_positive, ~is_positive)
    )
    below = negatives.cumsum(axis=1) - negatives / 2
    return _ratio((positives * below).sum(axis=1), positives.sum(axis=1) * negatives.sum(axis=1))


def _calibration_error(predictions: Predictions, weights: Array) -> Array:
    """Over ten bins of confidence, the summed gap between confidence and being right."""
    confidence = predictions.outputs.max(axis=1)
    gaps = confidence - (predictions.outputs.argmax(axis=1) == predictions.labels)
    bins = np.eye(_BINS)[np.minimum((confidence * _BINS).astype(int), _BINS - 1)]
    return np.abs(weights @ (bins * gaps[:, None])).sum(axis=1)


def _ratio(above: Array, below: Array) -> Array:
    return np.divide(above, below, out=np.full(above.shape, np.nan), where=below > 1e-9)
