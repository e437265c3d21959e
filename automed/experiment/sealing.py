"""Taking from a cohort all that fitting and choosing may see of a split, and no more."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from automed.arrays import Array
from automed.auditing import findings, likeness
from automed.auditing.screening import stop_unless_skipping
from automed.cache.decoding import read_thumbnails
from automed.cache.workspace import Workspace
from automed.cohort.cases import Case, form_cases
from automed.cohort.development import Development
from automed.cohort.duplicates import find_similar_pairs
from automed.cohort.grouping import group, renumbered
from automed.cohort.splitting import Split
from automed.experiment.cohort import Cohort
from automed.ingest import find_unlabelled
from automed.process.progress import note
from automed.recipe.data import Data
from automed.recipe.schema import Recipe
from automed.targets.base import Target


def development_of(
    work: Workspace,
    cohort: Cohort,
    split: Split,
    *,
    target: Target,
    sites: Array,
    recipes: Sequence[Recipe],
) -> Development:
    """All that fitting and choosing will be given of a split, for any of some recipes."""
    rows = split.rows("train", "validation")
    cases = [cohort.cases[row] for row in rows]
    images = [row for case in cases for row in case.rows]
    slices, levels = cohort.thumbnails.shapes[:, 3], cohort.thumbnails.levels
    samples, masks = cohort.manifest.samples, cohort.masks
    folders = {each.pretraining.unlabelled: each for each in recipes}
    return Development(
        cases=cases,
        target=target,
        labels=target.encode([case.label for case in cases]),
        groups=renumbered(split.groups[rows]),
        validation=split.parts[rows] == "validation",
        views=cohort.data.views,
        variables=cohort.variables.readers,
        depths=slices[images],
        workload=float(slices.sum()),
        keeps_patches=any(each.uses_patches and not each.trains for each in recipes),
        unlabelled={
            folder: _unlabelled(work, cohort, recipe, folder=folder, split=split)
            for folder, recipe in folders.items()
            if folder
        },
        sites=sites[rows],
        masks=[masks[case.digests[0]] for case in cases] if masks else (),
        levels=[(samples[r].view, levels[r]) for r in images if any(e.kind for e in levels[r])],
    )


def _unlabelled(
    work: Workspace, cohort: Cohort, recipe: Recipe, *, folder: Path, split: Split
) -> list[Case]:
    """The folder's images, less copies of test images and other images of their patients."""
    data = recipe.data
    pattern = data.patient_pattern or cohort.inferred_pattern
    case = "image" if data.case == "image" else "auto"
    plain = Data(exclude=data.exclude, patient_pattern=pattern, case=case)
    samples = find_unlabelled([folder], plain).samples
    images, thumbnails, errors = read_thumbnails(work.cache, samples, recipe.preprocess)
    stop_unless_skipping(errors, data)
    if cohort.thumbnails.features.shape[1]:
        thumbnails = likeness.with_features(work, thumbnails, recipe.preprocess)
    sealed = split.by_image(cohort.cases).rows("test", "dropped")
    both = cohort.images[sealed] + images
    similar = find_similar_pairs(cohort.thumbnails[sealed] + thumbnails)
    is_sealed = np.arange(len(both)) < len(sealed)
    groups = group(both.samples, similar, patients=True)
    near = np.isin(groups, groups[is_sealed])
    if recipe.split.by == "auto":
        near |= findings.with_look_alike_in(both.samples, similar, is_sealed)
    kept = images[np.flatnonzero(~near[len(sealed) :])]
    note(
        f"Unlabelled images: {len(kept)} used, {len(errors)} unreadable, and "
        f"{len(images) - len(kept)} left out for sharing a picture, a look or a patient id "
        "with a test image."
    )
    return form_cases(kept.samples, kept.digests)
