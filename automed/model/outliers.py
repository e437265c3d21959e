"""What a model remembers of its training images, to tell a stranger or a repeat from the rest."""

import warnings
from dataclasses import dataclass
from functools import cache

import numpy as np

from automed.arrays import Array
from automed.data.duplicates import detail
from automed.data.thumbnails import SIDE, Thumbnails

_MOST_ROWS = 2000
_MARGIN = 1.25
_BITS = 1024
_COPY_BITS = 64  # the share of bits that differ is the angle between two images over π
_BLOCK = 128


@dataclass(frozen=True)
class OutlierDetector:
    """Clusters of the training features, and how far from them a familiar image may lie."""

    mean: Array
    scale: Array
    centres: Array
    limit: Array

    @classmethod
    def fit(cls, features: Array, groups: Array) -> "OutlierDetector":
        """The limit comes from rows whose groups were left out of the clusters."""
        rows = np.random.default_rng(0).permutation(len(features))[:_MOST_ROWS]
        features, thirds = features[rows], np.unique(groups[rows], return_inverse=True)[1] % 3
        held_out = [
            cls._clusters(features[thirds != third], np.inf).distances(features[thirds == third])
            for third in np.unique(thirds)
        ]
        return cls._clusters(features, _MARGIN * np.quantile(np.concatenate(held_out), 0.95))

    @classmethod
    def _clusters(cls, features: Array, limit: float) -> "OutlierDetector":
        from sklearn.cluster import KMeans

        mean, spread = features.mean(axis=0), features.std(axis=0)
        scale = spread + 0.1 * np.median(spread) + 1e-6
        means = KMeans(min(32, len(features) // 8 + 1), init="random", n_init=1, max_iter=10)
        with warnings.catch_warnings(action="ignore"):  # of repeated rows
            centres = means.set_params(random_state=0).fit((features - mean) / scale)
        return cls(mean, scale, centres.cluster_centers_, np.array([limit]))

    def distances(self, features: Array) -> Array:
        """From each row to the nearest cluster."""
        rows = (features - self.mean) / self.scale
        squared = (self.centres**2).sum(axis=1) - 2 * rows @ self.centres.T
        return np.sqrt((squared.min(axis=1) + (rows**2).sum(axis=1)).clip(0))

    def is_unlike(self, features: Array) -> Array:
        """Whether each row is unlike the training data."""
        return self.distances(features) > self.limit[0]


@dataclass(frozen=True)
class Fingerprints:
    """A short code for each training image. Copies have nearly the same; it holds no picture."""

    codes: Array
    reach: Array
    """How many bits a copy of each may differ by: fewer where distinct images are alike."""

    @classmethod
    def of(cls, thumbnails: Thumbnails) -> "Fingerprints":
        """The fingerprints of some images."""
        codes = _codes(thumbnails)
        rank = min(10, len(codes) - 1)
        usual = [
            np.partition(_differences(codes[start : start + _BLOCK], codes), rank)[:, rank]
            for start in range(0, len(codes), _BLOCK)
        ]
        return cls(codes, np.minimum(np.concatenate(usual) / 2, _COPY_BITS))

    def recognise(self, thumbnails: Thumbnails) -> Array:
        """Whether each image is one of these, or a copy."""
        codes = _codes(thumbnails)
        blocks = (codes[start : start + _BLOCK] for start in range(0, len(codes), _BLOCK))
        return np.concatenate([(_differences(b, self.codes) <= self.reach).any(1) for b in blocks])


@cache
def _planes() -> Array:
    """Saved models rely on these. Only the legacy generator's stream is fixed for good."""
    return np.random.RandomState(0).standard_normal((SIDE**2, _BITS)).astype(np.float32)


def _codes(thumbnails: Thumbnails) -> Array:
    codes = []
    for start in range(0, len(thumbnails), _BLOCK):
        vectors = detail(thumbnails.grey[start : start + _BLOCK])
        codes.append(np.packbits(vectors @ _planes() > 0, axis=1))
    return np.concatenate(codes)


def _differences(some: Array, others: Array) -> Array:
    words = some.view(np.uint64).T[:, :, None], others.view(np.uint64).T[:, None, :]
    counts = np.zeros((len(some), len(others)), np.int16)
    for one, other in zip(*words, strict=True):
        counts += np.bitwise_count(one ^ other)
    return counts
