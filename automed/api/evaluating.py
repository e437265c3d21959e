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
from automed.data.dataset import Finding
from automed.data.grouping import group
from automed.data.splitting import Split, groups_for
from automed.errors import AutomedError, suggestion
from automed.experiment.cohort import Cohort
from automed.experiment.recording import Tested
from automed.experiment.run_folder import choose_folder, drafted, keep_out_of_images
from automed.model.model import Model
from automed.recipe.loading import default_recipe, with_data
from automed.report.content import Content
from automed.targets.base import Predictions

_SETTABLE = ("data.", "evaluation.by", "evaluation.prevalence", "report.", "split.by")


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
    model = load(run, plugins).model
    with work.opened():
        pixels = [PixelStore(work.cache, each.size, model.preprocess) for each in model.backbones]
        cohort = _with_models_classes(
            Cohort.read(work, recipe.data, model.preprocess, pixels), model.classes
        )
        samples = cohort.dataset.samples
        keep_out_of_images(folder, samples)
        firm = group(samples, cohort.similar, patients=True)
        seen = np.isin(firm, firm[model.fingerprints.recognise(cohort.thumbnails)])
        if seen.all():
            raise AutomedError("The model was trained on all of these images. Give it others.")
        rows = np.flatnonzero(~seen)
        findings, shortcuts = cohort.only(rows).audit(work, recipe.split)
        verdicts = model.judge(model.cached_features(work, cohort.images[rows]))
        findings = [*_noticed(cohort, seen, rows[verdicts.unlike], model), *findings]
        groups = groups_for(samples, cohort.similar, recipe.split)
        labels = np.array([model.classes.index(samples[row].label) for row in rows])
        predictions = Predictions(labels, verdicts.probabilities, verdicts.predicted, groups[rows])
        split = Split(groups, np.where(seen, "dropped", "test").astype(object))
        tested = Tested(
            work, cohort, split, rows, predictions, [(model, rows)], findings, shortcuts
        )
        results = tested.results("External validation", recipe.evaluation, recipe.seed)
        with drafted(folder) as draft:
            content = Content(results, predictions, model=model.description)
            tested.write(draft, content, recipe.report)
    return Result(folder)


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


def _noticed(cohort: Cohort, seen: Array, unlike: Array, model: Model) -> list[Finding]:
    unchecked = (
        "The model holds no patient ids, so new images of a patient that it was trained on go "
        "unnoticed. Make sure that this data is of other patients."
    )
    samples, findings = cohort.dataset.samples, [Finding("patients", unchecked)]
    if seen.any():
        message = (
            f"{seen.sum()} images were left out: the model was trained on them, on copies of them, "
            "or on other images of their patients."
        )
        files = tuple(samples[row].path for row in np.flatnonzero(seen))
        findings.append(Finding("split_overlap", message, files))
    if len(unlike):
        message = (
            f"{len(unlike)} of {(~seen).sum()} images are unlike the model's training data. They "
            "are scored all the same. Check that they are of the same kind, and prepared alike."
        )
        findings.append(Finding("unlike_training", message, tuple(samples[r].path for r in unlike)))
    present = {samples[row].label for row in np.flatnonzero(~seen)}
    if absent := [name for name in model.classes if name not in present]:
        message = f"No image is of {', '.join(absent)}, so the scores say nothing of that."
        findings.append(Finding("untested_class", message))
    return findings
