"""Recognising a model's training images, and copies of them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np

from automed.arrays import Array
from automed.data.duplicates import detail
from automed.data.thumbnails import SIDE, Thumbnails

_BITS = 1024
_COPY_BITS = 64  # the share of bits that differ is the angle between two images over π
_BLOCK = 128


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

    def arrays(self) -> dict[str, Array]:
        """What a model stores, for `read_fingerprints`."""
        return {"codes": self.codes, "reach": self.reach}


def read_fingerprints(arrays: Mapping[str, Array]) -> Fingerprints:
    """The fingerprints that a model stored."""
    return Fingerprints(arrays["codes"], arrays["reach"])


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
