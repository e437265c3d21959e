"""`evaluate`: a saved model on other labelled data."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from automed.api.inputs import Location, Source, as_source
from automed.api.predicting import Predictor, load
from automed.api.result import Result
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
from automed.experiment.evaluate import SplitAnswers
from automed.experiment.recording import write_test
from automed.experiment.results import Tested, results_of
from automed.experiment.run_folder import choose_folder, drafted, keep_out_of_images
from automed.ingest.cases import check_one_label_each
from automed.ingest.manifest import Finding, Sample
from automed.model.magnitudes import check_units, out_of_scale, read_new_cases
from automed.model.model import Answers, Model
from automed.model.recognition import trained_on
from automed.imaging.rendering import evenly_spaced
from automed.model.shift import MOST_CASES, Profile, shift_warning
from automed.recipe.loading import default_recipe, with_data

_OF_TRAINING = ("untrained_class", "untested_class", "task")
_SETTABLE = (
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


def evaluate(
    run: Location | Predictor,
    data: Source,
    *,
    out: str | Path | None = None,
    set: Mapping[str, Any] | None = None,
    plugins: Sequence[str | Path] = (),
) -> Result:
    """Test a saved model on every case of `data` that it was not trained on."""
    predictor = load(run, plugins)
    with as_source(data) as source:
        return _evaluate(predictor, with_data(set, source), out)


def _evaluate(predictor: Predictor, settings: Mapping[str, Any], out: str | Path | None) -> Result:
    given = default_recipe(settings, only=_SETTABLE).data
    folder, work = choose_folder(out, "evaluation", given.paths), Workspace()
    new = NewData.of(predictor.model, settings, only=_SETTABLE)
    recipe, model = new.recipe, new.suited(predictor.on(new.recipe.compute))
    if structures := recipe.preprocess.structures:
        model = model.with_structures(structures)
    with work.opened():
        pixels = [PixelStore(work.cache, e.backbone.size, model.preprocess) for e in model.encoders]
        cohort = Cohort.read(
            work,
            model.target.reading(recipe.data),
            model.preprocess,
            lambda _: pixels,
            remembered=new.remembered,
        )
        cohort = _with_readable_variables(_as_the_model_has_it(cohort, model, new), model)
        samples, cases = cohort.manifest.samples, cohort.cases
        keep_out_of_images(folder, samples)
        codes = torch.tensor(read_new_cases(model, cases).codes).float()
        if recipe.data.check_units:
            check_units(model, cases, codes.numpy(), labelled=True)
        readers_of(cases, model.target, recipe.data, recipe.evaluation)
        numbers, first = case_numbers(cases), first_rows(cases)
        firm = coarsest(group(samples, cohort.similar, patients=True), numbers)
        seen = np.isin(firm, firm[trained_on(predictor.saved, samples, cohort.thumbnails)])
        if seen.all():
            raise AutomedError("The model was trained on all of these images. Give it others.")
        groups = coarsest(groups_for(samples, cohort.similar, recipe.split), numbers)[first]
        split = Split(groups, np.where(seen[first], "dropped", "test").astype(object))
        findings, shortcuts = cohort.only(np.flatnonzero(~seen)).audit(work, recipe)
        test = [cases[row] for row in split.rows("test")]
        answers = model.test(work, test, codes[split.rows("test")])
        far = out_of_scale(model, codes[split.rows("test")].numpy())
        answers = replace(answers, unlike=answers.unlike | far)
        findings = [*_noticed(samples, seen, test, answers, model), *findings]
        some, own = evenly_spaced(len(test), MOST_CASES), codes[split.rows("test")].numpy()
        cases_seen = [test[at] for at in some]
        profile = Profile(
            cases_seen,
            answers.predicted[some],
            own[some],
            cohort.sides(cases_seen),
            answers.features[some],
        )
        if warning := shift_warning(model, profile):
            findings.insert(0, Finding("shift", warning))
        by_split = [SplitAnswers(model, split, answers)]
        tested = Tested(cohort, cases, Splits("external", split), by_split, findings, shortcuts)
        results = results_of(tested, recipe, title="External validation")
        with drafted(folder) as draft:
            write_test(
                work, draft, tested, results=results, origin=model.about, options=recipe.report
            )
    return Result(folder)


def _as_the_model_has_it(cohort: Cohort, model: Model, new: NewData) -> Cohort:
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
    return replace(cohort, manifest=replace(manifest, findings=relevant), data=data).with_samples(
        samples
    )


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


def _noticed(
    samples: Sequence[Sample], seen: Array, test: Sequence[Case], answers: Answers, model: Model
) -> list[Finding]:
    unchecked = (
        "The model holds no patient ids, so new images of a patient that it was trained on go "
        "unnoticed. Make sure that this data is of other patients."
    )
    findings = [Finding("patients", unchecked)]
    if seen.any():
        message = (
            f"{seen.sum()} images were left out: the model was trained on them, on copies of them, "
            "or on other images of their patients."
        )
        files = tuple(samples[row].path for row in np.flatnonzero(seen).tolist())
        findings.append(Finding("split_overlap", message, files))
    if unlike := tuple(test[row].path for row in np.flatnonzero(answers.unlike).tolist()):
        message = (
            f"{len(unlike)} of {len(test)} cases are unlike the model's training data. They "
            "are scored all the same. Check that they are of the same kind, and prepared alike."
        )
        findings.append(Finding("unlike_training", message, unlike))
    counts = model.target.counts(model.target.encode([case.label for case in test]))
    if absent := [name for name, count in counts.items() if not count]:
        message = f"No case is of {', '.join(absent)}, so the scores say nothing of that."
        findings.append(Finding("untested_class", message))
    return findings
