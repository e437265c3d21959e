"""An adaptation from beginning to end: choose, test the choosing, and write the new run."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from automed.arrays import Array
from automed.cache.keys import file_digest
from automed.cache.workspace import Workspace
from automed.cohort.splitting import Split
from automed.errors import TooFewGroups
from automed.experiment.evaluate import SplitAnswers
from automed.experiment.external import External
from automed.experiment.recording import write_test
from automed.experiment.results import Tested, results_of
from automed.ingest.manifest import Finding
from automed.model.fingerprints import Fingerprints
from automed.model.model import Answers, Model
from automed.model.saving import SavedModel, save_model
from automed.model.segmenter import Segmenter
from automed.model.shift import ADVICE, references
from automed.pipeline.adaptation.choosing import Adapter
from automed.pipeline.adaptation.heads import HeadAdapter
from automed.pipeline.adaptation.outlines import OutlineAdapter
from automed.recipe.schema import Evaluation
from automed.report.model_card import model_card
from automed.targets.detection import LEAST_GROUPS

_LEAST_PATIENTS = 10


def write_adapted(work: Workspace, folder: Path, external: External, parent: SavedModel) -> None:
    """Fill the folder of a run whose model is the parent, adapted to the external cases."""
    before, recipe = external.tested, external.recipe
    [judged], rows = before.by_split, before.rows
    given = recipe.evaluation.model_dump(include={"sensitivity"}, exclude_unset=True)
    options = Evaluation(**parent.description.get("decisions", {}) | given)
    with work.clock.step("classify"):
        adapter, everyone = adapter_for(work, external, options), np.arange(len(rows))
        folds, by_split, unchanged = adapter.folds(everyone), [], []
        ways = [adapter.choose(fold.fit) for fold in folds]
        for way, (fit, score) in zip(ways, folds, strict=True):
            score, parts = np.sort(score), np.full(len(before.cases), "dropped", object)
            parts[rows[score]] = "test"
            split = Split(judged.split.groups, parts)
            by_split.append(
                _answers(adapter, adapter.fitted(way, fit), split, score, judged.answers)
            )
            unchanged.append(_answers(adapter, adapter.model, split, score, judged.answers))
        way = adapter.choose(everyone)
        model = adapter.fitted(way, everyone)

    adaptation = {"way": way, "cases": len(rows), "in_folds": ways}
    about = {"name": parent.name, "digest": file_digest(parent.folder / "model.json")}
    calls = model.calibration.decide(adapter.outputs(model, everyone))
    external = replace(external, profile=replace(external.profile, predicted=calls))
    decisions = options.model_dump(include={"calibration", "sensitivity"})
    own = {"parent": about, "adaptation": adaptation, "decisions": decisions}
    _save(folder / "model", model, parent, external, own)
    tested, variants = (
        replace(before, by_split=by_split, findings=_findings(before)),
        {"before": unchanged},
    )
    results = results_of(tested, recipe, title="Adaptation", before=unchanged)
    results |= {
        "parent": about | {"folder": str(parent.folder.resolve())},
        "adaptation": adaptation,
        "calibration": model.calibration.description(),
    }
    write_test(
        work,
        folder,
        tested,
        results=results,
        origin=model.about,
        options=recipe.report,
        variants=variants,
    )


def _findings(before: Tested) -> list[Finding]:
    """Without the advice to adapt."""
    return [
        replace(each, message=each.message.removesuffix(ADVICE).strip()) for each in before.findings
    ]


def adapter_for(work: Workspace, external: External, options: Evaluation) -> Adapter:
    """An adapter of the model to any of the external cases. Too few cases are refused."""
    tested, profile = external.tested, external.profile
    model, labels, groups = (
        tested.by_split[0].model,
        tested.predictions.labels,
        tested.predictions.groups,
    )
    needed = [("The data", len(set(groups)), _LEAST_PATIENTS)]
    needed += [
        (e.name, len(set(groups[e.cases])), LEAST_GROUPS) for e in model.target.essentials(labels)
    ]
    for name, count, least in needed:
        if count < least:
            raise TooFewGroups(
                f"{name} has too few local patients to adapt to: {count}, where {least} are needed "
                "and a few dozen in all are usual. Add cases, or just test with automed evaluate."
            )
    if isinstance(model, Segmenter):
        return OutlineAdapter.of(model, profile, labels=labels, groups=groups)
    model = model.reporting(external.recipe.evaluation, labels)
    model.target.check(options)
    features = model.cached_features(work, profile.cases)
    raw = model.outputs(features, torch.from_numpy(profile.codes), calibrated=False)
    adapter = HeadAdapter(model, labels, groups, profile.features, raw, options)
    is_new = options.sensitivity != model.about.get("decisions", {}).get("sensitivity")
    return replace(adapter, ways=adapter.ways[1:]) if is_new and options.sensitivity else adapter


def _answers(
    adapter: Adapter, model: Model, split: Split, cases: Array, old: Answers
) -> SplitAnswers:
    outputs = adapter.outputs(model, cases)
    answers = Answers(
        outputs, model.calibration.decide(outputs), old.unlike[cases], old.features[cases]
    )
    return SplitAnswers(model, split, answers)


def _save(
    folder: Path, model: Model, parent: SavedModel, external: External, about: dict[str, Any]
) -> None:
    """The local cases become familiar, and count as trained on."""
    tested, profile, stored = external.tested, external.profile, parent.description
    local = references(model, profile, np.full(len(profile.cases), ""))
    kept = stored.get("references", ()) if about["adaptation"]["way"] == "unchanged" else ()
    about = stored | about | {"references": [*local, *kept]}
    model = replace(
        model,
        preprocess=parent.model.preprocess,
        outliers=model.outliers.including(profile.features, tested.predictions.groups),
        about=about,
    )
    images = tested.cohort.thumbnails[
        np.array([row for case in profile.cases for row in case.rows])
    ]
    fingerprints = parent.fingerprints.joined(Fingerprints.of(images))
    description = save_model(folder, model, fingerprints=fingerprints, plugins=parent.plugins)
    (folder / "README.md").write_text(model_card(description), "utf-8")
