"""Other labelled data, read as a saved model reads it, with that model's answers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

import numpy as np
import torch

from automed.arrays import Array
from automed.auditing.screening import UNREADABLE_VARIABLE, without_unreadable
from automed.cache.decoding import PixelStore
from automed.cache.workspace import Workspace
from automed.cohort.cases import Case, case_numbers, first_rows
from automed.cohort.grouping import group
from automed.cohort.splitting import Split, Splits, groups_for
from automed.cohort.stratification import coarsest
from automed.errors import AutomedError
from automed.evaluation.readers import readers_of
from automed.experiment.cohort import Cohort
from automed.experiment.data_settings import NewData
from automed.experiment.evaluate import Evaluated, SplitAnswers
from automed.experiment.recording import write_test
from automed.experiment.results import Tested, results_of
from automed.experiment.run_folder import keep_out_of_images
from automed.ingest.cases import check_one_label_each
from automed.ingest.manifest import Finding
from automed.model.magnitudes import check_units, out_of_scale, read_new_cases
from automed.model.model import Model
from automed.model.recognition import trained_on
from automed.model.saving import SavedModel
from automed.model.shift import ADVICE, Profile, shift_warning

_OF_TRAINING = ("untrained_class", "untested_class", "task")
SETTABLE = (
    "data.",
    "evaluation.by",
    "evaluation.horizons",
    "evaluation.prevalence",
    "evaluation.reader",
    "evaluation.reader_cut",
    "preprocess.structures",
    "report.",
    "split.by",
    "compute.device",
)


@dataclass(frozen=True)
class External:
    """A saved model's test on the cases that it was not trained on."""

    tested: Tested
    profile: Profile
    """The profile of the test cases."""


def validate_externally(
    work: Workspace, saved: SavedModel, model: Model, new: NewData, *, folder: Path
) -> External:
    """Read, audit and judge the data. `model` is the saved one on its device."""
    recipe, model = new.recipe, new.configured_model(model)
    if structures := recipe.preprocess.structures:
        model = model.with_structures(structures)
    pixels = [PixelStore(work.cache, e.backbone.size, model.preprocess) for e in model.encoders]
    data = model.target.reading(recipe.data)
    cohort = Cohort.read(
        work, data, model.preprocess, prefetch=lambda _: pixels, remembered=new.remembered
    )
    cohort = _with_readable_variables(_matched_to_model(cohort, model, new), model)
    samples, cases = cohort.manifest.samples, cohort.cases
    keep_out_of_images(folder, samples)
    codes = read_new_cases(model, cases).codes.astype(np.float32)
    if recipe.data.check_units:
        check_units(model, cases, codes, labelled=True)
    readers_of(cases, model.target, recipe.data, recipe.evaluation)

    numbers, first = case_numbers(cases), first_rows(cases)
    certain_groups = coarsest(group(samples, cohort.similar, patients=True), numbers)
    seen = np.isin(certain_groups, certain_groups[trained_on(saved, samples, cohort.thumbnails)])
    if seen.all():
        raise AutomedError("The model was trained on all of these images. Give it others.")
    groups = coarsest(groups_for(samples, cohort.similar, recipe.split), numbers)[first]
    split = Split(groups, np.where(seen[first], "dropped", "test").astype(object))
    findings, shortcuts = cohort.only(np.flatnonzero(~seen)).audit(work, recipe)

    test, codes = [cases[row] for row in split.rows("test")], codes[split.rows("test")]
    answers = model.test(work, test, torch.from_numpy(codes))
    answers = replace(answers, unlike=answers.unlike | out_of_scale(model, codes))
    profile = Profile(test, answers.predicted, codes, cohort.sides(test), answers.features)
    shift = [Finding("shift", warning)] if (warning := shift_warning(model, profile)) else []
    overlap = [sample.path for sample in compress(samples, seen)]
    findings = [*shift, *_findings(model, test, unlike=answers.unlike, overlap=overlap), *findings]
    own, splits = Evaluated([SplitAnswers(model, split, answers)]), Splits("external", split)
    tested = Tested(cohort, recipe, splits, own=own, findings=findings, shortcuts=shortcuts)
    return External(tested, profile)


def write_evaluation(work: Workspace, folder: Path, external: External) -> None:
    """Fill the folder of an external validation. Any finding of a shift advises adapting."""
    findings = [
        replace(each, message=f"{each.message} {ADVICE}") if each.kind == "shift" else each
        for each in external.tested.findings
    ]
    tested = replace(external.tested, findings=findings)
    write_test(work, folder, tested, results=results_of(tested, "External validation"))


def _matched_to_model(cohort: Cohort, model: Model, new: NewData) -> Cohort:
    """The study with the model's spellings and kind of cases, and no split: all of it is test."""
    data, manifest = new.recipe.data, cohort.manifest
    labels, others = model.target.respelt([sample.label for sample in manifest.samples])
    labels = model.target.with_unknowns(labels, cohort.data)
    samples = [
        replace(s, label=n, part=None) for s, n in zip(manifest.samples, labels, strict=True)
    ]
    samples = new.gathered(samples, listed=any(each.is_file() for each in data.paths))
    check_one_label_each(samples, data.model_copy(update={"case": "patient"}))
    relevant = [f for f in manifest.findings if not f.blocks and f.kind not in _OF_TRAINING]
    if others:
        message = f"The model does not predict {', '.join(others)}, so that was passed over."
        relevant.append(Finding("labels", message))
    data = cohort.data.model_copy(update={"path_column": tuple(new.views) or None})
    cohort = replace(cohort, manifest=replace(manifest, findings=relevant), data=data)
    return cohort.with_samples(samples)


def _with_readable_variables(cohort: Cohort, model: Model) -> Cohort:
    """A score on the cases that happen to be readable may be biased, so it must be asked for."""
    every = zip(cohort.cases, read_new_cases(model, cohort.cases).errors, strict=True)
    errors = {sample.path: error for case, error in every if error for sample in case.samples}
    if not errors:
        return cohort
    manifest = without_unreadable(cohort.manifest, errors, cohort.data, UNREADABLE_VARIABLE)
    rows = np.flatnonzero([sample.path not in errors for sample in cohort.manifest.samples])
    findings = tuple(each for each in manifest.findings if not each.blocks)
    noted = replace(cohort.manifest, findings=findings, left_out=manifest.left_out)
    return replace(cohort, manifest=noted).only(rows)


def _findings(
    model: Model, test: Sequence[Case], *, unlike: Array, overlap: Sequence[str]
) -> Iterator[Finding]:
    yield Finding(
        "patients",
        "The model holds no patient ids, so new images of a patient that it was trained on go "
        "unnoticed. Make sure that this data is of other patients.",
    )
    if overlap:
        message = (
            f"{len(overlap)} images were left out: the model was trained on them, on copies of "
            "them, or on other images of their patients."
        )
        yield Finding("split_overlap", message, tuple(overlap))
    if paths := tuple(case.path for case in compress(test, unlike)):
        message = (
            f"{len(paths)} of {len(test)} cases are unlike the model's training data. They "
            "are scored all the same. Check that they are of the same kind, and prepared alike."
        )
        yield Finding("unlike_training", message, paths)
    counts = model.target.counts(model.target.encode([case.label for case in test]))
    if absent := [name for name, count in counts.items() if not count]:
        message = f"No case is of {', '.join(absent)}, so the scores say nothing of that."
        yield Finding("untested_class", message)
