"""The Relief score of a feature."""

import numpy as np

import automed
from automed import Array
from automed_plugins.kernels import folds_within
from automed_plugins.standardisation import standardise

_NEIGHBOURS = 5


def relief_scores(task: automed.Task, most_rows: int) -> Array:
    """The share by which each feature sets rows further from their nearest misses than hits.

    Hits are of the row's own class, and misses of another. Both come from other folds, so that
    they are never the row's own patient. Unlike a Fisher score, this values a feature that tells
    the classes apart only locally, as a kernel or a nearest neighbour does.
    """
    sample, folds = folds_within(task, most_rows)
    rows, labels = standardise(task.features[sample])[0], task.labels[sample]
    lengths, weights = (rows**2).sum(axis=1), automed.class_weights(labels)
    to_misses, to_hits = gaps = np.full((2, rows.shape[1]), 1e-9)
    for fit, score in folds:
        own = np.flatnonzero(np.isin(sample, score))
        distances = lengths[fit] - 2 * rows[own] @ rows[fit].T  # less the row's own length
        is_hit = labels[own, None] == labels[fit]
        for gap, wanted in zip(gaps, (~is_hit, is_hit), strict=True):
            nearest = np.where(wanted, distances, np.inf).argsort(axis=1)[:, :_NEIGHBOURS]
            counts = weights[own, None] * np.take_along_axis(wanted, nearest, axis=1)
            gap += np.tensordot(counts, (rows[own, None] - rows[fit[nearest]]) ** 2, 2)
    return np.asarray(to_misses / to_hits - 1).clip(0)
