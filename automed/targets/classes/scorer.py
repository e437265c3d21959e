"""How predictions of classes are scored."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from automed.arrays import Array
from automed.plugin.probabilities import class_weights
from automed.recipe.schema import Evaluation
from automed.targets.classes.metrics import OVERALL, Metrics
from automed.targets.classes.objective import FLOOR, are_uneven
from automed.targets.predictions import BinaryPredictions, Predictions
from automed.targets.resampling import Resample, ratio
from automed.targets.scorer import Scorer

BINARY_RATES = ("sensitivity", "specificity")
"""The metrics that, with two classes, are the positive class's."""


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
