"""Taking from a cohort all that fitting and choosing may see of a split, and no more."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from automed.auditing import findings
from automed.cache.decoding import Images, read_thumbnails
from automed.cache.workspace import Workspace
from automed.data.duplicates import find_similar_pairs
from automed.data.grouping import group, renumbered
from automed.data.sources import find_unlabelled
from automed.data.splitting import Split, numbered_labels
from automed.experiment.cohort import Cohort, stop_unless_skipping
from automed.pipeline.development import Development
from automed.progress import note
from automed.recipe.data import Data
from automed.recipe.schema import Recipe


def development_of(
    cohort: Cohort, work: Workspace, split: Split, recipes: Iterable[Recipe]
) -> Development:
    """All that fitting and choosing will be given."""
    rows = split.rows("train", "validation")
    folders = {each.pretraining.unlabelled: each for each in recipes}
    return Development(
        cohort.images[rows],
        numbered_labels(cohort.dataset)[rows],
        renumbered(split.groups[rows]),
        split.parts[rows] == "validation",
        len(cohort.dataset.classes),
        float(cohort.thumbnails.shapes[rows, 3].mean()),
        {f: _unlabelled(cohort, work, f, each, split) for f, each in folders.items() if f},
    )


def _unlabelled(
    cohort: Cohort, work: Workspace, folder: Path, recipe: Recipe, split: Split
) -> Images:
    """The folder's images, less copies of test images and other images of their patients."""
    data = recipe.data
    samples = find_unlabelled([folder], Data(**dict(data) | {"images": None}))
    images, thumbnails, errors = read_thumbnails(work.cache, samples, recipe.preprocess)
    stop_unless_skipping(errors, data)
    sealed = split.rows("test", "dropped")
    both, similar = (
        cohort.images[sealed] + images,
        find_similar_pairs(cohort.thumbnails[sealed] + thumbnails),
    )
    is_sealed = np.arange(len(both)) < len(sealed)
    groups = group(both.samples, similar, patients=True)
    near = np.isin(groups, groups[is_sealed])
    if recipe.split.by == "auto":
        near |= findings.with_look_alike_in(both.samples, similar, is_sealed)
    kept = np.flatnonzero(~near[len(sealed) :])
    note(
        f"Unlabelled images: {len(kept)} used, {len(errors)} unreadable, and "
        f"{len(images) - len(kept)} left out for sharing a picture, a look or a patient id "
        "with a test image."
    )
    return images[kept]
