"""The slice that shows the most of an outline."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from automed.arrays import Array
from automed.imaging.preprocessing import prepare
from automed.imaging.rendering import render
from automed.model.segmenter import Outline, Segmenter
from automed.recipe.data import Preprocess

SIDE = 384


class KeySlice(NamedTuple):
    """One slice in its own proportions, with `SIDE` as the longer side."""

    place: int
    """The slice's place in its image, from 0."""
    where: str
    """The slice's place in words, if the image has several slices."""
    picture: Array
    outline: Array
    truth: Array | None


def key_slice(model: Segmenter, outline: Outline, truth: Array | None = None) -> KeySlice:
    """The slice with the most of the truth and the outline together."""
    marked = outline.labels if truth is None else outline.labels | truth
    place, count = most_marked(marked), len(marked)
    slices = render(outline.geometry.opened, model.preprocess).slices
    picture = displayed(slices[place], model.preprocess)
    return KeySlice(
        place,
        f"slice {place + 1} of {count}" * (count > 1),
        picture,
        laid_on(picture, outline.labels[place]),
        None if truth is None else laid_on(picture, truth[place]),
    )


def most_marked(labels: Sequence[Array] | Array) -> int:
    """The place of the slice with the largest mask, or else of the middle one."""
    sizes = np.array([np.count_nonzero(each) for each in labels])
    return int(sizes.argmax()) if sizes.any() else len(sizes) // 2


def displayed(image: Array, options: Preprocess, side: int = SIDE) -> Array:
    """A slice as H × W × 3 bytes, in its own proportions, with this as the longer side."""
    height, width = (max(round(side * n / max(image.shape[:2])), 1) for n in image.shape[:2])
    return np.asarray(prepare([image], (height, width), options)[0] * np.ones(3, np.uint8))


def laid_on(picture: Array, labels: Array) -> Array:
    """A slice's labels, at the size of its picture."""
    plane = Image.fromarray(np.ascontiguousarray(labels))
    return np.asarray(plane.resize(picture.shape[1::-1], Image.Resampling.NEAREST))
