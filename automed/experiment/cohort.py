"""A data set, read and audited: the one place that holds test cases beside the others."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from automed.arrays import Array
from automed.auditing import findings, likeness, shortcuts
from automed.auditing.findings import site_findings
from automed.auditing.screening import (
    NO_MASK,
    require_masks,
    without_masks_and_blanks,
    without_unreadable,
)
from automed.auditing.suspects import suspects_in
from automed.auditing.variables import StudyVariables, study_variables
from automed.cache.decoding import Images, Prefetch, Watch, read_thumbnails
from automed.cache.keys import key
from automed.cache.workspace import Workspace
from automed.cohort.cases import Case, case_numbers, first_rows, form_cases
from automed.cohort.duplicates import SimilarPairs, find_similar_pairs
from automed.cohort.splitting import Split, Splitter, given_test, groups_for
from automed.evaluation.subgroups import sites_of
from automed.experiment.outlined import read_outlined, with_masks_found
from automed.imaging.mask_summaries import MaskSummary
from automed.imaging.thumbnails import Thumbnails
from automed.ingest import make_manifest
from automed.ingest.cases import (
    check_one_label_each,
    with_a_sample_for_each_lesion,
    with_distinct_paths,
    with_patients_as_cases,
)
from automed.ingest.manifest import Finding, Manifest, Sample, is_known
from automed.ingest.manifest_file import write_manifest
from automed.ingest.patients import origin_of_patients, with_inferred_patients
from automed.ingest.validate import with_task
from automed.recipe.data import Data, Preprocess
from automed.recipe.schema import Recipe, SplitOptions
from automed.targets.base import Target
from automed.targets.tasks import target_of

_PAIRS_VERSION, _SHORTCUTS_VERSION = 2, 4
"""Part of the cache's keys. Raise one when pairs or shortcuts come to be found otherwise."""


