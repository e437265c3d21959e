"""Which way up a volume is shown, in which plane, and on what scale, whatever file it is from.

A volume is stored as planes × rows × columns. Its `steps` say where these axes point: each is
one voxel's move in millimetres, towards the patient's left, back and head, as in DICOM.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from automed.imaging.readers.frames import FrameStore, Shades, Views
from automed.imaging.readers.views import Decoded, Extent, Layout, Request, ValueRange, shade

LEFT, BACK, HEAD = range(3)
AS_STORED = np.eye(3)[::-1]
"""The steps of a volume whose planes are to be shown as they are."""

_THICKER, _FEWER = 1.5, 4
# A plane counts as upright well short of 45°, where oblique mammograms are taken.
_UPRIGHT = np.sin(np.radians(25))

# Fat and air lie below this, and MRI hardly ever does.
_FAT = -50
_LEAST_SHARE_OF_FAT_AND_AIR = 0.005
_AIR, _NEARLY_AIR, _DENSEST = -1024, -900, 3071
_VOXELS_TURNED_AT_ONCE = 2**25


@dataclass(frozen=True)
class Voxels:
    """A file's values as they are stored."""

    planes: Iterable[NDArray[Any]]
    """Each is rows × columns, with any colours last. They may be gone through only once."""
    shape: tuple[int, ...]
    steps: NDArray[Any] | None
    """None if the file has no orientation."""
    centre: NDArray[Any] | None = None
    """Where a volume's middle lies in the patient, in millimetres, if the file says."""


@dataclass(frozen=True)
class Hanging:
    """How stored voxels are shown. Each field runs through the slices, down, and to the right."""

    axes: tuple[int, ...]
    """The stored axes."""
    signs: tuple[int, ...]
    """−1 where an axis is stored the other way round, else 1."""
    spacing: tuple[float, ...] = (1, 1, 1)
    """In millimetres."""

    def turn(self, voxels: NDArray[Any]) -> NDArray[Any]:
        """Stored voxels as slices × height × width, with any colours last. Nothing is copied."""
        turned = np.moveaxis(voxels, self.axes, range(3))
        return turned[tuple(slice(None, None, sign) for sign in self.signs)]

    def show(self, view: Shades) -> Shades:
        """A slice, with its two axes in their stored order, the right way up and in proportion."""
        return self.in_proportion(self.turn(np.expand_dims(view, self.axes[0]))[0])

    def decoded(self, views: Views, kind: str, voxels: Voxels) -> Decoded:
        """Views that are hung in this way, of these stored voxels, whose planes are not read."""
        frames, steps = voxels.shape[self.axes[0]], voxels.steps
        layout = Layout(voxels.shape, self.axes, self.signs, self.spacing[1:], steps, voxels.centre)
        apart = None if steps is None or frames == 1 else np.linalg.norm(steps[self.axes[0]]).item()
        return Decoded(views, kind, frames=frames, spacing=apart, layout=layout)

    def true_size(self, height: int, width: int) -> tuple[int, int]:
        """A slice's height and width once its pixels are square."""
        _, tall, wide = self.spacing
        return round(height * max(1, tall / wide)), round(width * max(1, wide / tall))

    def in_proportion(self, view: Shades) -> Shades:
        """The slice with square pixels."""
        height, width = self.true_size(*view.shape[:2])
        if (height, width) == view.shape[:2]:
            return np.ascontiguousarray(view)
        if view.ndim == 3:
            return np.dstack([self.in_proportion(each) for each in np.moveaxis(view, 2, 0)])
        return np.array(Image.fromarray(view).resize((width, height), Image.Resampling.BILINEAR))


def centre_of(origin: NDArray[Any], shape: Sequence[int], steps: NDArray[Any]) -> NDArray[Any]:
    """The middle of a grid whose first voxel lies at `origin`."""
    return origin + np.subtract(shape, 1) @ steps / 2


def is_sound(steps: NDArray[Any]) -> bool:
    """Whether the steps span a volume. Files hold zeros or NaN where they were never set."""
    return bool(np.isfinite(steps).all() and np.linalg.matrix_rank(steps) == 3)


def hang_volume(shape: Sequence[int], steps: NDArray[Any], request: Request) -> Hanging:
    """How to show a volume whose file does not say in which plane it was acquired."""
    if request.version == 1:  # axial, along the nearest axes, and with the pixels as they are
        from nibabel.orientations import io_orientation

        nearest, signs = io_orientation(np.pad(steps[::-1].T, (0, 1)))[::-1].T
        steps = np.eye(3)[nearest.astype(int)] * signs[:, np.newaxis]
        if 1 not in shape:
            return hang(steps, int(nearest.argmax()))
    return hang(steps, slice_axis(shape, steps))


