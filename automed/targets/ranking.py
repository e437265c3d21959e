"""How well scores rank the cases that have something above those that lack it.

Under cross-validation each fold's model has a scale of its own, so cases are ranked only against
those of their own fold.
"""

import numpy as np

from automed.arrays import Array
from automed.targets.resampling import Resample, Unseen, ratio


def strata_of(present: Array, absent: Array, folds: Array | None) -> list[Array]:
    """The cases of each fold that has both sides, and those of the other folds together.

    All are together where most would else have no case of the other side to be ranked against.
    """
    known = present | absent
    if folds is None:
        return [known]
    mixed = np.intersect1d(folds[present], folds[absent])
    strata, rest = [known & (folds == fold) for fold in mixed], known & ~np.isin(folds, mixed)
    if (rest & present).any() and (rest & absent).any():
        return [*strata, rest]
    return strata if 2 * rest.sum() < known.sum() else [known]


def stratum_weight(positives: Array, negatives: Array) -> Array:
    """A fold's say in a mean over folds, as in van Elteren's stratified rank test."""
    return np.nan_to_num(ratio(positives * negatives, positives + negatives))


def auc(
    scores: Array, present: Array, absent: Array, *, resample: Resample, folds: Array | None
) -> Array:
    """The share of pairs whose positive outscores its negative, with ties as half, in each draw."""
    total, weight = np.zeros((2, len(resample)))
    for among in strata_of(present, absent, folds) if present.any() else ():
        positives, tied, reached, negatives = by_level(scores, present, among, resample)
        pairs = np.einsum("ld,ld->d", positives, negatives - reached + tied / 2)
        total += np.nan_to_num(ratio(pairs, positives.sum(axis=0) + negatives))
        weight += stratum_weight(positives.sum(axis=0), negatives)
    return ratio(total, weight).clip(0, 1)


def auc_with_unseen(
    seen_auc: Array, *, positives: Array, negatives: Array, positive: Unseen, negative: Unseen
) -> Array:
    """An AUC over sides of these weights, once an unseen group has joined each side.

    An unseen group is ranked first or last, which no real one is. So it counts by half.
    """
    pairs = seen_auc * positives * negatives
    pairs += positive.right * (negatives + negative.right) + negative.right * positives
    extended = ratio(pairs, (positives + sum(positive)) * (negatives + sum(negative)))
    return np.asarray((seen_auc + extended) / 2).clip(0, 1)


def by_level(
    scores: Array, present: Array, among: Array, resample: Resample
) -> tuple[Array, Array, Array, Array]:
    """Weights among some cases, for each positive's score from the top, as levels × draws.

    They are those of the positives at that score, the negatives at it, and the negatives at it or
    above. Last come all the negatives.
    """
    scores, present = -scores[among], present[among]
    levels = np.unique(scores[present])
    # Negatives between two positives' scores are alike, so this costs one pass over the cases.
    before = np.searchsorted(levels, scores)
    place = 2 * before + (levels.take(before, mode="clip") == scores)
    places = 2 * len(levels) + 1
    bins = np.where(present, places + before, place)
    sums = resample.sums(bins, places + len(levels), among=among).T
    negatives = sums[:places].cumsum(axis=0)
    return sums[places:], sums[1:places:2], negatives[1::2], negatives[-1]
