"""Cropping an image or a volume to the region that its masks mark."""

import math
from dataclasses import dataclass

import numpy as np

from automed.arrays import Array
from automed.errors import Refusal
from automed.imaging.files import Opened
from automed.imaging.masks import mask_on
from automed.imaging.orientation import Orientation
from automed.imaging.resampling import resize
from automed.plugin.volume import check_size
from automed.recipe.data import Preprocess

_WHOLE = 'or set preprocess.crop = "none" and train on whole images'


def marked_region(opened: Opened, options: Preprocess) -> list[Array]:
    """For each stored axis, whether each place along it holds a mark."""
    if not opened.sample.masks:
        raise Refusal(
            'has no mask, which preprocess.crop = "mask" needs. Put one beside it with "_mask" '
            f"after its name, name it in the table's data.mask_column, {_WHOLE}."
        )
    mask = mask_on(opened, options, as_one=True)
    slices = mask.max(axis=(1, 2)) > 0
    if not slices.any():
        names = ", ".join(file.name for file in opened.sample.masks)
        raise Refusal(
            f"has an empty mask: nothing is marked in {names}. Mark the region, leave the image "
            f"out with data.exclude, {_WHOLE}."
        )
    shadow = mask[slices].max(axis=0) > 0
    return [slices, shadow.max(axis=1), shadow.max(axis=0)]


@dataclass(frozen=True)
class Crop:
    """A square around a region, in the slices that it touches and their margin."""

    slices: slice
    centre: Array
    size: Array
    """The crop's size. It and `centre` are shares of a slice, whose pixels may be resampled."""

    @classmethod
    def around(cls, region: list[Array], orientation: Orientation, *, margin: float) -> "Crop":
        """The crop of a `marked_region`, as it is shown."""
        axes, signs, pixel = orientation.axes, orientation.signs, orientation.spacing[1:]
        along = [region[axis][::sign] for axis, sign in zip(axes, signs, strict=True)]
        (first, last), *in_plane = (np.flatnonzero(each)[[0, -1]] + (0, 1) for each in along)
        beyond, lengths = round(margin * (last - first)), np.array(list(map(len, along[1:])))
        side = (1 + 2 * margin) * (np.ptp(in_plane, axis=1) * pixel).max()
        check_size(1, *[math.ceil(side / min(pixel))] * 2)
        slices = slice(max(first - beyond, 0), last + beyond)
        return cls(slices, np.mean(in_plane, axis=1) / lengths, side / (lengths * pixel))

    def square(self, image: Array) -> Array:
        """The crop's part of a slice. Beyond the edge is black."""
        height, width = np.maximum(np.rint(self.size * image.shape[:2]), 1).astype(int).tolist()
        corner = self.centre * image.shape[:2] - (height / 2, width / 2)
        top, left = np.floor(corner + 0.5).astype(int).tolist()
        inside = image[max(top, 0) : top + height, max(left, 0) : left + width]
        part = np.zeros((height, width, *image.shape[2:]), np.float32)
        part[max(-top, 0) :, max(-left, 0) :][: len(inside), : inside.shape[1]] = inside
        return part if height == width else resize(part, [max(height, width)] * 2)
