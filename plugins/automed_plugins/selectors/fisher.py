"""The Fisher score of a feature."""

from __future__ import annotations

import numpy as np

from automed import Array


def fisher_scores(features: Array, labels: Array) -> Array:
    """For each feature, its variance between the classes over its variance within them."""
    classes = [features[labels == label] for label in np.unique(labels)]
    between = sum(len(rows) * (rows.mean(axis=0) - features.mean(axis=0)) ** 2 for rows in classes)
    within = sum(len(rows) * rows.var(axis=0) for rows in classes)
    return np.asarray(between / (within + 1e-12))
