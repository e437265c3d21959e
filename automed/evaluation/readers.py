"""A reader's calls, from a column of the table, and their comparison with a model's."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from automed.arrays import Array
from automed.cohort.cases import Case
from automed.cohort.splitting import column_values
from automed.errors import AutomedError
from automed.evaluation.intervals import estimates
from automed.evaluation.results import ReaderResults
from automed.evaluation.scores import brief_score, difference
from automed.evaluation.significance import paired_differences
from automed.ingest.manifest import Sample
from automed.ingest.spelling import cell_key, whole
from automed.ingest.wording import quoted
from automed.recipe.data import Data
from automed.recipe.schema import Evaluation
from automed.targets.base import Target
from automed.targets.predictions import BinaryPredictions, Predictions
from automed.targets.resampling import Resample, ratio
from automed.text.numerals import Notation, Unreadable, is_gap, is_number, with_unit
from automed.text.units import split_heading

_SCORE = re.compile(r"(-?\d+(?:[.,]\d+)?)([a-z]?)")


@dataclass(frozen=True)
class Reader:
    """One reader's calls."""

    column: str
    read: Array
    """Whether the reader called each case."""
    outputs: Array
    called: Array
    """`outputs` and `called` have a row for each case that was called."""

    def beside(self, rows: Array, predictions: Predictions) -> tuple[Predictions, Predictions]:
        """The model's and the reader's predictions, for the cases of `rows` that both called."""
        model, places = predictions[self.read[rows]], self.read.cumsum()[rows[self.read[rows]]] - 1
        outputs, called = self.outputs[places], self.called[places]
        return model, Predictions(model.labels, outputs, called, model.groups)


def readers_of(
    cases: Sequence[Case], target: Target, data: Data, options: Evaluation
) -> list[Reader]:
    """The readers in `evaluation.reader`, less blank cells. A cell that is no call is an error."""
    samples = [case.as_row for case in cases if options.reader]
    readers = []
    for column in options.reader:
        cells = column_values(samples, column, "[evaluation] reader")
        if options.reader_cut is None:
            renamed = {cell_key(old): new or "" for old, new in data.labels.items() if old}
            cells = np.array([renamed.get(cell_key(cell), cell) for cell in cells])
        if not (read := np.array([not is_gap(cell) for cell in cells])).any():
            raise AutomedError(f'[evaluation] reader: the column "{column}" is blank. Fill it in.')
        given = [whole(cell) for cell in cells[read].tolist()]
        if options.reader_cut is not None:
            ranks, is_positive = _scores(given, column, options.reader_cut)
            readers.append(Reader(column, read, *target.scorer.on_a_scale(ranks, is_positive)))
            continue
        paths = [case.path for case, has in zip(cases, read, strict=True) if has]
        if target.needs_regressor:
            heading = _heading(column, samples)
            called = _measurements(given, paths, heading=heading, like=cases[0].label)
        else:
            called = _calls(given, paths, column=column, target=target, data=data)
        readers.append(Reader(column, read, target.scorer.as_outputs(called), called))
    return readers


def _heading(column: str, samples: Sequence[Sample]) -> str:
    """The column's name as the table writes it, since capitals matter in a unit."""
    names = (name for sample in samples for name in sample.columns)
    return next(name for name in names if name.casefold() == column.casefold())


def _measurements(cells: Sequence[str], paths: Sequence[str], *, heading: str, like: str) -> Array:
    """A reader's numbers, in the unit of the label `like`."""
    cells = [with_unit(cell, split_heading(heading)[1]) for cell in cells]
    own, unit = Notation.of(cells), Notation.of([like]).unit
    if own.unit and not unit:
        raise AutomedError(
            f'[evaluation] reader: the column "{heading}" is in {own.unit}, and the labels have no '
            "unit to convert it to. Give both a unit, or neither."
        )
    notation, numbers = replace(own, unit=unit), []
    for cell, path in zip(cells, paths, strict=True):
        try:
            if not is_number(cell):
                raise Unreadable("is no exact number. Write one, or leave it blank")
            numbers.append(notation.read(cell if own.needs_unit else with_unit(cell, own.unit)))
        except Unreadable as cause:
            raise AutomedError(
                f'[evaluation] reader: in the column "{heading}", "{cell}" for {path} {cause}.'
            ) from None
    return np.array(numbers)


