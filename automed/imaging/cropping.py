"""Cropping an image or a volume to the region that its masks mark."""

import math
from dataclasses import dataclass

import numpy as np
from PIL import Image

from automed.arrays import Array
from automed.errors import Refusal
from automed.imaging.orientation import Orientation
from automed.imaging.stored import StoredImage
from automed.plugin.volume import check_size

_WHOLE = 'or set preprocess.crop = "none" and train on whole images'


def marked_region(mask: Array, sample: StoredImage) -> list[Array]:
    """For each stored axis, whether each place along it holds a mark."""
    if not sample.masks:
        raise Refusal(
            'has no mask, which preprocess.crop = "mask" needs. Put one beside it with "_mask" '
            f"after its name, name it in the table's data.mask_column, {_WHOLE}."
        )
    slices = mask.max(axis=(1, 2)) > 0
    if not slices.any():
        names = ", ".join(file.name for file in sample.masks)
        raise Refusal(
            f"has an empty mask: nothing is marked in {names}. Mark the region, leave the image "
            f"out with data.exclude, {_WHOLE}."
        )
    shadow = mask[slices].max(axis=0) > 0
    return [slices, shadow.max(axis=1), shadow.max(axis=0)]


@dataclass(frozen=True)
class Crop:
    """A square around a region, in the slices that it touches and their margin."""

    slices: range
    centre: Array
    size: Array
    """The crop's size. It and `centre` are shares of a slice, whose pixels may be resampled."""

    @classmethod
    def around(cls, region: list[Array], orientation: Orientation, *, margin: float) -> "Crop":
        """The crop of a `marked_region`, as it is shown."""
        along = [
            region[axis][::sign]
            for axis, sign in zip(orientation.axes, orientation.signs, strict=True)
        ]
        (first, last), *in_plane = (np.flatnonzero(each)[[0, -1]] + (0, 1) for each in along)
        beyond, lengths = round(margin * (last - first)), np.array(list(map(len, along[1:])))
        side = (1 + 2 * margin) * (np.ptp(in_plane, axis=1) * orientation.spacing[1:]).max()
        check_size(1, *[math.ceil(side / min(orientation.spacing[1:]))] * 2)
        slices = range(max(first - beyond, 0), min(last + beyond, len(along[0])))
        return cls(
            slices, np.mean(in_plane, axis=1) / lengths, side / (lengths * orientation.spacing[1:])
        )

    def square(self, image: Array) -> Array:
        """The crop's part of a slice. Beyond the edge is black."""
        if image.ndim == 3:
            return np.dstack([self.square(each) for each in np.moveaxis(image, 2, 0)])
        height, width = np.maximum(np.rint(self.size * image.shape), 1).astype(int).tolist()
        corner = self.centre * image.shape - (height / 2, width / 2)
        top, left = np.floor(corner + 0.5).astype(int).tolist()
        inside = image[max(top, 0) : top + height, max(left, 0) : left + width]
        part = np.zeros((height, width), np.float32)
        part[max(-top, 0) :, max(-left, 0) :][: len(inside), : inside.shape[1]] = inside
        if height == width:
            return part
        side = max(height, width)
        return np.array(Image.fromarray(part).resize((side, side), Image.Resampling.BILINEAR))
