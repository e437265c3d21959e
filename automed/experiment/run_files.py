"""Writing what only a run has: its recipes, its model and its trials."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from automed.arrays import Array
from automed.cache.workspace import Workspace
from automed.cohort.cases import first_rows
from automed.cohort.development import Development
from automed.cohort.splitting import USUAL_SHARE
from automed.cohort.variables import read_variables
from automed.evaluation.fixed_ridge import StricterGroups, compare_groupings, learning_curve
from automed.experiment.data_settings import remembered
from automed.experiment.evaluate import Outcome
from automed.experiment.preparation import Prepared
from automed.experiment.recording import write_test
from automed.experiment.results import Tested, results_of
from automed.imaging.formats import sniff
from automed.model.fingerprints import Fingerprints
from automed.model.magnitudes import magnitudes
from automed.model.model import mean_features
from automed.model.saving import save_model
from automed.model.shift import Profile, references
from automed.pipeline.fit import FittedPipeline
from automed.recipe.loading import Experiment, without_search
from automed.recipe.schema import Recipe
from automed.report.content import TrainingRecord
from automed.report.model_card import model_card


def write_run(
    work: Workspace, folder: Path, experiment: Experiment, *, prepared: Prepared, tested: Tested
) -> None:
    """Fill a run's folder."""
    recipe, final, dev = experiment.recipe, tested.own.outcomes[0], prepared.development
    (folder / "recipe.toml").write_text(experiment.toml(), "utf-8")
    _save(folder / "model", prepared, final)
    trials = final.searched.trials if final.searched else None
    if trials:
        pq.write_table(trials, folder / "trials.parquet")
    if trials or dev.masks:
        best = Experiment("best", _best_recipe(recipe, final, prepared))
        (folder / "best.toml").write_text(best.toml(), "utf-8")
    with work.clock.step("report"):
        results = results_of(tested, recipe.title or experiment.name)
        features = _frozen_features(work, dev, final)
        results["stricter_groups"] = _under_stricter_groups(prepared, features)
        results["learning_curve"] = None
        if features is not None:
            results["learning_curve"] = learning_curve(
                dev.target, features, labels=dev.labels, groups=dev.groups, seed=recipe.seed
            )
    named = {"": tested.own, **tested.variants}
    exhibits = {name: each.outcomes[0].exhibits for name, each in named.items()}
    training = TrainingRecord(prepared.experiment.recipe, final.recipe, exhibits, trials)
    write_test(work, folder, tested, results=results, training=training)


def _best_recipe(recipe: Recipe, final: Outcome, prepared: Prepared) -> Recipe:
    """The recipe that repeats the saved model with no search, and suits other data too."""
    given = final.recipe.preprocess.model_copy(update={"scales": recipe.preprocess.scales})
    best = final.recipe.model_copy(update={"preprocess": given})  # other data has other scales
    best = without_search(best) if prepared.cohort.masks else best  # and so without its minutes
    if best.split.test == "auto" and prepared.splits.kind != "given":  # as the search had it
        test = "kfold" if prepared.splits.outer else USUAL_SHARE
        best = best.model_copy(update={"split": best.split.model_copy(update={"test": test})})
    if prepared.splits.outer and final.searched:
        best = best.model_copy(update={"chosen_on": prepared.cohort.digest})
    return best


def _frozen_features(work: Workspace, dev: Development, outcome: Outcome) -> Array | None:
    """The features of the networks that no label shaped. The others' would score too well."""
    model = outcome.fitted.model
    members = zip(model.members, outcome.recipe.members, strict=False)
    frozen = {at for member, its in members if not its.train.epochs for at in member.networks}
    if not frozen:
        return None
    model = replace(model, encoders=[model.encoders[at] for at in sorted(frozen)], members=())
    return mean_features(model.cached_features(work, dev.cases))


def _under_stricter_groups(prepared: Prepared, features: Array | None) -> StricterGroups | None:
    """The check under stricter groups.

    With no frozen network, it goes by the features that found the look-alikes.
    """
    dev, stricter = prepared.development, prepared.stricter_groups
    if stricter is None or dev.masks:
        return None
    if features is None:
        features = prepared.cohort.thumbnails.features[first_rows(dev.cases)].astype(np.float32)
    if not features.size:
        return None
    return compare_groupings(
        dev.target,
        features,
        labels=dev.labels,
        usual=dev.groups,
        stricter=stricter[prepared.splits.final.rows("train", "validation")],
        seed=prepared.experiment.recipe.seed,
    )


def _references(prepared: Prepared, fitted: FittedPipeline) -> list[dict[str, Any]]:
    """Reference statistics of the cases judged out of fold or, for outlines, of all cases."""
    dev = prepared.development
    rows = fitted.scored if len(fitted.scored) else np.arange(len(dev.cases))
    cases = [dev.cases[row] for row in rows.tolist()]
    codes = read_variables(fitted.model.variables, cases).codes
    profile = Profile(cases, fitted.out_of_fold.predicted, codes, prepared.cohort.sides(cases))
    return references(fitted.model, profile, dev.sites[rows])


def _save(folder: Path, prepared: Prepared, final: Outcome) -> None:
    cohort, cases = prepared.cohort, prepared.development.cases
    about = remembered(cohort) | {"synthetic": cohort.manifest.synthetic}
    about["magnitudes"] = magnitudes(final.fitted.model, cases)
    about["references"] = _references(prepared, final.fitted)
    about["decisions"] = final.recipe.evaluation.model_dump(include={"calibration", "sensitivity"})
    model = replace(final.fitted.model, about={**about, **final.fitted.model.about})
    trained_on = [row for case in cases for row in case.rows]
    fingerprints = Fingerprints.of(cohort.thumbnails[np.array(trained_on)])
    formats, samples = cohort.thumbnails.formats.tolist(), cohort.manifest.samples
    files = dict(zip(formats, (sample.file for sample in samples), strict=True)).values()
    readers = [found.reader for file in files if (found := sniff(file, model.preprocess.readers))]
    description = save_model(
        folder, model, fingerprints=fingerprints, plugins=final.recipe.plugins, readers=readers
    )
    (folder / "README.md").write_text(model_card(description, final.recipe), "utf-8")
