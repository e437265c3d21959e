"""How much of a score may be owed to patients that the estimated groups fail to keep together."""

from typing import TypedDict

import numpy as np

from automed.arrays import Array
from automed.cohort.stratification import make_folds
from automed.evaluation.fixed_ridge import as_numbers, gaussian_kernel, nested_ridge, sampled_rows
from automed.targets.base import Target
from automed.targets.notation import METRICS
from automed.targets.predictions import Predictions

_FOLDS, _REPEATS, _STREAM = 5, 3, 12
_LEAST_GROUPS = 10
_LEAST_LOSS = 0.2
"""How much greater the error must be under the stricter groups."""


class StricterGroups(TypedDict):
    """The out-of-fold scores of a fixed kernel ridge under two groupings."""

    metric: str
    groups: int
    """How many groups the stricter grouping has."""
    stricter: float
    usual: float
    in_doubt: bool
    """Whether the stricter grouping plainly scores worse."""


def compare_groupings(
    target: Target, features: Array, *, labels: Array, usual: Array, stricter: Array, seed: int
) -> StricterGroups | None:
    """The mean scores over a few draws of the folds. None if there is nothing to compare.

    Args:
        target: The target.
        features: A row for each development case, from networks that no label has shaped.
        labels: The encoded labels.
        usual: Each case's group in the run's splits.
        stricter: Unions of those groups.
        seed: The recipe's seed.
    """
    rng, metric = np.random.default_rng([seed, _STREAM]), target.scorer.curve_metric
    rows = sampled_rows(stricter, rng)
    labels, usual, stricter = labels[rows], usual[rows], stricter[rows]
    if not _LEAST_GROUPS <= (count := len(set(stricter))) < len(set(usual)):
        return None
    kernel, numbers = gaussian_kernel(features[rows]), as_numbers(target, labels)

    def score(groups: Array) -> float:
        raw, tested_in = np.zeros(numbers.shape), np.zeros(len(rows), int)
        folds = make_folds(target.strata(labels), groups, np.ones(len(rows), bool), _FOLDS, rng)
        for number, fold in enumerate(folds):
            tested_in[fold.score] = number
            fit, ends = fold.fit, np.array([len(fold.fit)])
            raw[fold.score] = nested_ridge(kernel, numbers, fit=fit, score=fold.score, ends=ends)
        said = Predictions(labels, *target.objective.uncalibrated(raw), groups, tested_in)
        return target.scorer.values(said, [metric])[metric]

    scores = np.array([[score(groups) for _ in range(_REPEATS)] for groups in (stricter, usual)])
    if not np.isfinite(scores).all():
        return None
    errors = scores if METRICS[metric].lower_is_better else 1 - scores
    return {
        "metric": metric,
        "groups": count,
        "stricter": float(scores[0].mean()),
        "usual": float(scores[1].mean()),
        "in_doubt": bool(errors[0].mean() > (1 + _LEAST_LOSS) * errors[1].mean()),
    }
