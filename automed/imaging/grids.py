"""An image and its mask on the grid of a network that outlines, with their axes as shown."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from automed.arrays import Array
from automed.imaging.files import Opened
from automed.imaging.masks import mask_on
from automed.imaging.orientation import Orientation, orientations
from automed.imaging.preprocessing import prepare
from automed.imaging.rendering import render
from automed.imaging.resampling import resize
from automed.recipe.data import Preprocess

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Geometry:
    """Where a sample's voxels lie. It holds none of their values."""

    opened: Opened
    orientation: Orientation

    @classmethod
    def of(cls, opened: Opened, options: Preprocess) -> "Geometry":
        """A sample's geometry, in the plane that the options show."""
        volume = opened.volumes[0]
        hollow = replace(volume, values=np.broadcast_to(np.uint8(0), volume.values.shape))
        return cls(replace(opened, volumes=[hollow]), orientations(volume, options)[0])

    @property
    def shape(self) -> Shape:
        """The numbers of slices, rows and columns."""
        return tuple(self.opened.volumes[0].shape[axis] for axis in self.orientation.axes)

    @property
    def is_flat(self) -> bool:
        return self.shape[0] == 1

    @property
    def spacing(self) -> tuple[float, ...]:
        """The spacing along the axes of a `squeezed` mask: in millimetres, or else 1."""
        return self.orientation.spacing[self.is_flat :]

    @property
    def unit(self) -> str:
        """The unit of its sizes. A file that is not placed, and has pixels of 1, has no spacing."""
        volume = self.opened.volumes[0]
        has_spacing = volume.is_placed or self.orientation.spacing[1:] != (1, 1)
        in_mm = volume.affine is not None and has_spacing
        return (("voxels", "pixels"), ("mm³", "mm²"))[in_mm][self.is_flat]

    def squeezed(self, labels: Array) -> Array:
        """A picture's mask without its axis of slices."""
        return labels[0] if self.is_flat else labels

    def mask(self, options: Preprocess, structures: Sequence[str]) -> Array:
        """The sample's own, with each of the `structures` as its place from 1, or else as it is."""
        options = options.model_copy(update={"structures": tuple(structures)})
        return self.orientation.turn(mask_on(self.opened, options, as_one=False))

    def stored(self, labels: Array) -> Array:
        """A mask of its `shape`, along the axes of the file."""
        stored = np.empty(self.opened.volumes[0].shape, labels.dtype)
        self.orientation.turn(stored)[...] = labels
        return stored


def image_on(opened: Opened, options: Preprocess, *, shape: Shape, channels: int) -> Array:
    """Channels × `shape` of bytes. Grey and colour stand in for each other."""
    sequences = len(opened.volumes)
    options = options.model_copy(update={"grey": options.grey or channels == 1})
    slices = prepare(render(opened, options).slices, shape[1:], options)
    stack = np.moveaxis(np.concatenate(np.split(slices, sequences), axis=3), 3, 0)
    stack = np.stack([_along_slices(each, shape[0]) for each in stack])
    return stack if len(stack) == channels else stack.repeat(channels, axis=0)


def shares_on(labels: Array, structures: int, shape: Shape) -> Array:
    """Structures × `shape` of bytes: how much of each voxel each one fills."""
    shares = np.zeros((structures, len(labels), *shape[1:]), np.uint8)
    for place, plane in enumerate(labels):
        for number in np.flatnonzero(np.bincount(plane.ravel())[1:]) if plane.any() else ():
            shares[number, place] = resize((plane == number + 1) * np.uint8(255), shape[1:])
    return np.stack([_along_slices(each, shape[0]) for each in shares])


def _along_slices(stack: Array, count: int) -> Array:
    rows = np.ascontiguousarray(stack).reshape(len(stack), -1)
    return resize(rows, (count, rows.shape[1])).reshape(count, *stack.shape[1:])
