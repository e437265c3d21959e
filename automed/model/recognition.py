"""Recognising the images that a saved model was trained on."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from automed.arrays import Array
from automed.imaging.preprocessing import as_bytes, grey, resized
from automed.imaging.reading import read_sample
from automed.imaging.thumbnails import SIDE, SLICES, Thumbnails
from automed.ingest.manifest import Sample
from automed.model.saving import SavedModel


def trained_on(saved: SavedModel, samples: Sequence[Sample], thumbnails: Thumbnails) -> Array:
    """Whether each image is one that the model was trained on, or a copy of one.

    A model that scales images by their extremes may know them only as that shows them. One of
    format 1 knows a volume by one slice, as the recipe before any search showed it. So every slice
    is tried, with the model's window and with none.
    """
    recognised, own = saved.fingerprints.recognise(thumbnails), saved.model.preprocess
    if own.scale != "extremes":
        return recognised
    readings = [own.plain.model_copy(update={"scale": "extremes", "slices": SLICES})]
    if saved.description["format"] == 1:
        readings = [
            own.model_copy(update={"slices": "all", "window": w}) for w in (own.window, None)
        ]
    for row in np.flatnonzero(~recognised).tolist():
        one = thumbnails[np.array([row])]
        is_unchanged = one.levels[0] == [("", 0, 255)] and one.shapes[0, 3] == 1
        for options in () if is_unchanged else readings:
            images = read_sample(samples[row], options).slices
            slices = np.array([as_bytes(grey(resized(image, SIDE))) for image in images])
            every = replace(one[np.zeros(len(slices), int)], grey=slices)
            recognised[row] |= saved.fingerprints.recognise(every).any()
    return recognised
