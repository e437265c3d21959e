"""Choosing the trials to average, from their out-of-fold outputs (Caruana and others, 2004)."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np

from automed.pipeline.fit import average
from automed.search.ranking import common_rows, group_by_scored_cases, near_ties
from automed.search.trials import Record, predictions_of

Weights = Mapping[Record, float]
"""Trials, the heaviest first, and their shares in a model."""

_VOTES = 6
_CASES_TO_A_VOTE = 80
_TIED_WITHIN = 2
"""Standard errors of the best trial's score."""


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
