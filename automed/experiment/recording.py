"""Writing the files that every run and evaluation has."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from automed.arrays import Array
from automed.cache.workspace import Workspace
from automed.cohort.cases import Case, case_numbers
from automed.evaluation.label_review import Review, rank_labels
from automed.evaluation.results import Results
from automed.experiment.evaluate import Evaluated, pooled
from automed.experiment.results import Tested
from automed.files.storage import write_json
from automed.ingest.manifest_file import MANIFEST_FILE
from automed.model.heat_maps import KeyImage, illustrate
from automed.model.model import OTHER_COLUMNS
from automed.model.outline_pictures import key_slice
from automed.model.segmenter import Segmenter
from automed.report.content import Content, Example, ExternalModel, TrainingRecord
from automed.report.page import LABELS_FILE, write_report
from automed.text.spreadsheets import as_csv

_MISTAKES, _SUCCESSES, _DOUBTED = 6, 4, 10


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
        write_report(folder, content)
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
            return _outlined(model, case, presenter.verdict(predictions, at), with_pictures)
        chosen = KeyImage.of(model, model.cached_features(work, [case]), case)
        shown = Example(case.rows[0], presenter.verdict(predictions, at), chosen.where(model))
        return replace(shown, **illustrate(work, model, case, chosen)) if with_pictures else shown

    def one_to_a_group(rows: Array) -> Array:
        return rows[np.sort(np.unique(predictions.groups[rows], return_index=True)[1])]

    mistakes, successes = map(one_to_a_group, presenter.examples(predictions))
    successes = successes[: _SUCCESSES * (with_pictures or bool(tested.cohort.masks))]
    return [*map(example, mistakes[:_MISTAKES])], [*map(example, successes)]


def _outlined(model: Segmenter, case: Case, verdict: str, with_picture: bool) -> Example:
    [shown] = model.outline_all([case], lambda own: key_slice(model, own, model.truth(own)))
    return Example(
        case.rows[0],
        verdict + f", in {shown.where}" * bool(shown.where),
        "",
        picture=shown.picture if with_picture else None,
        outline=shown.outline,
        truth=shown.truth,
    )
