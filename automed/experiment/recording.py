"""Writing the files of a run, and of a saved model's test."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from automed.arrays import Array
from automed.cache.keys import key
from automed.cache.workspace import Workspace
from automed.cohort.cases import Case, case_numbers, first_rows
from automed.cohort.development import Development
from automed.cohort.splitting import USUAL_SHARE
from automed.cohort.variables import read_variables
from automed.evaluation.fixed_ridge import StricterGroups, compare_groupings, learning_curve
from automed.evaluation.label_review import Review, rank_labels
from automed.evaluation.results import Results
from automed.experiment.data_settings import remembered
from automed.experiment.evaluate import Evaluated, Outcome, pooled
from automed.experiment.preparation import Prepared
from automed.experiment.results import Tested, results_of
from automed.files.storage import write_json
from automed.imaging.formats import sniff
from automed.imaging.thumbnails import Thumbnails
from automed.ingest.manifest_file import MANIFEST_FILE
from automed.model.fingerprints import Fingerprints
from automed.model.heat_maps import KeyImage, illustrate
from automed.model.magnitudes import magnitudes
from automed.model.model import OTHER_COLUMNS, mean_features
from automed.model.outline_pictures import key_slice
from automed.model.saving import save_model
from automed.model.segmenter import Segmenter
from automed.model.shift import Profile, references
from automed.pipeline.fit import FittedPipeline
from automed.recipe.loading import Experiment, without_search
from automed.recipe.schema import Recipe
from automed.report.content import Content, Example, ExternalModel, TrainingRecord
from automed.report.model_card import model_card
from automed.report.page import LABELS_FILE, write_report
from automed.text.spreadsheets import as_csv

_VERSION = 1
_MISTAKES, _SUCCESSES, _DOUBTED = 6, 4, 10


def write_run(
    work: Workspace, folder: Path, experiment: Experiment, *, prepared: Prepared, tested: Tested
) -> None:
    """Fill a run's folder."""
    recipe, final, dev = experiment.recipe, tested.own.outcomes[0], prepared.development
    (folder / "recipe.toml").write_text(experiment.toml(), "utf-8")
    _save(work, folder / "model", prepared, final)
    trials = final.searched.trials if final.searched else None
    if trials:
        pq.write_table(trials, folder / "trials.parquet")
    if trials or dev.masks:
        best = Experiment("best", _best_recipe(recipe, final, prepared))
        (folder / "best.toml").write_text(best.toml(), "utf-8")
    with work.clock.step("report"):
        results = results_of(tested, recipe.title or experiment.name)
        features = _frozen_features(work, dev, final)
        results["stricter_groups"] = _under_stricter_groups(work, prepared, features)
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


def _under_stricter_groups(
    work: Workspace, prepared: Prepared, features: Array | None
) -> StricterGroups | None:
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
    given: dict[str, Any] = {
        "features": features,
        "labels": dev.labels,
        "usual": dev.groups,
        "stricter": stricter[prepared.splits.final.rows("train", "validation")],
        "seed": prepared.experiment.recipe.seed,
    }
    name = key(_VERSION, dev.target.description(), given)
    found = work.cache.value("audit", name, lambda: compare_groupings(dev.target, **given))
    return cast(StricterGroups | None, found)


def _references(prepared: Prepared, fitted: FittedPipeline) -> list[dict[str, Any]]:
    """Reference statistics of the cases judged out of fold or, for outlines, of all cases."""
    dev = prepared.development
    rows = fitted.scored if len(fitted.scored) else np.arange(len(dev.cases))
    cases = [dev.cases[row] for row in rows.tolist()]
    codes = read_variables(fitted.model.variables, cases).codes
    profile = Profile(cases, fitted.out_of_fold.predicted, codes, prepared.cohort.sides(cases))
    return references(fitted.model, profile, dev.sites[rows])


def _fingerprints(work: Workspace, thumbnails: Thumbnails) -> Fingerprints:
    name = key(_VERSION, thumbnails.grey)
    stored = work.cache.arrays("fingerprints", name, lambda: vars(Fingerprints.of(thumbnails)))
    return Fingerprints(**stored)


def _save(work: Workspace, folder: Path, prepared: Prepared, final: Outcome) -> None:
    cohort, cases = prepared.cohort, prepared.development.cases
    about = remembered(cohort) | {"synthetic": cohort.manifest.synthetic}
    about["magnitudes"] = magnitudes(final.fitted.model, cases)
    about["references"] = _references(prepared, final.fitted)
    about["decisions"] = final.recipe.evaluation.model_dump(include={"calibration", "sensitivity"})
    model = replace(final.fitted.model, about={**about, **final.fitted.model.about})
    fingerprints = _fingerprints(work, cohort.thumbnails[np.concatenate([c.rows for c in cases])])
    formats, samples = cohort.thumbnails.formats.tolist(), cohort.manifest.samples
    files = dict(zip(formats, (sample.file for sample in samples), strict=True)).values()
    readers = [found.reader for file in files if (found := sniff(file, model.preprocess.readers))]
    description = save_model(
        folder, model, fingerprints=fingerprints, plugins=final.recipe.plugins, readers=readers
    )
    (folder / "README.md").write_text(model_card(description, final.recipe), "utf-8")