def slice_axis(shape: Sequence[int], steps: NDArray[Any]) -> int:
    """The stored axis along which slices were acquired or, if none stands out, the axial one."""
    spacing = np.linalg.norm(steps, axis=1)
    by_height = [int(axis) for axis in np.argsort(-np.abs(steps[:, HEAD]) / spacing, stable=True)]
    single = [axis for axis in by_height if shape[axis] == 1]
    thick = [a for a in by_height if spacing[a] >= _THICKER * np.delete(spacing, a).max()]
    few = [a for a in by_height if _FEWER * shape[a] <= np.delete(shape, a).min()]
    return (single or thick or few or by_height)[0]


def hang(steps: NDArray[Any], through: int) -> Hanging:
    """Slices along the axis `through` as radiologists hang them.

    The patient's left or back is to the right, and the back or feet are down. Slices run from
    foot to head, from right to left, or from front to back.
    """
    spacing = np.linalg.norm(steps, axis=1)
    ways = steps / spacing[:, np.newaxis]
    plane = [axis for axis in range(3) if axis != through]
    vertical = HEAD if np.abs(ways[plane, HEAD]).max() >= _UPRIGHT else BACK
    down, across = sorted(plane, key=lambda axis: -abs(ways[axis, vertical]))
    sideways = abs(ways[across, BACK]) > abs(ways[across, LEFT])
    signs = (
        leading_sign(ways[through, [LEFT] if sideways else [BACK, HEAD]]),
        leading_sign(ways[down, [BACK, HEAD]] * (1, -1)),
        leading_sign(ways[across, [LEFT, BACK]]),
    )
    axes = (through, down, across)
    return Hanging(axes, signs, tuple(float(spacing[axis]) for axis in axes))


def leading_sign(components: NDArray[Any]) -> int:
    """The sign of the largest component."""
    return -1 if components[np.abs(components).argmax()] < 0 else 1


def choose_slices(shape: Sequence[int], hanging: Hanging, request: Request) -> list[int]:
    """The stored places of the slices to show, in their order. It refuses what is too large."""
    count, height, width = (shape[axis] for axis in hanging.axes)
    chosen = request.choose(count, *hanging.true_size(height, width))
    return chosen if hanging.signs[0] > 0 else [count - 1 - index for index in chosen]


def show_volume(
    voxels: Voxels, kind: str, *, hanging: Hanging, request: Request, ct: bool = False
) -> Decoded:
    """The slices that are asked for, on one scale. The values tell CT, unless `ct` does.

    No plane is asked for until the limits are checked.
    """
    chosen, through = choose_slices(voxels.shape, hanging, request), hanging.axes[0]
    extent, kept, wanted, fat_and_air = Extent(), FrameStore(), set(chosen), 0
    for index, plane in enumerate(voxels.planes):
        extent.add(plane)
        fat_and_air += int(np.count_nonzero(plane < _FAT))
        if through:
            kept[index] = plane.take(chosen, through - 1)
        elif index in wanted:
            kept[index] = plane
    scale = extent.full()
    hounsfield = bool(fat_and_air >= _LEAST_SHARE_OF_FAT_AND_AIR * np.prod(voxels.shape))
    if hounsfield and (request.version > 1 or scale[0] < _AIR):
        scale = without_padding_and_metal(scale)
    window = request.window if hounsfield or ct else None
    if through:
        kept = _cut_across(kept, shape=voxels.shape, through=through, chosen=chosen)
    views = Views(lambda index: shade(kept[index], *(window or scale)), chosen).then(hanging.show)
    decoded = hanging.decoded(views, kind, voxels)
    return replace(decoded, windowed=window is not None, hounsfield=hounsfield or ct)


def _cut_across(
    planes: FrameStore, *, shape: Sequence[int], through: int, chosen: list[int]
) -> FrameStore:
    """The chosen slices, from planes that hold one row or column of each."""
    slices = FrameStore()
    at_once = max(_VOXELS_TURNED_AT_ONCE // (shape[0] * shape[3 - through]), 1)
    for start in range(0, len(chosen), at_once):
        some = slice(start, start + at_once)
        block = np.empty((len(chosen[some]), shape[0], shape[3 - through]), planes[0].dtype)
        for index in range(shape[0]):
            block[:, index] = np.moveaxis(planes[index], through - 1, 0)[some]
        for index, values in zip(chosen[some], block, strict=True):
            slices[index] = values
    return slices


def without_padding_and_metal(scale: ValueRange) -> ValueRange:
    """The part of a CT's range that lies between air and the densest bone."""
    black, white = scale
    if black <= _NEARLY_AIR and white > _AIR:
        return max(black, _AIR), min(white, _DENSEST)
    return scale
