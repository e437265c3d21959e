"""Taking from a cohort all that fitting and choosing may see of a split, and no more."""

from collections.abc import Sequence
from dataclasses import dataclass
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
from automed.ingest.tables.column_reader import ColumnReader
from automed.process.progress import note
from automed.recipe.data import Data
from automed.recipe.schema import Recipe
from automed.targets.base import Target


@dataclass(frozen=True)
class Sealer:
    """Makes the development set of each split."""

    work: Workspace
    cohort: Cohort
    cases: Sequence[Case]
    target: Target
    variables: Sequence[ColumnReader]
    sites: Array

    def development(self, split: Split, recipes: Sequence[Recipe]) -> Development:
        """All that fitting and choosing will be given, for any of some recipes."""
        rows = split.rows("train", "validation")
        cases = [self.cases[row] for row in rows]
        images = [row for case in cases for row in case.rows]
        slices, levels = self.cohort.thumbnails.shapes[:, 3], self.cohort.thumbnails.levels
        samples, masks = self.cohort.manifest.samples, self.cohort.masks
        folders = {each.pretraining.unlabelled: each for each in recipes}
        return Development(
            cases=cases,
            target=self.target,
            labels=self.target.encode([case.label for case in cases]),
            groups=renumbered(split.groups[rows]),
            validation=split.parts[rows] == "validation",
            views=self.cohort.data.views,
            variables=self.variables,
            depths=slices[images],
            workload=float(slices.sum()),
            keeps_patches=any(each.uses_patches and not each.trains for each in recipes),
            unlabelled={f: self._unlabelled(f, each, split) for f, each in folders.items() if f},
            sites=self.sites[rows],
            masks=[masks[case.digests[0]] for case in cases] if masks else (),
            levels=[(samples[r].view, levels[r]) for r in images if any(e.kind for e in levels[r])],
        )

    def _unlabelled(self, folder: Path, recipe: Recipe, split: Split) -> list[Case]:
        """The folder's images, less copies of test images and other images of their patients."""
        data, cohort = recipe.data, self.cohort
        samples = find_unlabelled(
            [folder],
            Data(
                exclude=data.exclude,
                patient_pattern=data.patient_pattern or cohort.inferred_pattern,
                case="image" if data.case == "image" else "auto",
            ),
        ).samples
        images, thumbnails, errors = read_thumbnails(self.work.cache, samples, recipe.preprocess)
        stop_unless_skipping(errors, data)
        if cohort.thumbnails.features.shape[1]:
            thumbnails = likeness.with_features(self.work, thumbnails, recipe.preprocess)
        sealed = split.by_image(self.cases).rows("test", "dropped")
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
