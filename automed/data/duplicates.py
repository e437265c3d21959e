"""Which images are copies of each other, and which merely look alike."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter

from automed.arrays import Array
from automed.data.thumbnails import Thumbnails

_NEIGHBOURS = 10
_LOOK_ALIKE_RATIO = 0.85
_COPY_RATIO = 0.5
_COPY_CORRELATION = 0.9
_COPY_DETAIL_CORRELATION = 0.95
_COPY_UNEXPLAINED = 0.15
_COPY_TINT_DIFFERENCE = 0.04
_BLOCK = 1024


@dataclass(frozen=True)
class SimilarPairs:
    """Pairs of rows, as arrays of N × 2."""

    copies: Array
    """The same image, perhaps saved again, resized or brightened."""
    look_alikes: Array
    """Much nearer each other than is usual for them, the closest first."""


def find_similar_pairs(thumbnails: Thumbnails) -> SimilarPairs:
    """Compare every image with every other, in blocks."""
    _, firsts, same_as = np.unique(thumbnails.digests, return_index=True, return_inverse=True)
    exact = np.column_stack([firsts[same_as], np.arange(len(thumbnails))])
    exact = exact[exact[:, 0] != exact[:, 1]]
    distinct = np.sort(firsts)
    if len(distinct) < 2:
        return SimilarPairs(exact, exact[:0])
    thumbnails = thumbnails[distinct]
    # "Usual" is the 50th neighbour. In a small set that would be another class, or nobody.
    usual_rank = min(50, max(len(thumbnails) // 4, 1))
    nearest, distances = _neighbours(unit_vectors(thumbnails.grey), max(usual_rank, _NEIGHBOURS))
    rows = np.repeat(np.arange(len(thumbnails)), nearest[:, :_NEIGHBOURS].shape[1])
    pairs = np.column_stack([rows, nearest[:, :_NEIGHBOURS].ravel()])
    distance = distances[:, :_NEIGHBOURS].ravel()

    def ratio(usual: Array) -> Array:
        return distance / np.maximum(np.sqrt(usual[pairs].prod(axis=1)), 1e-6)

    # Where all images are nearly the same, as with a phantom, a copy must be nearer still.
    stands_out = ratio(distances[:, :_NEIGHBOURS][:, -1]) < _COPY_RATIO
    suspects = pairs[
        (stands_out | (len(thumbnails) < 5)) & (distance**2 < 2 - 2 * _COPY_CORRELATION)
    ]
    copies = _copies_among(np.unique(np.sort(suspects), axis=0), thumbnails)
    closeness = ratio(distances[:, usual_rank - 1])
    order = np.argsort(closeness, kind="stable")
    alike = pairs[order[closeness[order] < _LOOK_ALIKE_RATIO]]
    return SimilarPairs(np.concatenate([exact, distinct[copies]]), distinct[alike])


def unit_vectors(images: Array) -> Array:
    """Each image as a row of length 1 and mean 0, so that a dot product is a correlation."""
    rows = images.reshape(len(images), -1).astype(np.float32)
    rows -= rows.mean(axis=1, keepdims=True)
    rows /= np.maximum(np.sqrt(np.einsum("ij,ij->i", rows, rows)), 1e-6)[:, None]
    return rows


def _neighbours(vectors: Array, count: int) -> tuple[Array, Array]:
    """The nearest other rows of each row, and their distances, nearest first."""
    count = min(count, len(vectors) - 1)
    nearest, distances = [], []
    for start in range(0, len(vectors), _BLOCK):
        squared = 2 - 2 * (vectors[start : start + _BLOCK] @ vectors.T)
        np.fill_diagonal(squared[:, start:], np.inf)
        near = np.argpartition(squared, count - 1, axis=1)[:, :count]
        squared = np.take_along_axis(squared, near, axis=1)
        order = np.argsort(squared, axis=1, kind="stable")
        nearest.append(np.take_along_axis(near, order, axis=1))
        distances.append(np.sqrt(np.take_along_axis(squared, order, axis=1).clip(0)))
    return np.concatenate(nearest), np.concatenate(distances)


def _copies_among(pairs: Array, thumbnails: Thumbnails) -> Array:
    """A cheap test of each pair's detail comes before the costly one."""
    kept = []
    for block in np.split(pairs, range(_BLOCK, len(pairs), _BLOCK)) if len(pairs) else ():
        rows, places = np.unique(block, return_inverse=True)
        first, second = detail(thumbnails.grey[rows])[places.reshape(-1, 2).T]
        close = block[(first * second).sum(axis=1) > _COPY_DETAIL_CORRELATION]
        kept += [pair for pair in close if _is_copy(thumbnails[pair])]
    return np.array(kept, int).reshape(-1, 2)


def _is_copy(pair: Thumbnails) -> bool:
    """Neighbouring slices share their outline; copies also share fine detail and colour."""
    first, second = pair.grey / 255
    tints = pair.tints.astype(np.float32) + 1
    hues = (tints - tints.mean(axis=3, keepdims=True)) / tints.mean(axis=(1, 2, 3), keepdims=True)
    same_colour = np.abs(hues[0] - hues[1]).mean() < _COPY_TINT_DIFFERENCE
    unexplained = min(_unexplained(first, second), _unexplained(second, first))
    return bool(same_colour and unexplained < _COPY_UNEXPLAINED)


def _unexplained(original: Array, copy: Array) -> float:
    """The share of the copy's detail that no blur or change of tone of the original gives."""
    blurred = [gaussian_filter(original, sigma) for sigma in (0.6, 1.2)]
    toned = [np.minimum(original, level * original.max()) for level in (0.5, 0.7, 0.8, 0.9)]
    *causes, effect = detail(np.stack([original, *blurred, *toned, copy]))
    basis = np.transpose(causes)
    return float(np.linalg.norm(effect - basis @ np.linalg.lstsq(basis, effect)[0]))


def detail(images: Array) -> Array:
    """Unit vectors of the images' fine structure, without their outline or their finest noise."""
    fine, coarse = (gaussian_filter(images.astype(np.float32), (0, s, s)) for s in (0.7, 2))
    return unit_vectors(fine - coarse)
