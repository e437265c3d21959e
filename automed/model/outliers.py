"""Telling an image that is unlike a model's training data."""

import warnings
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from automed.arrays import Array

_MOST_ROWS = 2000
_MARGIN = 1.25


@dataclass(frozen=True)
class OutlierDetector:
    """Clusters of the training features, and how far from them a familiar image may lie."""

    mean: Array
    scale: Array
    centres: Array
    limit: Array

    @classmethod
    def fit(cls, features: Array, groups: Array, known: Self | None = None) -> Self:
        """A detector whose limit comes from rows whose groups were left out of the clusters.

        All that is familiar to a `known` detector stays so.
        """
        rows = np.random.default_rng(0).permutation(len(features))[:_MOST_ROWS]
        features, thirds = features[rows], np.unique(groups[rows], return_inverse=True)[1] % 3
        held_out = [
            cls._clusters(features[thirds != third], known).distances(features[thirds == third])
            for third in np.unique(thirds)
        ]
        limit = np.array([_MARGIN * np.quantile(np.concatenate(held_out), 0.95)])
        limit = np.maximum(limit, known.limit) if known else limit
        return replace(cls._clusters(features, known), limit=limit)

    @classmethod
    def _clusters(cls, features: Array, known: Self | None) -> Self:
        from sklearn.cluster import KMeans

        mean, spread = features.mean(axis=0), features.std(axis=0)
        scale = spread + 0.1 * np.median(spread) + 1e-6
        mean, scale = (known.mean, known.scale) if known else (mean, scale)
        means = KMeans(min(32, len(features) // 8 + 1), init="random", n_init=1, max_iter=10)
        with warnings.catch_warnings(action="ignore"):  # of repeated rows
            means.set_params(random_state=0).fit((features - mean) / scale)
        centres = np.vstack([*([known.centres] if known else []), means.cluster_centers_])
        return cls(mean, scale, centres, limit=np.array([np.inf]))

    def residuals(self, features: Array) -> Array:
        """Each standardised row, less the nearest cluster."""
        rows = (features - self.mean) / self.scale
        squared = (self.centres**2).sum(axis=1) - 2 * rows @ self.centres.T
        return np.asarray(rows - self.centres[squared.argmin(axis=1)])

    def distances(self, features: Array) -> Array:
        """Each row's distance to the nearest cluster."""
        return np.asarray(np.linalg.norm(self.residuals(features), axis=1))

    def is_unlike(self, features: Array) -> Array:
        """Whether each row is unlike the training data."""
        return self.distances(features) > self.limit[0]
