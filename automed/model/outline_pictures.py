"""The slice that shows the most of an outline."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from automed.arrays import Array
from automed.imaging.preprocessing import prepare
from automed.imaging.reading import read_sample
from automed.model.segmenter import Outline, Segmenter

SIDE = 384


class KeySlice(NamedTuple):
    """One slice in its own proportions, with `SIDE` as the longer side."""

    where: str
    """Which slice it is, if the image has several."""
    picture: Array
    outline: Array
    truth: Array | None


def key_slice(model: Segmenter, outline: Outline, truth: Array | None = None) -> KeySlice:
    """The one with the most of the truth and the outline together."""
    marked = outline.labels if truth is None else outline.labels | truth
    sizes = np.count_nonzero(marked, axis=(1, 2))
    place = int(sizes.argmax()) if sizes.any() else len(sizes) // 2
    view = read_sample(outline.geometry.opened.sample, model.preprocess).views[place]
    height, width = (max(round(SIDE * n / max(view.shape[:2])), 1) for n in view.shape[:2])

    def shown(labels: Array) -> Array:
        plane = Image.fromarray(np.ascontiguousarray(labels[place]))
        return np.asarray(plane.resize((width, height), Image.Resampling.NEAREST))

    return KeySlice(
        f"slice {place + 1} of {len(sizes)}" * (len(sizes) > 1),
        prepare([view], (height, width), model.preprocess)[0] * np.ones(3, np.uint8),
        shown(outline.labels),
        None if truth is None else shown(truth),
    )
