"""Which images a saved model was trained on."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from automed.arrays import Array
from automed.imaging.preprocessing import as_bytes, grey, resized
from automed.imaging.readers import read_sample
from automed.imaging.thumbnails import SIDE, Thumbnails
from automed.ingest.manifest import Sample
from automed.model.saving import SavedModel


def trained_on(saved: SavedModel, samples: Sequence[Sample], thumbnails: Thumbnails) -> Array:
    """Whether each image is one that the model was trained on, or a copy of one.

    A model of format 1 knows a volume by one slice, as the recipe before any search showed it. So
    every slice is tried, with the model's window and with none.
    """
    recognised = saved.fingerprints.recognise(thumbnails)
    if saved.description["format"] > 1:
        return recognised
    own = saved.model.preprocess.model_copy(update={"slices": "all"})
    readings = {own.reading, own.model_copy(update={"window": None}).reading}
    for row in np.flatnonzero(~recognised).tolist():
        one = thumbnails[np.array([row])]
        for options in readings if one.formats[0] not in ("PNG", "JPEG") else ():
            views = read_sample(samples[row], options).views
            slices = np.array([as_bytes(grey(resized(view, SIDE))) for view in views])
            every = replace(one[np.zeros(len(slices), int)], grey=slices)
            recognised[row] |= saved.fingerprints.recognise(every).any()
    return recognised
