"""Resizing a slice, and laying a mask on its image: in millimetres where both give an affine."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from PIL import Image

from automed.arrays import Array
from automed.errors import Refusal
from automed.plugin.volume import Volume

Box = tuple[slice, ...]
_NEGLIGIBLE = 0.01
"""In voxels."""
_UNEVEN = 0.1
_MOST_TRACED = 100_000


@dataclass(frozen=True)
class MaskRegion:
    """The labels in a box of a mask."""

    mask: Volume
    box: Box
    labels: Array


@dataclass(frozen=True)
class Resampled:
    """The labels in a box of an image."""

    box: Box
    labels: Array
    inside: float
    outside: float
    """How many cubic millimetres of the mask lie in the image, and beyond it."""

    @property
    def highest(self) -> int:
        return int(self.labels.max(initial=0))


def resize(
    image: Array,
    shape: Sequence[int],
    method: Image.Resampling = Image.Resampling.BILINEAR,
    *,
    reducing_gap: float | None = None,
) -> Array:
    """A slice at another height and width. Pillow takes floats only a colour at a time."""
    planes = map(Image.fromarray, np.moveaxis(np.atleast_3d(image), 2, 0))
    made = [each.resize((shape[1], shape[0]), method, reducing_gap=reducing_gap) for each in planes]
    return np.dstack([np.asarray(each) for each in made]).reshape(*shape, *image.shape[2:])


def resampled(region: MaskRegion, image: Volume) -> Resampled:
    """Each of the image's voxels takes the label at its centre."""
    mask, labels = region.mask, region.labels
    to_mask, depths, own_depths = _mapping(mask, image)
    to_image, start = np.linalg.inv(to_mask), np.array([each.start for each in region.box])

    def in_image(points: Array) -> Array:
        """From indices of the mask, which may be fractions, to the nearest of the image's."""
        points = np.column_stack([_depths_at(points[:, 0], own_depths), points[:, 1:]])
        points = points @ to_image[:3, :3].T + to_image[:3, 3]
        return np.column_stack([_nearest(points[:, 0], depths), _nearest(points[:, 1:], None)])

    edges = [(each.start - 0.5, each.stop - 0.5) for each in region.box]
    corners = in_image(np.array(list(product(*edges))))
    low, high = (np.clip(each, 0, image.shape) for each in (corners.min(0) - 1, corners.max(0) + 2))
    rows, columns = np.ogrid[low[1] : high[1], low[2] : high[2]]
    placed, padded = np.zeros(high - low, labels.dtype), np.pad(labels, 1)
    for index, depth in enumerate(_depths_at(np.arange(low[0], high[0]), depths)):
        places = []
        for axis, (by_depth, by_row, by_column, offset) in enumerate(to_mask[:3]):
            # An axis that adds nothing is left out, so that aligned grids need no whole array.
            terms = (by * at for by, at in ((by_row, rows), (by_column, columns)))
            at = sum((t for t in terms if np.abs(t).max(initial=0) > _NEGLIGIBLE), by_depth * depth)
            nearest = _nearest(at + offset, None if axis else own_depths) - start[axis]
            places.append(np.clip(nearest + 1, 0, labels.shape[axis] + 1))
        placed[index] = padded[tuple(places)]

    marked = np.flatnonzero(labels)
    traced = marked[:: 1 + len(marked) // _MOST_TRACED]
    ends = in_image(np.column_stack(np.unravel_index(traced, labels.shape)) + start)
    is_inside = ((ends >= 0) & (ends < image.shape)).all(axis=1)
    if not placed.any() and 1 not in image.shape:  # it lies between the centres of coarse voxels
        placed[tuple((ends[is_inside] - low).T)] = labels.ravel()[traced[is_inside]]
    size = len(marked) * (1 if mask.affine is None else abs(np.linalg.det(mask.affine)))
    share = float(is_inside.mean())
    return Resampled(tuple(map(slice, low, high)), placed, size * share, size * (1 - share))


def evened(volume: Volume) -> Array | slice:
    """The slice that is nearest to each whole step along a volume's first axis."""
    if (depths := _uneven_depths(volume)) is None:
        return slice(None)
    return _nearest(np.arange(depths[-1] + 0.5), depths).clip(0, len(depths) - 1)


def _mapping(mask: Volume, image: Volume) -> tuple[Array, Array | None, Array | None]:
    """From the image's indices to the mask's, and the uneven depths of the image and the mask."""
    if image.affine is None or mask.affine is None or not (image.is_placed and mask.is_placed):
        return _index_for_index(mask, image), None, None
    to_mask = np.linalg.inv(mask.affine) @ image.affine
    # nibabel and ITK give a bare array the identity, which then says nothing of where it lies.
    is_bare = np.array_equal(np.abs(mask.affine), np.eye(4)[[2, 1, 0, 3]])
    if is_bare and mask.shape == image.shape and not _coincide(mask.shape, to_mask):
        return np.eye(4), None, None
    depths, own_depths = _uneven_depths(image), _uneven_depths(mask)
    through = int(np.abs(to_mask[:3, 0]).argmax())
    if depths is not None and own_depths is None and mask.shape[through] == len(depths):
        ends = to_mask[through, 0] * depths[[0, -1]] + to_mask[through, 3]
        if np.abs(ends[:, None] - (0, len(depths) - 1)).min() < 1:
            # It was drawn on a conversion that took the slices for evenly spaced.
            is_reversed = ends[0] > ends[1]
            to_mask[through, [0, 3]] = (-1, len(depths) - 1) if is_reversed else (1, 0)
            return to_mask, None, None
    return to_mask, depths, own_depths


def _index_for_index(mask: Volume, image: Volume) -> Array:
    """Two arrays match as users load them, if their shapes allow. Any others match as stored."""
    if mask.array_axes and image.array_axes:
        to_mask = np.eye(4)[:, (*mask.array_axes, 3)] @ np.eye(4)[[*image.array_axes, 3]]
        if np.array_equal(to_mask[:3, :3] @ image.shape, mask.shape):
            return to_mask
    if mask.shape != image.shape:
        raise Refusal(
            f"is {_size(mask.shape)}, where the image is {_size(image.shape)}. "
            "Export the mask at the size of its image."
        )
    return np.eye(4)


def _coincide(shape: tuple[int, ...], to_mask: Array) -> bool:
    """Whether two grids of one shape fill the same space, in whatever order."""
    last = np.subtract(shape, 1)
    ends = np.array([[0, 0, 0, 1], [*last, 1]]) @ to_mask[:3].T
    return bool(np.allclose(np.sort(ends, axis=0), np.outer((0, 1), last), rtol=0, atol=0.5))


def _uneven_depths(volume: Volume) -> Array | None:
    depths = volume.depths
    is_even = depths is None or np.abs(depths - np.arange(len(depths))).max() <= _UNEVEN
    return None if is_even else depths


def _depths_at(indices: Array, depths: Array | None) -> Array:
    if depths is None:
        return indices
    beyond = indices - np.clip(indices, 0, len(depths) - 1)
    return np.interp(indices, np.arange(len(depths)), depths) + beyond


def _nearest(at: Array, depths: Array | None) -> Array:
    """The index of the nearest voxel, which may lie outside the grid."""
    if depths is not None:
        at = np.interp(at, depths, np.arange(len(depths))) + at - np.clip(at, 0, depths[-1])
    return np.floor(at + (0.5 + _NEGLIGIBLE)).astype(np.int64)


def _size(shape: tuple[int, ...]) -> str:
    return " × ".join(map(str, shape[:0:-1] if shape[0] == 1 else shape[::-1]))
