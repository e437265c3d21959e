"""Each image's nearest neighbours, and how near they are for that image."""

from dataclasses import dataclass

import numpy as np

from automed.arrays import Array

NEIGHBOURS = 10
_BLOCK = 512
_USUAL_RANK = 50


def unit_vectors(images: Array) -> Array:
    """Each image as a row of length 1 and mean 0, so that a dot product is a correlation."""
    rows = images.reshape(len(images), -1).astype(np.float32)
    rows -= rows.mean(axis=1, keepdims=True)
    rows /= np.maximum(np.sqrt(np.einsum("ij,ij->i", rows, rows)), 1e-6)[:, None]
    return rows


def blocks(rows: Array, size: int = _BLOCK) -> list[Array]:
    """The rows, so many at a time."""
    return np.split(rows, range(size, len(rows), size))


@dataclass(frozen=True)
class Neighbours:
    """The nearest other rows of each row, and their distances, nearest first."""

    rows: Array
    distances: Array

    @classmethod
    def of(cls, vectors: Array, count: int = _USUAL_RANK) -> "Neighbours":
        """Compare each of two or more unit vectors with every other, in blocks."""
        count = min(count, len(vectors) - 1)
        rows, distances = [], []
        for start in range(0, len(vectors), _BLOCK):
            unlike = -vectors[start : start + _BLOCK] @ vectors.T
            np.fill_diagonal(unlike[:, start:], np.inf)
            near = np.argpartition(unlike, count - 1, axis=1)[:, :count]
            squared = 2 + 2 * np.take_along_axis(unlike, near, axis=1)
            order = np.argsort(squared, axis=1, kind="stable")
            rows.append(np.take_along_axis(near, order, axis=1))
            distances.append(np.sqrt(np.take_along_axis(squared, order, axis=1).clip(0)))
        return cls(np.concatenate(rows), np.concatenate(distances))

    def pairs(self, count: int = NEIGHBOURS) -> Array:
        """Each row with each of its nearest, as N × 2."""
        near = self.rows[:, :count]
        return np.column_stack([np.repeat(np.arange(len(near)), near.shape[1]), near.ravel()])

    def closeness(self) -> Array:
        """Each pair's distance, as a share of the distance that is usual for the two."""
        # In a small set the 50th neighbour would be of another class, or nobody.
        rank = min(_USUAL_RANK, max(len(self.rows) // 4, 1))
        return self.distances[:, :NEIGHBOURS].ravel() / self.usual(self.pairs(), rank)

    def usual(self, pairs: Array, rank: int) -> Array:
        """For each pair, the geometric mean of their distances to their neighbours of a rank."""
        return np.maximum(np.sqrt(self.distances[:, :rank][:, -1][pairs].prod(axis=1)), 1e-6)