def write_test(
    work: Workspace,
    folder: Path,
    tested: Tested,
    *,
    results: Results,
    training: TrainingRecord | None = None,
) -> None:
    """The manifest, the splits, the predictions, the report and, last, results.json."""
    tested.cohort.write_manifest(folder / MANIFEST_FILE)
    pq.write_table(_splits(tested), folder / "splits.parquet")
    pq.write_table(_predictions(tested, tested.own), folder / "predictions.parquet")
    if others := [_predictions(tested, each, variant=n) for n, each in tested.variants.items()]:
        pq.write_table(pa.concat_tables(others), folder / "variant_predictions.parquet")
    with work.clock.step("report"):
        dicom, wanted = "DICOM" in tested.cohort.thumbnails.formats, tested.recipe.report.images
        pictures = not dicom if wanted == "auto" else wanted
        row_of = {sample.path: row for row, sample in enumerate(tested.cohort.manifest.samples)}
        mistakes, successes = _examples(work, tested, pictures)
        review = _ranked_labels(tested)
        (folder / LABELS_FILE).write_bytes(as_csv(_review(tested, review)).encode())
        verdict, model = tested.target.presenter.verdict, tested.model
        content = Content(
            results=results,
            predictions=tested.predictions,
            origin=training or ExternalModel(model.about, model.components),
            finding_rows=[[row_of[f] for f in its.files if f in row_of] for its in tested.findings],
            mistakes=mistakes,
            successes=successes,
            doubted=[
                Example(tested.cases[case].rows[0], verdict(review.predictions, at), "")
                for at, case in enumerate(review.cases[:_DOUBTED])
            ],
            pools=model.about["pools"],
            volumes=tested.cohort.has_volumes,
            pictures=pictures,
        )
        write_report(folder, content, work.cache)
    write_json(folder / "results.json", results | {"seconds": work.clock.seconds()}, 2)


def _splits(tested: Tested) -> pa.Table:
    """A row for each file. Those of a series share their sample's `row` and `digest`."""
    samples, folds = tested.cohort.manifest.samples, tested.folds
    rows = np.repeat(np.arange(len(samples)), [len(sample.listed) for sample in samples])
    numbers = case_numbers(tested.cases)[rows]
    return pa.table({
        "path": [path for sample in samples for path in sample.listed],
        "label": [samples[row].label for row in rows.tolist()],
        "group": tested.splits.final.groups[numbers],
        "part": tested.parts[numbers].tolist(),
        "row": rows,
        "digest": np.array(tested.cohort.images.contents)[rows],
        "case": [tested.cases[number].path for number in numbers],
        "fold": pa.array(folds[numbers], mask=folds[numbers] == 0),
    })  # fmt: skip


def _predictions(tested: Tested, evaluated: Evaluated, **constants: str) -> pa.Table:
    rows, predictions = pooled(evaluated.by_split, tested.cases)
    cases = [tested.cases[row] for row in rows]
    last: dict[str, Any] = {} if predictions.folds is None else {"fold": predictions.folds}
    last |= {name: [value] * len(cases) for name, value in constants.items()}
    own = tested.target.columns(predictions.outputs, predictions.predicted, [*OTHER_COLUMNS, *last])
    labels = tested.target.cells(predictions.labels)
    return pa.table({"path": [case.path for case in cases], "label": labels} | own | last)


def _ranked_labels(tested: Tested) -> Review:
    """The labels of the test cases, and of the development cases that were scored out of fold."""
    judged = [(tested.rows, tested.predictions)]
    if tested.own.outcomes:
        fitted = tested.own.outcomes[0].fitted
        rows = tested.splits.final.rows("train", "validation")
        judged.append((rows[fitted.scored], fitted.out_of_fold))
    return rank_labels(tested.target, judged)


def _review(tested: Tested, review: Review) -> list[Sequence[object]]:
    """A row for each case that a model judged without having learnt from it."""
    cases, target = [tested.cases[place] for place in review.cases], tested.target
    predictions = review.predictions
    columns = {
        "path": [case.path for case in cases],
        "label": target.cells(predictions.labels),
        "predicted": target.columns(predictions.outputs, predictions.predicted, ())["predicted"],
        "disagreement": review.disagreement.tolist(),
        "part": tested.parts[review.cases].tolist(),
        "row": [case.rows[0] for case in cases],
    }
    return [list(columns), *zip(*columns.values(), strict=True)]


def _examples(
    work: Workspace, tested: Tested, with_pictures: bool
) -> tuple[list[Example], list[Example]]:
    """The worst mistakes and, if there are pictures to show, a few successes: one to a group."""
    predictions, presenter = tested.predictions, tested.target.presenter

    def example(at: int) -> Example:
        case, model = tested.cases[tested.rows[at]], tested.model_of(at)
        if isinstance(model, Segmenter):
            return _outline_example(model, case, presenter.verdict(predictions, at), with_pictures)
        chosen = KeyImage.of(model, model.cached_features(work, [case]), case)
        shown = Example(case.rows[0], presenter.verdict(predictions, at), chosen.where(model))
        return replace(shown, **illustrate(work, model, case, chosen)) if with_pictures else shown

    def one_to_a_group(rows: Array) -> Array:
        return rows[np.sort(np.unique(predictions.groups[rows], return_index=True)[1])]

    mistakes, successes = map(one_to_a_group, presenter.examples(predictions))
    successes = successes[: _SUCCESSES * (with_pictures or bool(tested.cohort.masks))]
    return [*map(example, mistakes[:_MISTAKES])], [*map(example, successes)]


def _outline_example(model: Segmenter, case: Case, verdict: str, with_picture: bool) -> Example:
    [shown] = model.outline_all([case], lambda own: key_slice(model, own, model.truth(own)))
    return Example(
        case.rows[0],
        verdict + f", in {shown.where}" * bool(shown.where),
        "",
        picture=shown.picture if with_picture else None,
        outline=shown.outline,
        truth=shown.truth,
    )
