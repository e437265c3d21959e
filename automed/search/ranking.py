"""Judging trials against each other."""

from collections.abc import Sequence

import numpy as np

from automed.arrays import Array
from automed.evaluation.scores import standard_error
from automed.plugin.optimizer import Optimizer
from automed.search.trials import Record

_SIMPLER_WINS_WITHIN = 1.03


def common_rows(records: Sequence[Record]) -> Array:
    """The cases that all sound trials scored: the validation cases, once any scored only those."""
    return np.sort(min((each.rows for each in records if not each.error), key=len, default=[]))


def group_by_scored_cases(records: Sequence[Record]) -> list[list[Record]]:
    """The sound trials, by the cases that they scored: first those that scored the most."""
    sound = [each for each in records if not each.error]
    sizes = sorted({len(each.rows) for each in sound}, reverse=True)
    return [[each for each in sound if len(each.rows) == size] for size in sizes]


def winner(records: Sequence[Record], options: Optimizer) -> Record | None:
    """The best trial. Those that scored every case first meet each other, on all of them."""
    finalists = [_best(each, options) for each in group_by_scored_cases(records)]
    if len(finalists) > 1 and options.prefer_simple:
        # They meet on the few cases that chose the fine-tuned one's epoch, so it must win clearly.
        return min(near_ties(finalists, options.metric, errors=2), key=lambda r: r.complexity)
    return _best(finalists, options) if finalists else None


def _best(records: Sequence[Record], options: Optimizer) -> Record:
    rows, metric = common_rows(records), options.metric
    if not options.prefer_simple:
        return min(records, key=lambda each: each.losses(rows, metric))
    smooth = {r: r.losses(rows, metric)[1] for r in near_ties(records, metric, errors=0.5)}
    close = [r for r in smooth if smooth[r] <= _SIMPLER_WINS_WITHIN * min(smooth.values())]
    return min(close, key=lambda each: (each.complexity, smooth[each]))


def near_ties(records: Sequence[Record], metric: str, errors: float) -> list[Record]:
    """The trials within `errors` standard errors of the best, or within one case."""
    if len(records) == 1:
        return list(records)
    rows = common_rows(records)
    best = min(records, key=lambda each: each.losses(rows, metric))
    error = standard_error(best.dev.target, best.predictions(rows), metric) / best.unit
    limit = best.losses(rows, metric)[0] + max(errors * error, 1.001 / len(rows))
    return [each for each in records if each.losses(rows, metric)[0] <= limit]
