"""How well several things are each told from their absence, such as labels or grades past a cut."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from automed.arrays import Array
from automed.targets.predictions import BinaryPredictions
from automed.targets.ranking import auc, auc_with_unseen, by_level
from automed.targets.resampling import Resample, Unseen, mean_of_defined, ratio

LEAST_GROUPS = 3
"""With fewer on either side, a thing is too rare to count toward a mean."""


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
