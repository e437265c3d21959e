"""How a drawn outline agrees with the true one, by the definitions of Metrics Reloaded."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from automed.arrays import Array, bounding_box, components, surface

LEAST_OVERLAP = 0.1
"""The share of a lesion that must be drawn to find it, and of a drawn one that must be true."""


class Agreement(NamedTuple):
    """One structure in one case. What is undefined, or needs a truth that is lacking, is NaN."""

    size: float
    true_size: float = math.nan
    dice: float = math.nan
    surface_dice: float = math.nan
    hd95: float = math.nan
    lesions: float = math.nan
    lesions_found: float = math.nan
    false_alarms: float = math.nan


def agreement(
    drawn: Array, true: Array, *, spacing: Sequence[float], tolerance: float
) -> Agreement:
    """From two masks on one grid. If one alone is empty it scores the worst, and if both, nothing.

    Args:
        drawn: Whether the model marks each pixel.
        true: Whether the reference does.
        spacing: The pixels' size along each axis.
        tolerance: How far a surface may lie from the other and still count, in the same unit.
    """
    worst = float(np.linalg.norm(np.multiply(true.shape, spacing)))
    box = bounding_box(drawn | true)
    drawn, true = drawn[box], true[box]
    sizes = [np.count_nonzero(each) * math.prod(spacing) for each in (drawn, true)]
    (lesions, found), (alarms, right) = _hits(true, drawn), _hits(drawn, true)
    scores = (0.0, 0.0, worst) if any(sizes) else (math.nan,) * 3
    if all(sizes):
        there, back = _surface_distances(drawn, true, spacing)
        scores = (
            2 * np.count_nonzero(drawn & true) * math.prod(spacing) / sum(sizes),
            float(np.mean(np.r_[there, back] <= tolerance)),
            max(np.percentile(there, 95), np.percentile(back, 95)),
        )
    return Agreement(sizes[0], sizes[1], *scores, lesions, found, alarms - right)


def _hits(mask: Array, other: Array) -> tuple[int, int]:
    """How many lesions a mask has, and how many of them the other one overlaps enough."""
    numbers, sizes = components(mask)
    covered = np.bincount(numbers[other], minlength=len(sizes) + 1)[1:]
    return len(sizes), int(np.sum(covered >= LEAST_OVERLAP * sizes))


def _surface_distances(one: Array, other: Array, spacing: Sequence[float]) -> tuple[Array, Array]:
    from scipy.spatial import KDTree

    first, second = (np.argwhere(surface(each)) * np.array(spacing) for each in (one, other))
    return KDTree(second).query(first)[0], KDTree(first).query(second)[0]
