"""`evaluate`: a saved model on other labelled data."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from automed.api.predicting import load
from automed.api.result import Result
from automed.arrays import Array
from automed.cache.decoding import PixelStore
from automed.cache.workspace import Workspace
from automed.data.cases import Case, case_numbers, first_rows, form_cases
from automed.data.dataset import Finding, Sample
from automed.data.grouping import group
from automed.data.preprocessing import as_bytes, grey, resized
from automed.data.readers import read_sample
from automed.data.splitting import Split, Splits, groups_for
from automed.data.stratification import coarsest
from automed.data.thumbnails import SIDE
from automed.encoders.devices import Runtime
from automed.errors import AutomedError, suggestion
from automed.experiment.cohort import Cohort
from automed.experiment.evaluate import Judgement
from automed.experiment.recording import write_test
from automed.experiment.results import Tested, results_of
from automed.experiment.run_folder import choose_folder, drafted, keep_out_of_images
from automed.model.model import Answers, Model
from automed.model.saving import SavedModel
from automed.recipe.loading import default_recipe, with_data

_SETTABLE = (
    "data.",
    "evaluation.by",
    "evaluation.prevalence",
    "report.",
    "split.by",
    "compute.device",
)


def evaluate(
    run: str | Path,
    data: str | Path,
    *,
    out: str | Path | None = None,
    set: Mapping[str, Any] | None = None,
    plugins: Sequence[str | Path] = (),
) -> Result:
    """Test a saved model on every image of `data` that it was not trained on."""
    recipe = default_recipe(with_data(set, data), only=_SETTABLE)
    folder, work = choose_folder(out, "evaluation", recipe.data.source), Workspace()
    saved = load(run, plugins).saved
    model = saved.model.on(Runtime.choose(recipe.compute).exact)
    with work.opened():
        pixels = [PixelStore(work.cache, e.backbone.size, model.preprocess) for e in model.encoders]
        cohort = Cohort.read(work, recipe.data, model.preprocess, pixels)
        cohort = _with_models_classes(cohort, model.target.classes)
        samples = cohort.dataset.samples
        keep_out_of_images(folder, samples)
        cases = form_cases(samples, cohort.images.digests)
        numbers, first = case_numbers(cases), first_rows(cases)
        firm = coarsest(group(samples, cohort.similar, patients=True), numbers)
        seen = np.isin(firm, firm[_recognised(saved, cohort)])
        if seen.all():
            raise AutomedError("The model was trained on all of these images. Give it others.")
        groups = coarsest(groups_for(samples, cohort.similar, recipe.split), numbers)[first]
        split = Split(groups, np.where(seen[first], "dropped", "test").astype(object))
        findings, shortcuts = cohort.only(np.flatnonzero(~seen)).audit(work, recipe.split)
        test = [cases[row] for row in split.rows("test")]
        answers = model.predict(model.cached_features(work, test), test)
        findings = [*_noticed(samples, seen, test, answers, model), *findings]
        judgements = [Judgement(model, split, answers)]
        tested = Tested(cohort, cases, Splits("external", split), judgements, findings, shortcuts)
        results = results_of(tested, recipe, title="External validation")
        with drafted(folder) as draft:
            write_test(
                work, draft, tested, results=results, origin=model.about, options=recipe.report
            )
    return Result(folder)


def _recognised(saved: SavedModel, cohort: Cohort) -> Array:
    """Whether each image is one that the model was trained on, or a copy of one.

    A model of format 1 knows a volume by one slice, as the recipe before any search showed it. So
    every slice is tried, with the model's window and with none.
    """
    recognised = saved.fingerprints.recognise(cohort.thumbnails)
    if saved.description["format"] > 1:
        return recognised
    own = saved.model.preprocess.model_copy(update={"slices": "all"})
    readings = {own.reading, own.model_copy(update={"window": None}).reading}
    for row in np.flatnonzero(~recognised):
        one, sample = cohort.thumbnails[np.array([row])], cohort.dataset.samples[row]
        for options in readings if one.formats[0] not in ("PNG", "JPEG") else ():
            views = read_sample(sample, options).views
            slices = np.array([as_bytes(grey(resized(view, SIDE))) for view in views])
            every = replace(one[np.zeros(len(slices), int)], grey=slices)
            recognised[row] |= saved.fingerprints.recognise(every).any()
    return recognised


def _with_models_classes(cohort: Cohort, classes: Sequence[str]) -> Cohort:
    """The study with the model's spellings, and with no split: all of it is test."""

    def plain(name: str) -> str:
        return "".join(name.casefold().replace("_", " ").split())

    spelling = {plain(name): name for name in classes} | {name: name for name in classes}
    names = {
        name: spelling.get(name) or spelling.get(plain(name)) for name in cohort.dataset.classes
    }
    for name in (name for name, match in names.items() if match is None):
        raise AutomedError(
            f'The model has no class "{name}". {suggestion(name, classes)} Rename it in the data, '
            "or leave it out with --set data.exclude."
        )
    samples = tuple(
        replace(s, label=names[s.label] or "", part=None) for s in cohort.dataset.samples
    )
    relevant = [f for f in cohort.dataset.findings if not f.blocks and f.kind != "untested_class"]
    return replace(
        cohort, dataset=replace(cohort.dataset, samples=samples, findings=tuple(relevant))
    )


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
    present = {case.label for case in test}
    if absent := [name for name in model.target.classes if name not in present]:
        message = f"No image is of {', '.join(absent)}, so the scores say nothing of that."
        findings.append(Finding("untested_class", message))
    return findings
