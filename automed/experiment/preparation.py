"""The steps before training: reading the data, checking the recipe against it, and splitting."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from automed.arrays import Array, factorized
from automed.auditing import findings, likeness
from automed.auditing.screening import stop_unless_skipping
from automed.cache.decoding import PixelStore, read_thumbnails
from automed.cache.workspace import Workspace
from automed.cohort.cases import Case, form_cases
from automed.cohort.development import Development
from automed.cohort.duplicates import find_similar_pairs
from automed.cohort.grouping import group
from automed.cohort.splitting import Split, Splits
from automed.encoders.devices import Runtime
from automed.errors import AutomedError, TooShort, suggestion
from automed.evaluation.readers import readers_of
from automed.evaluation.subgroups import reportable_columns
from automed.experiment.cohort import Cohort
from automed.experiment.evaluate import SealedSplit
from automed.experiment.tailoring import LEAST_MASKS, tailored
from automed.imaging.scales import Levels, with_scales
from automed.ingest import find_unlabelled
from automed.process.progress import note
from automed.recipe.data import Data
from automed.recipe.loading import Experiment
from automed.recipe.schema import Recipe
from automed.targets.base import Target

_MOST_SIZES_AT_ONCE = 4


@dataclass(frozen=True)
class Prepared:
    """A cohort's cases, split and sealed."""

    experiment: Experiment
    """The experiment as it will run on this data."""
    cohort: Cohort
    splits: Splits
    sealed: Sequence[SealedSplit]
    """The saved model's split, then any outer folds."""
    left_out: Sequence[SealedSplit]
    """The splits that leave out each site in turn, unless the outer folds do."""
    stricter_groups: Array | None
    """Each case's stricter group, where the patients are an estimate."""

    @property
    def development(self) -> Development:
        """The development cases of the model to be saved."""
        return self.sealed[0].development

    @property
    def tested(self) -> Sequence[SealedSplit]:
        """The splits that have test cases, which are all that a variant needs."""
        return [each for each in self.sealed if each.test]

    def in_words(self, recipe: Recipe) -> str:
        """A description of the data that was read, and of how it is split."""
        manifest, final, outer = self.cohort.manifest, self.splits.final, self.splits.outer
        parts = Counter(final.parts.tolist())
        sizes = (f"{parts[p]} {p}" for p in ("train", "validation", "test", "dropped") if parts[p])
        cases, target = self.cohort.cases, self.development.target
        runtime = Runtime.choose(recipe.compute)
        scales = self.development.settled(recipe).preprocess.scales
        lines = [
            *self.cohort.notes,
            *(f'All of "{name}" is shown from {a:g} to {b:g}.' for name, (a, b) in scales.items()),
            target.presenter.tally(target.encode([case.label for case in cases])),
            f"{len(cases)} {'synthetic ' * manifest.synthetic}cases in "
            f"{len(set(final.groups.tolist()))} groups: "
            f"{f'each is tested once, in {len(outer)} outer folds' if outer else ', '.join(sizes)}."
            f" On {runtime.device}, {runtime.precision}.",
        ]
        return "\n".join(lines + ["Each site is also left out in turn."] * bool(self.left_out))


def prepare(work: Workspace, experiment: Experiment, for_training: bool) -> Prepared:
    """Read and split the data. `for_training` also stores the pixels that the networks need."""
    recipe, possible = experiment.recipe, list(experiment.possibilities())
    alike = (each for each in possible if each.preprocess.reading == recipe.preprocess.reading)
    wanted = [(part.size, each.preprocess) for each in alike for part in each.backbone.parts()]
    if recipe.optimizer.plans_time:  # which takes the largest size if it has the time
        sizes = sorted(dict(wanted))
        wanted = [each for each in wanted if each[0] in (sizes[-1], sizes[len(sizes) // 2])]

    def prefetch(probes: Sequence[tuple[str, Sequence[Levels]]]) -> list[PixelStore]:
        stores = [PixelStore(work.cache, size, with_scales(own, probes)) for size, own in wanted]
        return stores if len({each.name for each in stores}) <= _MOST_SIZES_AT_ONCE else []

    def watch(seconds_of_reading: float, images: int) -> None:
        minutes = (work.clock.elapsed + seconds_of_reading) / 60
        if recipe.optimizer.minutes and minutes > recipe.optimizer.minutes:
            needed = minutes + 0.5 + images / 3000  # roughly, since no fitting has been timed
            raise TooShort(recipe.optimizer.minutes, needed)

    stores = prefetch if for_training else None
    cohort = Cohort.read(work, recipe.data, recipe.preprocess, prefetch=stores, watch=watch)
    findings = (*cohort.manifest.findings, *cohort.variables.findings)
    if blocking := [each.message for each in findings if each.blocks]:
        raise AutomedError("\n".join(blocking))
    _check_windows(possible, cohort.data.views)
    splitter = cohort.splitter(recipe)
    cases, target = splitter.cases, splitter.target
    for each in (recipe, *experiment.variants.values()):
        if each.evaluation.by:
            reportable_columns([case.as_row for case in cases], each.evaluation.by)
    readers_of(cases, target, recipe.data, recipe.evaluation)
    has_bags = cohort.has_volumes or len(cases) < len(cohort.images)
    pools = has_bags or any(each.uses_patches for each in possible)
    irrelevant = (*["preprocess.slices"] * (not cohort.has_volumes), *["pooling"] * (not pools))
    splits = splitter.split(experiment.affords_folds and not cohort.masks)
    learnt = splitter.labels[splits.final.rows("train", "validation")]
    target, sites = target.settled(recipe.evaluation, learnt), cohort.sites(recipe.split)

    def seal(split: Split) -> SealedSplit:
        test = [cases[row] for row in split.rows("test")]
        dev = development_of(work, cohort, split, target=target, sites=sites, recipes=possible)
        return SealedSplit(split, dev, test, is_fold=split is not splits.final)

    sealed, left_out = list(map(seal, (splits.final, *splits.outer))), []
    if recipe.split.leave_out_sites and splits.kind != "sites":
        left_out = list(map(seal, splitter.leaving_out(sites, splits.final)))
    if recipe.uses_outline:
        left_out = [each for each in left_out if each.development.with_masks >= LEAST_MASKS]
    masks = min(each.development.with_masks for each in sealed)
    tailor = partial(tailored, target=target, irrelevant=irrelevant, masks=masks)
    variants = {name: tailor(each) for name, each in experiment.variants.items()}
    return Prepared(
        replace(experiment, recipe=tailor(recipe), variants=variants),
        cohort=cohort,
        splits=splits,
        sealed=sealed,
        left_out=left_out,
        stricter_groups=splitter.stricter_groups(splits.final),
    )


def _check_windows(recipes: Sequence[Recipe], views: Sequence[str]) -> None:
    windows = (each.preprocess.window for each in recipes)
    for view in (name for each in windows if isinstance(each, dict) for name in each):
        if view not in views:
            raise AutomedError(
                f'preprocess.window names the view "{view}", which data.path_column does not. '
                + suggestion(view, views)
            )


def development_of(
    work: Workspace,
    cohort: Cohort,
    split: Split,
    *,
    target: Target,
    sites: Array,
    recipes: Sequence[Recipe],
) -> Development:
    """A split's development cases, which are all that fitting or choosing any recipe may see."""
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
        groups=factorized(split.groups[rows]),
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
