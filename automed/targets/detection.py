"""How well something is told from its absence: a class, a label, or a grade past a cut.

Under cross-validation each fold's model has a scale of its own, so cases are ranked only against
those of their own fold.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from automed.arrays import Array
from automed.targets.predictions import BinaryPredictions
from automed.targets.resampling import Resample, Unseen, mean_of_defined, ratio

LEAST_GROUPS = 3
"""The least count on either side for a thing to count toward a mean."""


class Detection:
    """One thing's metrics in each draw, with or without an unseen group on either side."""

    def __init__(
        self,
        binary: BinaryPredictions,
        resample: Resample,
        *,
        folds: Array | None = None,
        luck: Sequence[Unseen] = (),
    ) -> None:
        """With `luck`, the two unseen groups are wrong in the same draws as those two are."""
        self._binary, self.resample, self._folds = binary, resample, folds
        self._positive, self._negative = binary.present, binary.absent
        self._unseen = [resample.unseen(self._positive), resample.unseen(self._negative)]
        for side, other in enumerate(luck):
            weight, wrong = sum(self._unseen[side]), other.wrong > 0
            self._unseen[side] = Unseen(weight * ~wrong, weight * wrong)

    @cached_property
    def groups(self) -> int:
        """How many groups the rarer side has."""
        sides = self._positive, self._negative
        return min(len(np.unique(self.resample.groups[side])) for side in sides)

    def measure(self, name: str, with_unseen: bool = True) -> Array:
        """AUC, average precision, sensitivity or specificity."""
        nothing = Unseen(*np.zeros((2, len(self.resample))))
        positive, negative = self._unseen if with_unseen else (nothing, nothing)
        if name == "sensitivity":
            return self._rate(self._positive, True, positive)
        if name == "specificity":
            return self._rate(self._negative, False, negative)
        if not self.groups:
            return np.full(len(self.resample), np.nan)
        if name == "auc":
            return self._auc(positive, negative)
        drawn = self._average_precision(positive, negative)
        if self.resample.rng:
            # A sample overstates it, by about as much as draws overstate the sample's.
            seen = self._average_precision(nothing, nothing)
            drawn -= 2 * (seen.mean() - self._own_average_precision)
        return drawn.clip(0, 1)

    @cached_property
    def _own_average_precision(self) -> float:
        once = Detection(self._binary, Resample.once(self.resample.groups))
        return float(once.measure("average_precision")[0])

    def narrowing(self, name: str) -> float:
        """How many times too narrowly a metric varies, when few groups are reweighed."""
        side = {"sensitivity": self._positive, "specificity": self._negative}.get(name)
        groups = self.groups if side is None else len(np.unique(self.resample.groups[side]))
        return float(np.sqrt((groups + self.resample.variance) / max(groups - 1, 1)))

    def _rate(self, side: Array, wanted: bool, unseen: Unseen) -> Array:
        weights = self.resample.weights
        right = weights @ (side & (self._binary.called == wanted)).astype(float)
        return ratio(right + unseen.right, weights @ side.astype(float) + sum(unseen))

    @cached_property
    def _seen_auc(self) -> Array:
        sides = self._positive, self._negative
        return auc(self._binary.chances, *sides, resample=self.resample, folds=self._folds)

    def _auc(self, positive: Unseen, negative: Unseen) -> Array:
        sides = np.column_stack([self._positive, self._negative]).astype(float)
        positives, negatives = (self.resample.weights @ sides).T
        return auc_with_unseen(
            self._seen_auc,
            positives=positives,
            negatives=negatives,
            positive=positive,
            negative=negative,
        )

    @cached_property
    def _by_level(self) -> tuple[Array, Array, Array, Array]:
        return by_level(self._binary.chances, self._positive, self._binary.known, self.resample)

    def _average_precision(self, positive: Unseen, negative: Unseen) -> Array:
        positives, _, reached, negatives = self._by_level
        found = positives.cumsum(axis=0) + positive.right
        precision = found / np.maximum(found + reached + negative.wrong, 1e-300)
        everyone = found[-1] + positive.wrong
        total = np.einsum("ld,ld->d", positives, precision) + positive.right
        total += positive.wrong * ratio(everyone, everyone + negatives + sum(negative))
        return ratio(total, everyone)


def scorable(detections: Sequence[Detection]) -> list[bool]:
    """Whether each detection counts in a mean. If all are too rare, those with both sides do."""
    groups = [each.groups for each in detections]
    least = LEAST_GROUPS if max(groups) >= LEAST_GROUPS else 1
    return [count >= least for count in groups]


def too_rare(names: Sequence[str], detections: Sequence[Detection]) -> list[str]:
    """The names of the detections that count in no mean."""
    return [name for name, counts in zip(names, scorable(detections), strict=True) if not counts]


def means(
    detections: Sequence[Detection], names: Sequence[str], *, alike: bool = False
) -> dict[str, Array]:
    """Each metric's mean over the detections that count. Those that share a score are `alike`."""
    counted = [d for d, counts in zip(detections, scorable(detections), strict=True) if counts]
    if not counted:
        return {name: np.nan * detections[0].measure("auc") for name in names}
    if alike or not counted[0].resample.rng:
        drawn = {name: np.column_stack([each.measure(name) for each in counted]) for name in names}
        return {name: mean_of_defined(each) for name, each in drawn.items()}
    return {name: _mean_of_unlike(counted, name) for name in names}


def _mean_of_unlike(detections: Sequence[Detection], name: str) -> Array:
    """Independent errors average out in a mean, so each must have its true spread and no bias."""
    terms = []
    for each in detections:
        drawn, seen = each.measure(name), each.measure(name, with_unseen=False)
        # Unseen groups pull toward chance. That must shrink as the spread of the mean does.
        pull = np.nan_to_num(drawn - seen).mean() * (1 - len(detections) ** -0.5)
        terms.append(drawn - pull + (each.narrowing(name) - 1) * (seen - seen.mean()))
    return np.asarray(np.mean(terms, axis=0).clip(0, 1))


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
