"""Cropping an image or a volume to the region that its masks mark."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from automed.imaging.failures import failures_named
from automed.imaging.masks import Marks, read_mask
from automed.imaging.readers.frames import Shades, Views
from automed.imaging.readers.npy import npy_voxels
from automed.imaging.readers.views import Decoded, Layout, Refusal, Request
from automed.imaging.stored import StoredImage

_WHOLE = 'or set preprocess.crop = "none" and train on whole images'
_UNEVEN_SLICES = 0.1
_SAME_WAY = np.cos(np.radians(30))


def check_has_masks(sample: StoredImage) -> None:
    """Refuse a sample that no mask was found for."""
    if not sample.masks:
        raise Refusal(
            'has no mask, which preprocess.crop = "mask" needs. Put one beside it with "_mask" '
            f"after its name, name it in the table's data.mask_column, {_WHOLE}."
        )


def crop_to_masks(
    decoded: Decoded, sample: StoredImage, *, margin: float, request: Request
) -> Decoded:
    """A square around all that the masks mark, in the slices that it touches and their margin.

    `decoded` has every slice, and `request` says how many of those in the crop are wanted.
    """
    layout = decoded.layout or Layout((len(decoded.views), *decoded.views[0].shape[:2]))
    slices, *in_plane = _marked_region(sample, layout, decoded.format)
    beyond = round(margin * len(slices))
    slices = range(max(slices.start - beyond, 0), min(slices.stop + beyond, decoded.frames))

    lengths = np.array([layout.shape[axis] for axis in layout.axes[1:]])
    ends = np.array([(each.start, each.stop) for each in in_plane])
    side = (1 + 2 * margin) * (np.ptp(ends, axis=1) * layout.pixel).max()
    # As shares of the slice, since a view's pixels may have been resampled.
    centre, size = ends.mean(axis=1) / lengths, side / (lengths * layout.pixel)

    pixels = math.ceil(side / min(layout.pixel))
    chosen = [slices[place] for place in request.choose(len(slices), pixels, pixels)]
    views = Views(lambda place: _square(decoded.views[place], centre, size), chosen)
    return replace(decoded, views=views, frames=len(slices), layout=None)


def _marked_region(sample: StoredImage, layout: Layout, kind: str) -> list[range]:
    """The slices, rows and columns, as they are shown, that hold all the marks."""
    along = [np.zeros(length, bool) for length in layout.shape]
    for file in sample.masks:
        with failures_named(f"{sample.path} has a mask, {file.name}, that"):
            marks = read_mask(file)
            if {kind, marks.format} == {"NumPy", "NIfTI"}:
                marks = _in_nibabels_order(marks, layout, sample.file if kind == "NumPy" else file)
            else:
                marks = _as_the_image_is_stored(marks, layout)
            if marks.shape != layout.shape:
                raise Refusal(
                    f"is {_size(marks.shape)}, where the image is {_size(layout.shape)}. "
                    "Export the mask at the size of its image."
                )
        along = [some | more for some, more in zip(along, marks.along, strict=True)]
    if not along[0].any():
        names = ", ".join(file.name for file in sample.masks)
        raise Refusal(
            f"has an empty mask: nothing is marked in {names}. Mark the region, leave the image "
            f"out with data.exclude, {_WHOLE}."
        )
    shown = zip(layout.axes, layout.signs, strict=True)
    marked = (np.flatnonzero(along[axis][::sign]) for axis, sign in shown)
    return [range(places[0], places[-1] + 1) for places in marked]


def _in_nibabels_order(marks: Marks, layout: Layout, array: Path) -> Marks:
    """Beside NIfTI, an array has its columns first and its planes last, if its shape allows."""
    planes_moved = np.load(array, mmap_mode="r").squeeze().shape != npy_voxels(array).shape
    turned = marks.transposed((0, 2, 1) if planes_moved else (2, 1, 0))
    return turned if turned.shape == layout.shape else marks


def _as_the_image_is_stored(marks: Marks, layout: Layout) -> Marks:
    """The marks along the image's stored axes: by both headers, or else index for index."""
    if layout.steps is None or marks.steps is None or _is_placeholder(marks, layout.steps):
        return marks
    cosines = _directions(layout.steps) @ _directions(marks.steps).T
    axes = np.abs(cosines).argmax(axis=1)
    nearest = cosines[range(3), axes]
    if len(set(axes)) < 3 or np.abs(nearest[1:]).min() < _SAME_WAY:
        raise Refusal("lies in another plane than the image. Export it on the image's own grid.")
    signs = np.where(nearest < 0, -1, 1)
    along = tuple(marks.along[axis][::sign] for axis, sign in zip(axes, signs, strict=True))
    if tuple(map(len, along)) == layout.shape:
        _check_same_place(layout, marks.centre, marks.steps[axes] * signs[:, None])
    return replace(marks, along=along)


def _check_same_place(layout: Layout, centre: NDArray[Any] | None, steps: NDArray[Any]) -> None:
    """Refuse a mask with these steps along the image's axes, if its voxels lie elsewhere."""
    if layout.centre is None or centre is None or layout.steps is None:
        return
    reach = np.subtract(layout.shape, 1)[:, None] / 2 * (steps - layout.steps)
    moves = np.abs(np.vstack([centre - layout.centre, reach]) @ np.linalg.inv(layout.steps))
    # An uneven series has its median step, and a mask that was drawn on it the mean.
    moves[1] *= moves[1, 0] > _UNEVEN_SLICES * layout.shape[0] / 2
    if (voxels := moves.sum(axis=0).max()) > 1:
        raise Refusal(
            f"lies up to {voxels:.0f} voxels from its image, by their origins and spacings. "
            "Resample it to the image's grid or, if it was drawn there, give it the image's header."
        )


def _is_placeholder(marks: Marks, image: NDArray[Any]) -> bool:
    """Whether a mask was saved with no geometry, or the identity, which its image does not have."""
    if marks.steps is None or (marks.format == "NIfTI" and marks.centre is None):
        return True
    identity = np.array_equal(np.abs(marks.steps), np.eye(3)[::-1])
    return identity and not np.allclose(np.linalg.norm(image, axis=1), 1, atol=0.01)


def _directions(steps: NDArray[Any]) -> NDArray[Any]:
    return steps / np.linalg.norm(steps, axis=1, keepdims=True)


def _size(shape: tuple[int, ...]) -> str:
    return " × ".join(map(str, shape[:0:-1] if shape[0] == 1 else shape[::-1]))


def _square(view: Shades, centre: NDArray[Any], size: NDArray[Any]) -> Shades:
    """The part of a view with this centre and size, as shares of it. Beyond its edge is black."""
    if view.ndim == 3:
        return np.dstack([_square(each, centre, size) for each in np.moveaxis(view, 2, 0)])
    height, width = np.maximum(np.rint(size * view.shape), 1).astype(int).tolist()
    top, left = np.floor(centre * view.shape - (height / 2, width / 2) + 0.5).astype(int).tolist()
    inside = view[max(top, 0) : top + height, max(left, 0) : left + width]
    part = np.zeros((height, width), np.float32)
    part[max(-top, 0) :, max(-left, 0) :][: len(inside), : inside.shape[1]] = inside
    if height == width:
        return part
    side = max(height, width)
    return np.array(Image.fromarray(part).resize((side, side), Image.Resampling.BILINEAR))
