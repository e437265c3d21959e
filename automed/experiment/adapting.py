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
from automed.experiment.evaluate import Evaluated, SplitAnswers
from automed.experiment.external import External
from automed.experiment.recording import write_test
from automed.experiment.results import results_of
from automed.model.fingerprints import Fingerprints
from automed.model.model import Model
from automed.model.outliers import OutlierDetector
from automed.model.saving import SavedModel, save_model
from automed.model.segmenter import Segmenter
from automed.model.shift import references
from automed.pipeline.adaptation import Adapter, HeadAdapter, OutlineAdapter
from automed.recipe.schema import Evaluation
from automed.report.model_card import model_card
from automed.targets.detection import LEAST_GROUPS

_LEAST_PATIENTS = 10


def write_adapted(work: Workspace, folder: Path, external: External, parent: SavedModel) -> None:
    """Fill the folder of a run whose model is the parent, adapted to the external cases."""
    tested = external.tested
    [judged], rows = tested.own.by_split, tested.rows
    given = tested.recipe.evaluation.model_dump(include={"sensitivity"}, exclude_unset=True)
    options = Evaluation(**parent.description.get("decisions", {}) | given)

    def answers(model: Model, cases: Array) -> SplitAnswers:
        outputs = adapter.outputs(model, cases)
        calls = model.calibration.decide(outputs)
        new = replace(judged.answers[cases], outputs=outputs, predicted=calls)
        parts = np.full(len(tested.cases), "dropped", object)
        parts[rows[cases]] = "test"
        return SplitAnswers(model, Split(judged.split.groups, parts), new)

    with work.clock.step("classify"):
        adapter, everyone = adapter_for(work, external, options), np.arange(len(rows))
        ways, after, before = [], [], []
        for fit, score in adapter.folds(everyone):
            ways.append(adapter.choose(fit))
            after.append(answers(adapter.fitted(ways[-1], fit), np.sort(score)))
            before.append(answers(adapter.model, np.sort(score)))
        way = adapter.choose(everyone)
        model = adapter.fitted(way, everyone)

    adaptation = {"way": way, "cases": len(rows), "in_folds": ways}
    origin = {"name": parent.name, "digest": file_digest(parent.folder / "model.json")}
    profile = replace(external.profile, predicted=answers(model, everyone).answers.predicted)
    decisions = options.model_dump(include={"calibration", "sensitivity"})
    about = {"parent": origin, "adaptation": adaptation, "decisions": decisions}
    _save(folder / "model", model, External(tested, profile), parent=parent, about=about)
    tested = replace(tested, own=Evaluated(after), variants={"before": Evaluated(before)})
    results = results_of(tested, "Adaptation") | {
        "parent": origin | {"folder": str(parent.folder.resolve())},
        "adaptation": adaptation,
        "calibration": model.calibration.description(),
    }
    write_test(work, folder, tested, results=results)


def adapter_for(work: Workspace, external: External, options: Evaluation) -> Adapter:
    """An adapter of the model to any of the external cases. Too few cases are refused."""
    tested, profile = external.tested, external.profile
    model, labels, groups = tested.model, tested.predictions.labels, tested.predictions.groups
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
    model = model.reporting(tested.recipe.evaluation, labels)
    model.target.check(options)
    features = model.cached_features(work, profile.cases)
    raw = model.outputs(features, torch.from_numpy(profile.codes), calibrated=False)
    adapter = HeadAdapter(model, labels, groups, profile.features, raw, options)
    is_new = options.sensitivity != model.about.get("decisions", {}).get("sensitivity")
    return replace(adapter, ways=adapter.ways[1:]) if is_new and options.sensitivity else adapter


def _save(
    folder: Path, model: Model, external: External, *, parent: SavedModel, about: dict[str, Any]
) -> None:
    """Save the model, to which the local cases are now familiar and count as trained on."""
    tested, profile, stored = external.tested, external.profile, parent.description
    local = references(model, profile, np.full(len(profile.cases), ""))
    kept = stored.get("references", ()) if about["adaptation"]["way"] == "unchanged" else ()
    about = stored | about | {"references": [*local, *kept]}
    outliers = OutlierDetector.fit(profile.features, tested.predictions.groups, model.outliers)
    model = replace(model, preprocess=parent.model.preprocess, outliers=outliers, about=about)
    rows = np.array([row for case in profile.cases for row in case.rows])
    fingerprints = parent.fingerprints.joined(Fingerprints.of(tested.cohort.thumbnails[rows]))
    description = save_model(folder, model, fingerprints=fingerprints, plugins=parent.plugins)
    (folder / "README.md").write_text(model_card(description), "utf-8")