def _calls(
    cells: Sequence[str], paths: Sequence[str], *, column: str, target: Target, data: Data
) -> Array:
    advice = "Write its calls as the labels are written"
    if "reader_cut" in target.options:
        advice += ', or for scores give the least that is positive, as in reader_cut = "4a"'
    try:
        calls, others = target.respelt(target.tidied(cells, target.reading(data), paths))
    except AutomedError:
        calls, others = [], sorted(set(cells))
    if others := [name for name in others if cell_key(name) != "none" or not calls]:
        raise AutomedError(
            f'[evaluation] reader: the column "{column}" holds {quoted(others, 8)}, which are not '
            f"all labels of this study. {advice}."
        )
    return target.encode(calls)


def _scores(cells: Sequence[str], column: str, cut: str) -> tuple[Array, Array]:
    """Each score's rank in [0, 1], and whether it reaches the cut. They run 3, 4, 4a, 4b, 5."""

    def place(cell: str, where: str) -> tuple[float, str]:
        if not (score := _SCORE.fullmatch(cell_key(cell))):
            raise AutomedError(
                f'[evaluation] reader_cut needs scores such as 3 or 4a, but {where} "{cell}". Mend '
                "that or, if the column holds labels, leave reader_cut out."
            )
        return float(score[1].replace(",", ".")), score[2]

    least = place(cut, "it is")
    places = [place(cell, f'the column "{column}" holds') for cell in cells]
    order = {each: number for number, each in enumerate(sorted(set(places)))}
    ranks = np.array([order[each] + 1 for each in places]) / (len(order) + 1)
    return ranks, np.array([each >= least for each in places])


def compare_with_reader(
    target: Target, model: Predictions, reader: Predictions, *, cut: str | None, seed: int
) -> ReaderResults:
    """The scores of both on the same cases, and the model's less the reader's.

    A reader who gave scores, which become calls at `cut`, has an AUC too. It is not compared, since
    a scale of few steps cuts the corners off an ROC curve.
    """
    shown = (*target.scorer.reader_metrics, *["auc"] * (cut is not None))
    scores = [brief_score(target, each, seed=seed, names=shown) for each in (model, reader)]
    differences = difference(target, model, reader, seed=seed, names=target.scorer.reader_metrics)
    binary = target.scorer.binary
    if "sensitivity" in differences and len(calls := [*binary(reader).values()]) == 1:

        def measure(side: Predictions, resample: Resample) -> dict[str, Array]:
            [own] = binary(side).values()
            return {"matched_sensitivity": matched_sensitivity(own, calls[0], resample)}

        differences |= paired_differences(target, measure, (model, reader), seed=seed)
        for found, side in zip(scores, (model, reader), strict=True):
            found |= estimates(partial(measure, side), side, seed=seed)
    return {"cut": cut, "model": scores[0], "reader": scores[1], "difference": differences}


def matched_sensitivity(
    own: BinaryPredictions, read: BinaryPredictions, resample: Resample
) -> Array:
    """The sensitivity of calling as many cases positive as the reader did.

    No label sets that threshold, and of two who make as many calls the more sensitive is the more
    specific too. Cases that tie at the threshold share the last calls. One threshold serves all
    folds, since the reader's number of calls in a small fold would give its labels away.
    """
    levels, places = np.unique(-own.chances, return_inverse=True)
    cases, positives, calls = (
        resample.sums(places, len(levels), each & own.known)
        for each in (own.known, own.present, read.called)
    )
    left = calls.sum(axis=1, keepdims=True) - (cases.cumsum(axis=1) - cases)
    found = (positives * np.nan_to_num(ratio(left, cases)).clip(0, 1)).sum(axis=1)
    unseen = resample.unseen(own.present)
    return ratio(found + unseen.right, positives.sum(axis=1) + sum(unseen))
