"""The type of a numpy array in annotations, the grouping of items, and masks' morphology."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Key = TypeVar("Key")
Item = TypeVar("Item")


def grouped(pairs: Iterable[tuple[Key, Item]]) -> dict[Key, list[Item]]:
    """The items of each key, in the order that they come in."""
    groups = defaultdict(list)
    for key, item in pairs:
        groups[key].append(item)
    return dict(groups)


def factorized(values: Iterable[Hashable]) -> Array:
    """A number for each value, from 0 in order of first appearance."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(value, len(numbers)) for value in values], int)


def bounding_box(mask: Array) -> tuple[slice, ...]:
    """The smallest box around a mask's marks, or one pixel if it has none."""
    axes = range(mask.ndim)
    along = (np.flatnonzero(mask.any(tuple(set(axes) - {axis}))) for axis in axes)
    return tuple(slice(at[0], at[-1] + 1) if len(at) else slice(1) for at in along)


def components(mask: Array) -> tuple[Array, Array]:
    """Each pixel's lesion, numbered from 1, and their sizes. Touching corners join them."""
    from scipy import ndimage

    numbers, count = ndimage.label(mask, np.ones((3,) * mask.ndim))
    return numbers, np.bincount(numbers[mask], minlength=count + 1)[1:]


def surface(mask: Array) -> Array:
    """The marked pixels that have a side on an unmarked one, or on the edge."""
    from scipy import ndimage

    return np.asarray(mask & ~ndimage.binary_erosion(mask))
