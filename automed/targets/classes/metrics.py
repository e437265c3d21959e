"""The metrics of classes, for many draws at once. What is undefined is NaN."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from automed.arrays import Array
from automed.targets.classes.calibration_error import calibration_error
from automed.targets.classes.objective import FLOOR
from automed.targets.predictions import Predictions
from automed.targets.ranking import auc, auc_with_unseen
from automed.targets.resampling import Resample, Unseen, mean_of_defined, ratio

_FEW_GROUPS = 10


class Counts(NamedTuple):
    """True and false positives and negatives of each class against the rest: draws × classes."""

    tp: Array
    fn: Array
    fp: Array
    tn: Array

    def plus(self, other: "Counts") -> "Counts":
        """The counts of both together."""
        return Counts(*map(np.add, self, other))


_RATES: dict[str, Callable[[Counts], Array]] = {
    "sensitivity": lambda c: ratio(c.tp, c.tp + c.fn),
    "specificity": lambda c: ratio(c.tn, c.tn + c.fp),
    "precision": lambda c: ratio(c.tp, c.tp + c.fp),
    "npv": lambda c: ratio(c.tn, c.tn + c.fn),
    "f1": lambda c: ratio(2 * c.tp, 2 * c.tp + c.fp + c.fn),
    "false_positive_rate": lambda c: ratio(c.fp, c.tn + c.fp),
}
PER_CLASS = (*_RATES, "auc")
OVERALL = (
    "accuracy",
    "balanced_accuracy",
    *PER_CLASS,
    "mcc",
    "brier",
    "calibration_error",
    "log_loss",
)


class Metrics:
    """The metrics of some predictions in each draw. Only what is asked for is computed."""

    def __init__(self, predictions: Predictions, resample: Resample, positive: int | None) -> None:
        self._predictions, self._resample, self._positive = predictions, resample, positive
        self._classes = predictions.outputs.shape[1]
        self._present = np.unique(predictions.labels)
        self._seen = self._count_seen()
        self._of_each_class = self._unseen_groups(np.equal)
        self._unseen = self._count_one_unseen()
        self._counts = self._seen.plus(self._unseen)

    def overall(self, name: str) -> Array:
        """A metric of all classes together, with one unseen group of a random class."""
        counts, outputs, labels = self._counts, self._predictions.outputs, self._predictions.labels
        match name:
            case "accuracy":
                return counts.tp.sum(axis=1) / (counts.tp + counts.fn).sum(axis=1)
            case "balanced_accuracy":
                return self.overall("sensitivity")
            case "mcc":
                return _matthews(self._seen, counts)
            case "brier":
                scale = 2 if self._classes == 2 else 1
                squared = ((outputs - np.eye(self._classes)[labels]) ** 2).sum(axis=1)
                return self._mean_loss(squared, unseen_error=1) / scale
            case "log_loss":
                right = outputs[np.arange(len(labels)), labels].clip(FLOOR)
                return self._mean_loss(-np.log(right), unseen_error=np.log(2 * self._classes))
            case "calibration_error":
                return calibration_error(self._predictions, self._resample, self._positive)
            case "precision" | "f1":  # a class that is never called counts as 0
                return self._mean_over_classes(np.nan_to_num(self._rate(name, self._unseen)))
        return self._mean_over_classes(self._rate(name, self._unseen))

    def per_class(self, names: Sequence[str] = PER_CLASS) -> dict[str, Array]:
        """Each class against the rest, with an unseen group on either side: draws × classes."""
        own, rest = self._of_each_class, self._unseen_groups(np.not_equal)
        unseen = Counts(tp=own.right, fn=own.wrong, fp=rest.wrong, tn=rest.right)
        return {name: self._rate(name, unseen) for name in names}

    def _count_seen(self) -> Counts:
        labels, predicted = self._predictions.labels, self._predictions.predicted
        wrong, sums = labels != predicted, self._resample.sums
        tp, fn = np.hsplit(sums(labels + self._classes * wrong, 2 * self._classes), 2)
        return _with_negatives(tp, fn, sums(predicted, self._classes, wrong))

    def _unseen_groups(self, relation: np.ufunc) -> Unseen:
        labels = self._predictions.labels
        each = [self._resample.unseen(relation(labels, k)) for k in range(self._classes)]
        return Unseen(*(np.transpose(side) for side in zip(*each, strict=True)))

    def _count_one_unseen(self) -> Counts:
        classes = np.arange(self._classes)
        label = self._resample.choice(self._present)
        mistaken_for = (label + self._resample.choice(classes[1:])) % self._classes
        is_label, is_called = ((classes[:, None] == each).T for each in (label, mistaken_for))
        tp, fn = (weight * is_label for weight in self._of_each_class)
        return _with_negatives(tp, fn, fn.sum(axis=1, keepdims=True) * is_called)

    def _rate(self, name: str, unseen: Counts) -> Array:
        if name != "auc":
            return _RATES[name](self._seen.plus(unseen))
        return auc_with_unseen(
            self._seen_auc,
            positives=self._seen.tp + self._seen.fn,
            negatives=self._seen.tn + self._seen.fp,
            positive=Unseen(right=unseen.tp, wrong=unseen.fn),
            negative=Unseen(right=unseen.tn, wrong=unseen.fp),
        )

    @cached_property
    def _seen_auc(self) -> Array:
        outputs, labels = self._predictions.outputs, self._predictions.labels

        def of_class(k: int) -> Array:
            has, folds = labels == k, self._predictions.folds
            return auc(outputs[:, k], has, ~has, resample=self._resample, folds=folds)

        if self._positive is not None:  # it is the same for both
            return np.tile(of_class(self._positive), (2, 1)).T
        return np.transpose([of_class(k) for k in range(self._classes)])

    def _mean_loss(self, losses: Array, unseen_error: float) -> Array:
        total = self._resample.weights @ losses + unseen_error * self._unseen.fn.sum(axis=1)
        return np.asarray(total / (self._counts.tp + self._counts.fn).sum(axis=1))

    def _mean_over_classes(self, rates: Array) -> Array:
        return mean_of_defined(rates[:, self._present], self._class_weights)

    @cached_property
    def _class_weights(self) -> Array:
        """How much each class that has cases counts toward a mean, in each draw.

        A class of one or two groups barely varies when they are reweighed among themselves. So a
        small class counts by the weight that it drew, which resamples its groups against those of
        the other classes, as surveys do with strata too small for a variance of their own.
        """
        labels, weights = self._predictions.labels, np.ones_like(self._counts.tp)
        for k in self._present if self._resample.rng else ():
            groups = self._resample.groups[labels == k]
            if len(np.unique(groups)) < _FEW_GROUPS:
                weights[:, k] = (self._counts.tp[:, k] + self._counts.fn[:, k]) / len(groups)
        return weights[:, self._present]


def _with_negatives(tp: Array, fn: Array, fp: Array) -> Counts:
    return Counts(tp, fn, fp, ((tp + fn).sum(axis=1, keepdims=True) - tp - fn - fp).clip(0))


def _matthews(seen: Counts, with_unseen: Counts) -> Array:
    """MCC is Cohen's kappa, times a factor that grows as calls and labels differ in their shares.

    The unseen group is kept out of that factor, through which its errors would raise the score.
    """
    _, possible, spread = _agreement(seen)
    factor = np.nan_to_num(ratio(possible, spread), nan=1)
    return np.nan_to_num(factor * ratio(*_agreement(with_unseen)[:2])).clip(-1, 1)


def _agreement(counts: Counts) -> tuple[Array, Array, Array]:
    """The agreement beyond chance, what kappa divides it by, and what MCC does."""
    total = (counts.tp + counts.fn).sum(axis=1, keepdims=True)
    actual, called = (counts.tp + counts.fn) / total, (counts.tp + counts.fp) / total
    chance = (actual * called).sum(axis=1)
    spread = (1 - (called**2).sum(axis=1)) * (1 - (actual**2).sum(axis=1))
    return (counts.tp / total).sum(axis=1) - chance, 1 - chance, np.sqrt(spread * (spread > 1e-14))
