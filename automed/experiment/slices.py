"""Saying so where a model did not see every slice."""

import numpy as np

from automed.experiment.evaluate import Evaluated
from automed.experiment.preparation import Prepared
from automed.imaging.reading import read_sample
from automed.ingest.manifest import Finding


def skipped_slices(prepared: Prepared, evaluated: Evaluated) -> list[Finding]:
    """A finding, if any split's model took fewer slices than some volume has."""
    options = [outcome.recipe.preprocess for outcome in evaluated.outcomes]
    fewest = min((each.slices for each in options if each.slices != "all"), default=np.inf)
    depths = prepared.cohort.thumbnails.shapes[:, 3]
    deep = np.flatnonzero(depths > fewest)
    if not len(deep):
        return []
    typical = deep[np.argsort(depths[deep])[len(deep) // 2]]
    one = options[0].model_copy(update={"slices": 1})
    spacing = read_sample(prepared.cohort.manifest.samples[typical], one).spacing
    step = depths[typical] / fewest
    apart = f"{step:.2g} slices" + (f", or {step * spacing:.2g} mm," if spacing else "")
    message = (
        f"Only {fewest} slices stand for each of {len(deep)} volumes. In a typical one they lie "
        f"{apart} apart, so a smaller lesion can go unseen. To see every slice, set "
        'preprocess.slices = "all", and give a search more minutes.'
    )
    return [Finding("slices", message)]
