"""Distances and kernels between rows, and the sample that bounds their size."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

import automed
from automed import Array

if TYPE_CHECKING:
    from torch import Tensor


def squared_distances(rows: Tensor, others: Tensor) -> Tensor:
    """Rows × others."""
    lengths = (rows * rows).sum(dim=1, keepdim=True) + (others * others).sum(dim=1)
    return (lengths - 2 * rows @ others.T).clamp(min=0)


def folds_within(task: automed.Task, rows: int) -> tuple[Array, list[automed.Fold]]:
    """A sample of at most `rows` rows, taken from the large classes, for kernels to be built on.

    The folds still score all their own rows. Their rows to fit are places in the sample.
    """
    shuffled = task.rng.permutation(len(task.labels))
    classes = np.zeros(len(shuffled)) if task.numeric else task.labels
    rank = np.empty(len(shuffled), int)
    for label in np.unique(classes):
        members = shuffled[classes[shuffled] == label]
        rank[members] = np.arange(len(members))
    sample = np.sort(np.argsort(rank, kind="stable")[:rows])
    fits = (np.flatnonzero(np.isin(sample, fold.fit)) for fold in task.folds)
    return sample, [automed.Fold(fit, f.score) for fit, f in zip(fits, task.folds, strict=True)]


def kernel_scale(features: Array, labels: Array, rng: np.random.Generator) -> float:
    """MATLAB's automatic s²: the median squared distance to the nearest row of another class."""
    rows = np.concatenate(
        [rng.permutation(np.flatnonzero(labels == label))[:100] for label in np.unique(labels)]
    )
    gram = features[rows] @ features[rows].T
    squared = gram.diagonal()[:, None] + gram.diagonal() - 2 * gram
    nearest = np.where(labels[rows, None] != labels[rows], squared, np.inf).min(axis=1)
    scale = float(np.median(np.sqrt(nearest.clip(0))) ** 2)
    return scale if 1e-9 < scale < np.inf else float(features.shape[1])


def polynomial_kernel(products: Array, scale: float, degree: int) -> Array:
    """(1 + x·z / s²) to a degree, by multiplying, which is far faster than a power."""
    base = products / np.float32(scale)
    base += 1
    kernel = base * base if degree > 1 else base
    for _ in range(degree - 2):
        kernel *= base
    return kernel
