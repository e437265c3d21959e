"""The metrics of classes, for many draws at once. An undefined one is NaN."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from automed.arrays import Array
from automed.plugin.probabilities import class_weights
from automed.recipe.schema import Evaluation
from automed.targets.detection import auc, auc_with_unseen
from automed.targets.predictions import BinaryPredictions, Predictions
from automed.targets.resampling import Resample, Unseen, mean_of_defined, ratio
from automed.targets.scorer import Scorer

BINARY_RATES = ("sensitivity", "specificity")
"""The metrics that, with two classes, are the positive class's."""
FLOOR = 1e-12
_UNEVEN = 1.25
"""Classes count as equally common until one has this many times the cases of another."""
_FEW_GROUPS = 10
_BINS = 10
_CLEAR_GAP = 3
"""The standard errors past which a bin's gap is not put down to chance."""
_LEAST_SHARE = 0.1
"""Classes that are the likeliest less often than this share their bins, which would be too thin."""


class ClassScorer(Scorer):
    headline = ("accuracy", "balanced_accuracy", "auc", "mcc")
    search_metrics = ("balanced_accuracy", "accuracy", "auc", "mcc", "log_loss")
    compared = ("accuracy", "auc")
    curve_metric = "auc"
    audit_metric = "balanced_accuracy"

    @property
    def reader_metrics(self) -> tuple[str, ...]:
        return ("accuracy", "balanced_accuracy") if self.positive is None else BINARY_RATES

    def comparison_metrics(self, labels: Array, options: Evaluation) -> tuple[str, str]:
        """Accuracy would reward passing over a rare class, or the sensitivity asked for."""
        misleads = options.sensitivity or are_uneven(labels, len(self.classes))
        return ("auc", "balanced_accuracy") if misleads else self.compared

    def measure(
        self, predictions: Predictions, resample: Resample, names: Sequence[str] | None = None
    ) -> dict[str, Array]:
        metrics = Metrics(predictions, resample, self.positive)
        drawn = {name: metrics.overall(name) for name in names or OVERALL}
        rates = [name for name in BINARY_RATES if name in drawn]
        if rates and self.positive is not None:
            drawn |= {name: own[:, self.positive] for name, own in metrics.per_class(rates).items()}
        return drawn

    def measure_all(
        self, predictions: Predictions, resample: Resample, options: Evaluation
    ) -> dict[str, Any]:
        """The rates are the positive class's if there is one, and else means over the classes."""
        metrics = Metrics(predictions, resample, self.positive)
        rates, counts = metrics.per_class(), self.target.counts(predictions.labels)
        drawn: dict[str, Any] = {name: metrics.overall(name) for name in OVERALL}
        drawn["per_class"] = {
            label: {"n": counts[label]} | {name: own[:, k] for name, own in rates.items()}
            for k, label in enumerate(self.classes)
        }
        if self.positive is not None:
            drawn |= {name: own[:, self.positive] for name, own in rates.items() if name != "auc"}
            if prevalence := options.prevalence:
                found = prevalence * drawn["sensitivity"]
                cleared = (1 - prevalence) * drawn["specificity"]
                drawn["at_prevalence"] = {
                    "prevalence": prevalence,
                    "ppv": ratio(found, found + (1 - prevalence) - cleared),
                    "npv": ratio(cleared, cleared + prevalence - found),
                }
        return drawn

    def statistics(self, predictions: Predictions) -> dict[str, Any]:
        return {"confusion": predictions.confusion()}

    def _binary(self, predictions: Predictions) -> dict[str, BinaryPredictions]:
        labels, outputs, called = predictions.labels, predictions.outputs, predictions.predicted
        return {
            self.classes[k]: BinaryPredictions((labels == k) * 1, outputs[:, k], called == k)
            for k in (range(len(self.classes)) if self.positive is None else [self.positive])
        }

    def chance(self, labels: Array) -> float:
        return 1 / len(np.unique(labels))

    def smooth_loss(self, predictions: Predictions, metric: str) -> float:
        right = predictions.outputs[np.arange(len(predictions)), predictions.labels]
        weights = class_weights(predictions.labels) if metric == "balanced_accuracy" else None
        return float(np.average(-np.log(right.clip(FLOOR)), weights=weights))

    def disagreement(self, predictions: Predictions) -> Array:
        return 1 - predictions.outputs[np.arange(len(predictions)), predictions.labels]

    def on_a_scale(self, ranks: Array, is_positive: Array) -> tuple[Array, Array]:
        if (k := self.positive) is None:
            return super().on_a_scale(ranks, is_positive)
        return np.c_[1 - ranks, ranks][:, [1 - k, k]], np.where(is_positive, k, 1 - k)


def are_uneven(labels: Array, classes: int) -> bool:
    """Whether some class is clearly more common than another."""
    counts = np.bincount(labels, minlength=classes).clip(0.5)
    return bool(counts.max() >= _UNEVEN * counts.min())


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


def calibration_error(predictions: Predictions, resample: Resample, positive: int | None) -> Array:
    """The mean gap between a probability and how often it came true, in each draw.

    It is the positive class's probability. Without one it is the likeliest class's, binned for
    each class apart, so that too much trust in one class cannot cancel too little in another.
    """
    outputs, cases = predictions.outputs, len(predictions)
    about = outputs.argmax(axis=1) if positive is None else np.full(cases, positive)
    stated = outputs[np.arange(cases), about]
    errors = stated - (predictions.labels == about)
    apart = np.where(np.bincount(about)[about] >= _LEAST_SHARE * cases, about, -1)
    tenth = np.minimum((stated * _BINS).astype(int), _BINS - 1)
    used, bins = np.unique(apart * _BINS + tenth, return_inverse=True)
    drawn = resample.sums(bins, len(used), errors) / resample.weights.sum(axis=1, keepdims=True)
    if resample.rng is None:
        return np.abs(drawn).sum(axis=1)

    # Noise in a bin adds to the error whatever its sign, so plain draws would all lie too high.
    # These take each gap's sign as true, and the lower half of them also allow that a gap which is
    # within its noise is nothing but noise.
    gaps = np.bincount(bins, errors) / cases
    signed = np.sign(gaps) * drawn
    noise = np.maximum(drawn.std(axis=0), np.sqrt(np.bincount(bins, stated * (1 - stated))) / cases)
    is_low = signed.sum(axis=1, keepdims=True) < np.abs(gaps).sum()
    doubted = is_low & (np.abs(gaps) < _CLEAR_GAP * noise)
    less_noise = np.abs(gaps) - noise * np.abs(resample.rng.normal(size=drawn.shape))
    return np.where(doubted, less_noise, signed).sum(axis=1).clip(0, 1)
