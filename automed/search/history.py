"""The trials of one development set, and the choice of a winner or an ensemble among them."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pyarrow as pa

from automed.arrays import Array
from automed.cohort.development import Development
from automed.evaluation.scores import standard_error
from automed.pipeline.fit import average
from automed.plugin.optimizer import Optimizer, Trial
from automed.search.trials import Record, predictions_of

_SIMPLER_WINS_WITHIN = 1.03
Weights = Mapping[Record, float]
"""Trials, the heaviest first, and their shares in a model."""

_VOTES = 6
_CASES_TO_A_VOTE = 80
_TIED_WITHIN = 2
"""Standard errors of the best trial's score."""


@dataclass
class History:
    """The trials on one development set."""

    dev: Development
    options: Optimizer
    records: list[Record] = field(default_factory=list)
    chosen: Weights = field(default_factory=dict)
    """The trials that the model would be made of, were the search to end."""

    @property
    def best(self) -> Record | None:
        """The winner or, in an ensemble, the heaviest member."""
        return next(iter(self.chosen), None)

    def extend(self, records: list[Record]) -> None:
        """Add trials that have ended. One that has left an ensemble never joins it again, so no
        time or disk need be kept for it."""
        self.records += records
        if not self.options.ensemble:
            self.chosen = dict.fromkeys(filter(None, [winner(self.records, self.options)]), 1.0)
        elif sound := [each for each in records if not each.error]:
            self.chosen = choose_ensemble([*self.chosen, *sound], self.options.metric)

    def trials(self) -> list[Trial]:
        """The records, with losses on the cases that all of them scored."""
        rows, metric = common_rows(self.records), self.options.metric
        return [
            Trial(each.settings, "failed", seconds=each.seconds, stage=each.stage)
            if each.error
            else Trial(each.settings, "done", *each.losses(rows, metric), each.seconds, each.stage)
            for each in self.records
        ]

    def table(self) -> pa.Table:
        """trials.parquet."""
        metric, rows = self.options.metric, []
        for number, (record, trial) in enumerate(zip(self.records, self.trials(), strict=True), 1):
            rows.append({
                "trial": number,
                "stage": record.stage,
                "status": trial.status,
                "best": record is self.best,
                "weight": self.chosen.get(record, 0.0),
                "loss": None if record.error else trial.loss,
                "metric": metric,
                "score": None if record.error else record.score(metric),
                "rows": len(record.rows),
                "seconds": record.seconds,
                "cut_short": record.cut_short,
                "error": record.error,
                "summary": self.options.search_space().in_brief(record.settings),
                "settings": json.dumps(record.settings),
            })  # fmt: skip
        table = pa.Table.from_pylist(rows)
        for name in dict.fromkeys(name for each in self.records for name in each.settings):
            values = [each.settings.get(name) for each in self.records]
            kinds = {type(value) for value in values if value is not None}
            if not (kinds <= {int, float} or kinds in ({str}, {bool})):
                values = [value if value is None else json.dumps(value) for value in values]
            table = table.append_column(name, pa.array(values))
        return table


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


def choose_ensemble(records: Sequence[Record], metric: str) -> Weights:
    """The weighted mean of some sound trials that has the lowest smooth loss.

    Those that scored every case are weighed first, on all of them. Any that the cases cannot tell
    from the best get a vote each, so few cases give a plain mean. Fine-tuned ones scored only the
    validation cases. These are too few to settle which kind is better, so the best such trial joins
    with one vote, and is sent away only if the others do better without any.
    """
    # One model reads its images in one way.
    leader = min(records, key=lambda each: each.losses(common_rows(records), metric)[1])
    alike = [each for each in records if each.preprocess == leader.preprocess]
    chosen: Weights = {}
    for peers in group_by_scored_cases(alike):
        # A whole picture also shows what is peculiar to one hospital, so it must be clearly better.
        ties = near_ties(peers, metric, _TIED_WITHIN)
        by_lesion = [each for each in ties if each.recipe and each.recipe.uses_outline]
        chosen = _greedy(chosen, by_lesion or peers, metric)
    return dict(sorted(chosen.items(), key=lambda each: -each[1]))


def _greedy(so_far: Weights, peers: Sequence[Record], metric: str) -> Weights:
    """Give out as many votes as the cases justify, each to what then lowers the loss most."""
    candidates: list[Weights] = [*filter(None, [so_far]), *({each: 1.0} for each in peers)]
    outputs = [  # on the peers' cases, in one order
        average([0.0, *each.values()], [r.out_of_fold for r in (peers[0], *each)])
        for each in candidates
    ]
    dev, rows = peers[0].dev, outputs[0][0]

    @cache
    def loss(votes: tuple[int, ...]) -> float:
        raw = np.mean([outputs[each][1] for each in votes], axis=0)
        predictions = predictions_of(dev, rows, raw, calibrated=True)
        return dev.target.scorer.smooth_loss(predictions, metric)

    def one_more(votes: tuple[int, ...], first: int = 0) -> tuple[int, ...]:
        return min((tuple(sorted((*votes, n))) for n in range(first, len(candidates))), key=loss)

    if so_far:
        votes = one_more((0,), first=1)
    else:
        tied = map(peers.index, near_ties(peers, metric, _TIED_WITHIN))
        votes = tuple(sorted(tied, key=lambda each: loss((each,)))[:_VOTES])
    for _ in range(min(_VOTES - len(votes), len(rows) // _CASES_TO_A_VOTE) * (len(candidates) > 1)):
        votes = one_more(votes)
    if so_far and loss((0,)) <= loss(votes):
        return so_far
    weights: dict[Record, float] = {}
    for number, count in Counter(votes).items():
        for record, share in candidates[number].items():
            weights[record] = round(share * count / len(votes), 4)
    return weights
