"""Recognising a model's training images, and copies of them, without keeping their pictures.

An image's code is the signs of random projections of its fine detail, and a copy's code differs in
few bits. A code would give back a coarse picture, so none is stored. Bands, fixed samples of a
code's bits, are hashed instead: locality-sensitive hashing. A copy agrees with its original in
several whole bands, and a different image in none.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np

from automed.arrays import Array
from automed.cohort.duplicates import fine_detail
from automed.imaging.thumbnails import SIDE, Thumbnails

_BITS = 1024  # the share of bits that differ is the angle between two images over π
_BANDS = 256
_BANDS_IN_COMMON = 3
_BANDS_SHARED_BY_CHANCE = 0.02
_POSSIBLE_COPIES = 10  # so many of an image's nearest neighbours may be its copies
_WIDTHS = np.array([64, 80, 104, 136, 184, 256, 384, 576, _BITS])
_BLOCK = 128


@dataclass(frozen=True)
class Fingerprints:
    """Hashes that tell whether an image was trained on, to someone who already has the image."""

    hashes: Array
    """Bands × images. Each is 32 bits of the hash of 64 or more, so even a search of all values
    leaves billions that fit. Each row is sorted, so nothing ties an image's bands together."""
    widths: Array
    """The numbers of bits in a band that are in use."""

    @classmethod
    def of(cls, thumbnails: Thumbnails) -> "Fingerprints":
        """The fingerprints of some images."""
        return cls.of_codes(_codes(thumbnails))

    @classmethod
    def of_codes(cls, codes: Array) -> "Fingerprints":
        """The fingerprints of the images that have these codes."""
        widths = _widths(codes)
        used = np.unique(widths)
        hashes = np.hstack([_hashes(codes[widths == width], width) for width in used])
        return cls(np.sort(hashes, axis=1), used)

    def recognise(self, thumbnails: Thumbnails) -> Array:
        """Whether each image is one of these, or a copy."""
        codes = _codes(thumbnails)
        known = np.zeros(len(codes), bool)
        for width in self.widths:
            found = map(np.isin, _hashes(codes[~known], width), self.hashes)
            known[~known] = np.sum(list(found), axis=0) >= _BANDS_IN_COMMON
        return known

    def joined(self, other: "Fingerprints") -> "Fingerprints":
        """The fingerprints of both sets of images."""
        hashes = np.sort(np.hstack([self.hashes, other.hashes]), axis=1)
        return Fingerprints(hashes, np.union1d(self.widths, other.widths))


@dataclass(frozen=True)
class PlainCodes:
    """The fingerprints of format 1: each image's code, and how many bits a copy may differ by."""

    codes: Array
    reach: Array

    def recognise(self, thumbnails: Thumbnails) -> Array:
        """Whether each image is one of these, or a copy."""
        blocks = _blocks(_codes(thumbnails))
        return np.concatenate([(_differences(b, self.codes) <= self.reach).any(1) for b in blocks])

    def joined(self, other: Fingerprints) -> Fingerprints:
        """The fingerprints of both sets of images."""
        return Fingerprints.of_codes(self.codes).joined(other)


def read_fingerprints(arrays: Mapping[str, Array]) -> Fingerprints | PlainCodes:
    """The fingerprints that a model stored, in either format."""
    return PlainCodes(**arrays) if "codes" in arrays else Fingerprints(**arrays)


def _codes(thumbnails: Thumbnails) -> Array:
    signs = (fine_detail(block) @ _planes() > 0 for block in _blocks(thumbnails.grey))
    return np.concatenate([np.packbits(each, axis=1) for each in signs])


def _widths(codes: Array) -> Array:
    """For each image, the narrowest bands that other images would hardly ever share.

    So where distinct images are nearly the same, as with a phantom, a copy must be nearer still.
    """
    sharing = (1 - _WIDTHS / _BITS) ** np.arange(_BITS + 1)[:, None]  # by bits that differ
    rank = min(_POSSIBLE_COPIES, len(codes) - 1)
    widths = []
    for block in _blocks(codes):
        for differences in _differences(block, codes):
            distinct = np.maximum(differences, np.partition(differences, rank)[rank])
            shared = _BANDS * np.bincount(distinct, minlength=_BITS + 1) @ sharing
            widths.append(min(_WIDTHS[shared < _BANDS_SHARED_BY_CHANCE], default=_BITS))
    return np.array(widths, np.int64)


def _hashes(codes: Array, width: int) -> Array:
    """The hash of each band of each code, as bands × codes."""
    rows = []
    for number, mask in enumerate(np.packbits(_bit_ranks() < width, axis=1)):
        salt = number.to_bytes(2)
        hashes = (hashlib.blake2b(band, digest_size=4, salt=salt) for band in codes & mask)
        rows.append(np.frombuffer(b"".join(each.digest() for each in hashes), "<u4"))
    return np.stack(rows)


@cache
def _planes() -> Array:
    """Saved models rely on these. Only the legacy generator's stream is fixed for good."""
    return np.random.RandomState(0).standard_normal((SIDE**2, _BITS)).astype(np.float32)


@cache
def _bit_ranks() -> Array:
    """For each band, the order in which it takes bits. Saved models rely on these too."""
    generator = np.random.RandomState(1)
    return np.stack([generator.permutation(_BITS) for _ in range(_BANDS)])


def _blocks(rows: Array) -> list[Array]:
    return np.split(rows, range(_BLOCK, len(rows), _BLOCK))


def _differences(some: Array, others: Array) -> Array:
    words = some.view(np.uint64).T[:, :, None], others.view(np.uint64).T[:, None, :]
    counts = np.zeros((len(some), len(others)), np.int16)
    for one, other in zip(*words, strict=True):
        counts += np.bitwise_count(one ^ other)
    return counts
