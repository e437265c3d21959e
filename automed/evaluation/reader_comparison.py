"""A model against a reader, at each one's own threshold and at the reader's operating point."""

from functools import partial

import numpy as np

from automed.arrays import Array
from automed.evaluation.intervals import estimates
from automed.evaluation.results import ReaderResults
from automed.evaluation.scores import brief_score, difference
from automed.evaluation.significance import paired_differences
from automed.targets.base import Target
from automed.targets.predictions import BinaryPredictions, Predictions
from automed.targets.resampling import Resample, ratio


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