@dataclass(frozen=True)
class Cohort:
    """The readable samples, with what is known of them before any training."""

    manifest: Manifest
    images: Images
    thumbnails: Thumbnails
    similar: SimilarPairs
    data: Data
    """The settings that it was read with, and the task that they came to."""
    inferred_pattern: str | None = None
    """The data.patient_pattern that was inferred from the paths, if one was."""
    masks: Mapping[str, MaskSummary] = field(default_factory=dict)
    """Each mask's summary by its image's digest, where the masks are the answer."""

    @classmethod
    def read(
        cls,
        work: Workspace,
        data: Data,
        options: Preprocess,
        *,
        prefetch: Prefetch | None = None,
        watch: Watch | None = None,
        remembered: Collection[str] = (),
    ) -> "Cohort":
        """Find the samples and their patients, and decode each, also for the `prefetch` stores.

        The settings in `remembered` are a saved model's, and may name what this data lacks.
        """
        crops = options.crop == "mask"
        with work.clock.step("read" if not isinstance(data.source, str) else "download"):
            manifest = make_manifest(data, remembered=remembered, crops=crops)
            data = manifest.data
        masks: dict[str, MaskSummary] = {}
        with work.clock.step("read"):
            if data.segments:
                manifest, images, thumbnails, masks = read_outlined(work, manifest, options, watch)
                data = manifest.data
            else:
                if crops and not all(sample.masks for sample in manifest.samples):
                    manifest = _with_masks_by_content(work, manifest, options)
                images, thumbnails, errors = read_thumbnails(
                    work.cache, manifest.samples, options, prefetch, watch
                )
                manifest = without_unreadable(manifest, errors, data)
        with work.clock.step("audit"):
            manifest, rows = without_masks_and_blanks(manifest, thumbnails)
            manifest, data = with_task(manifest, data)
            thumbnails = thumbnails[rows]
            found = list(findings.window(manifest.samples, thumbnails, options))
            # Names alone may settle every patient, and then likeness has nothing to add.
            unaided, _ = _with_patients(manifest, np.zeros((0, 2), int), data)
            if not all(map(is_known, unaided.samples)):
                try:
                    thumbnails = likeness.with_features(work, thumbnails, options, watch=watch)
                except likeness.NoWeights:
                    found.append(likeness.LEFT_OUT)
            similar = _similar_pairs(work, thumbnails)
            nearest = np.concatenate([similar.nearest, similar.copies])
            named, pattern = _with_patients(manifest, nearest, data)
        named, images = named.noting(*found, origin_of_patients(named, pattern)), images[rows]
        cohort = cls(
            named, images, thumbnails, similar, data=data, inferred_pattern=pattern, masks=masks
        )
        by_patient = data.case == "patient" and not data.segments
        samples = with_patients_as_cases(named.samples) if by_patient else list(named.samples)
        check_one_label_each(samples, data)
        return cohort.with_samples(samples)

    def write_manifest(self, file: Path) -> None:
        """Write every file that was found, with what was made of it."""
        names = [self.cases[number].path for number in case_numbers(self.cases)]
        write_manifest(file, self.manifest, names)

    def with_samples(self, samples: Sequence[Sample]) -> "Cohort":
        """The cohort with the same images, but other labels, parts or cases."""
        images = Images(tuple(samples), self.images.digests)
        return replace(self, manifest=replace(self.manifest, samples=samples), images=images)

    @property
    def target(self) -> Target:
        """The prediction target that the cohort's labels call for."""
        return target_of([sample.label for sample in self.manifest.samples], self.data)

    @cached_property
    def cases(self) -> list[Case]:
        """The cohort's cases, each the subject of one prediction."""
        return form_cases(self.manifest.samples, self.images.digests, self.data.views)

    @cached_property
    def variables(self) -> StudyVariables:
        """The readers of the columns of data.variables, with their findings."""
        return study_variables(self.data.variables, self.cases)

    @property
    def has_volumes(self) -> bool:
        """Whether any image has several slices."""
        return bool(self.thumbnails.shapes[:, 3].max() > 1)

    @property
    def notes(self) -> list[str]:
        """Notes for the terminal on what was read and how."""
        unit = self.target.description().get("unit")
        of_labels = [f"The labels are read in {unit}."] * bool(unit)
        return [*self.manifest.notes, *self.variables.notes, *of_labels]

    def sites(self, options: SplitOptions) -> Array:
        """Each case's hospital, which is empty where it is unknown."""
        return sites_of([case.as_row for case in self.cases], self.manifest, options)

    def sides(self, cases: Sequence[Case]) -> Array:
        """Each case's size: the square root of the pixels in its first image."""
        return np.sqrt(self.thumbnails.shapes[first_rows(cases), :2].prod(axis=1))

    def splitter(self, recipe: Recipe) -> Splitter:
        """The splitter that draws the recipe's splits of the cohort's cases."""
        return Splitter(
            manifest=self.manifest,
            cases=self.cases,
            target=self.target,
            thumbnails=self.thumbnails,
            similar=self.similar,
            options=recipe.split,
            seed=recipe.seed,
        )

    def only(self, rows: Array) -> "Cohort":
        """The cohort of some of the rows."""
        images, thumbnails = self.images[rows], self.thumbnails[rows]
        manifest = replace(self.manifest, samples=images.samples)
        similar = find_similar_pairs(thumbnails)
        return replace(
            self, manifest=manifest, images=images, thumbnails=thumbnails, similar=similar
        )

    @property
    def digest(self) -> str:
        """A digest of the images and their labels, whatever their paths and order."""
        unit = self.target.description().get("unit")  # which earlier digests were taken without
        labels = (s.label.removesuffix(f" {unit}" * bool(unit)) for s in self.manifest.samples)
        return key(sorted(zip(self.images.contents, labels, strict=True)), versions=False)

    def audit(
        self, work: Workspace, recipe: Recipe, split: Split | None = None
    ) -> tuple[list[Finding], list[dict[str, Any]]]:
        """The findings, and each possible shortcut's score. With a split, none sees the test."""
        samples, similar, target = self.manifest.samples, self.similar, self.target
        options = recipe.split
        with work.clock.step("audit"):
            found = [
                *self.manifest.findings,
                *findings.balance(samples, target),
                *findings.copies(samples, similar),
                *findings.patients(samples, similar, options, target=target),
            ]
            if (test := given_test(self.manifest, options)) is not None:
                found += findings.given_split(samples, similar, test, options, target=target)
            rows = split.rows("train", "validation") if split else np.arange(len(samples))
            groups = split.groups if split else groups_for(samples, similar, options, target=target)
            seen = [samples[row] for row in rows.tolist()]
            shown = self.thumbnails[rows].as_shown([each.view for each in seen], recipe.preprocess)
            named = [self.manifest.column_for(n) for n in (options.site_column, *options.hold_out)]
            suspects = suspects_in(
                seen, shown, self.data.variables, readers=recipe.evaluation.reader, sites=named
            )
            given = target.encode([sample.label for sample in seen]), groups[rows]
            sites = self.sites(options)[case_numbers(self.cases)][rows]
            found += site_findings(target, given[0], groups=given[1], sites=sites)
            name = key(_SHORTCUTS_VERSION, suspects, target.description(), given)
            measured = work.cache.value(
                "audit", name, lambda: shortcuts.measure_shortcuts(suspects, target, *given)
            )
        found += shortcuts.findings_of(measured)
        return found, list(filter(shortcuts.is_shortcut, measured))


def _similar_pairs(work: Workspace, thumbnails: Thumbnails) -> SimilarPairs:
    """The copies and look-alikes, through the cache."""

    def find() -> dict[str, Array]:
        found = vars(find_similar_pairs(thumbnails))
        return {name: np.atleast_1d(each) for name, each in found.items() if name != "features"}

    seen = thumbnails.digests, list(thumbnails.slices), thumbnails.tints
    name = key(_PAIRS_VERSION, *seen, thumbnails.shapes, thumbnails.features)
    pairs = work.cache.arrays("audit", name, find)
    faint = pairs.pop("faint").item()
    return SimilarPairs(**pairs, faint=faint, features=thumbnails.features)


def _with_masks_by_content(work: Workspace, manifest: Manifest, options: Preprocess) -> Manifest:
    """Cropping needs every mask before it reads an image, also those that no name gives away."""
    data, manifest = manifest.data, with_masks_found(work, manifest, options)
    samples = with_distinct_paths(with_a_sample_for_each_lesion(manifest.samples))
    if not (data.skip_unreadable and any(sample.masks for sample in samples)):
        require_masks(samples)
    lacking = {sample.path: f"{sample.path} has no mask." for sample in samples if not sample.masks}
    return without_unreadable(replace(manifest, samples=tuple(samples)), lacking, data, NO_MASK)


def _with_patients(manifest: Manifest, nearest: Array, data: Data) -> tuple[Manifest, str | None]:
    if data.patient_pattern is not None or all(map(is_known, manifest.samples)):
        return manifest, None
    return with_inferred_patients(manifest, nearest)
