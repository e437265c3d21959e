"""In which plane a volume is cut, and which way up its slices are shown."""

from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from automed.arrays import Array
from automed.imaging.resampling import resize
from automed.plugin.volume import Volume
from automed.recipe.data import Preprocess

LEFT, BACK, HEAD = range(3)
_PLANES = ("sagittal", "coronal", "axial")
_THICKER, _FEWER = 1.5, 4
# A plane counts as upright well short of 45°, where oblique mammograms are taken.
_UPRIGHT = np.sin(np.radians(25))


@dataclass(frozen=True)
class Orientation:
    """How stored voxels are shown. Each field runs through the slices, down, and to the right."""

    axes: tuple[int, ...] = (0, 1, 2)
    """The stored axes."""
    signs: tuple[int, ...] = (1, 1, 1)
    """−1 where an axis is stored the other way round, else 1."""
    spacing: tuple[float, ...] = (1, 1, 1)
    """The spacing in millimetres."""
    resamples: bool = True
    """Whether oblong pixels are made square."""
    plane: str = "axial"
    """The nearest to that of the slices."""

    def turn(self, values: Array) -> Array:
        """Stored values as slices × height × width, with any colours last. Nothing is copied."""
        turned = np.moveaxis(values, self.axes, range(3))
        return turned[tuple(slice(None, None, sign) for sign in self.signs)]

    def shown_size(self, height: int, width: int) -> tuple[int, int]:
        """The height and width at which a turned slice is shown."""
        _, tall, wide = self.spacing if self.resamples else (1, 1, 1)
        return round(height * max(1, tall / wide)), round(width * max(1, wide / tall))

    def in_proportion(self, image: Array) -> Array:
        """A turned slice at that size. Labels are never blended."""
        if (shape := self.shown_size(*image.shape[:2])) == image.shape[:2]:
            return np.ascontiguousarray(image)
        method = Image.Resampling.BILINEAR if image.dtype.kind == "f" else Image.Resampling.NEAREST
        return resize(image, shape, method)


def orientations(volume: Volume, options: Preprocess) -> list[Orientation]:
    """The volume's orientation in each plane that it is shown in, the acquired one first."""
    steps = np.eye(3)[::-1] if volume.affine is None else volume.affine[:3, :3].T * (-1, -1, 1)
    if volume.freedom == "none":
        return [Orientation(spacing=tuple(np.linalg.norm(steps, axis=1)), resamples=False)]
    if options.orientation == "nearest_axes":
        return [_by_nearest_axes(volume, steps)]
    if volume.freedom == "turn":
        own = _radiological(steps, 0)  # frames with no known places keep their order
        return [replace(own, signs=(1, *own.signs[1:])) if volume.depths is None else own]
    first = 0 if volume.affine is None else _slice_axis(volume.shape, steps)
    planes = [_radiological(steps, first)]
    if options.planes != "one" and 1 not in volume.shape:
        others = (_radiological(steps, axis) for axis in range(3) if axis != first)
        planes += sorted(others, key=lambda each: each.plane)
    named = [each for each in planes if each.plane == options.planes]
    return planes if options.planes == "three" else (named or planes)[:1]


def _slice_axis(shape: tuple[int, ...], steps: Array) -> int:
    """The stored axis along which slices were acquired or, if none stands out, the axial one."""
    spacing = np.linalg.norm(steps, axis=1)
    by_height = [int(axis) for axis in np.argsort(-np.abs(steps[:, HEAD]) / spacing, stable=True)]
    single = [axis for axis in by_height if shape[axis] == 1]
    thick = [a for a in by_height if spacing[a] >= _THICKER * np.delete(spacing, a).max()]
    few = [a for a in by_height if _FEWER * shape[a] <= np.delete(shape, a).min()]
    return (single or thick or few or by_height)[0]


def _radiological(steps: Array, through: int) -> Orientation:
    """Slices along the axis `through` as radiologists hang them.

    `steps` are each axis's move towards the patient's left, back and head. The patient's left or
    back is to the right, and the back or feet are down. Slices run from foot to head, from right
    to left, or from front to back.
    """
    spacing = np.linalg.norm(steps, axis=1)
    directions = steps / spacing[:, np.newaxis]
    plane = [axis for axis in range(3) if axis != through]
    vertical = HEAD if np.abs(directions[plane, HEAD]).max() >= _UPRIGHT else BACK
    down, across = sorted(plane, key=lambda axis: -abs(directions[axis, vertical]))
    sideways = abs(directions[across, BACK]) > abs(directions[across, LEFT])
    signs = (
        _leading_sign(directions[through, [LEFT] if sideways else [BACK, HEAD]]),
        _leading_sign(directions[down, [BACK, HEAD]] * (1, -1)),
        _leading_sign(directions[across, [LEFT, BACK]]),
    )
    axes = (through, down, across)
    name = _PLANES[np.abs(directions[through]).argmax()]
    return Orientation(axes, signs, tuple(float(spacing[axis]) for axis in axes), plane=name)


def _by_nearest_axes(volume: Volume, steps: Array) -> Orientation:
    """Axial slices, or its own frames, along the nearest axes and with the pixels as they are."""
    if volume.freedom == "turn":
        moves = steps * (1, 1, -1)
        axes = (0, 2, 1) if np.abs(moves[2]).argmax() > np.abs(moves[1]).argmax() else (0, 1, 2)
        through = 1 if volume.depths is None else _leading_sign(steps[0])
        return Orientation(axes, (through, *(_leading_sign(moves[axis]) for axis in axes[1:])))
    from nibabel.orientations import io_orientation

    nearest, signs = io_orientation(np.pad(steps[::-1].T, (0, 1)))[::-1].T
    steps = np.eye(3)[nearest.astype(int)] * signs[:, np.newaxis]
    through = _slice_axis(volume.shape, steps) if 1 in volume.shape else int(nearest.argmax())
    return _radiological(steps, through)


def _leading_sign(components: Array) -> int:
    return -1 if components[np.abs(components).argmax()] < 0 else 1
