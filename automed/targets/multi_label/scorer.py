"""How predictions of several labels are scored."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from automed.arrays import Array
from automed.recipe.schema import Evaluation
from automed.targets.detection import Detection, means, scorable, too_rare
from automed.targets.link import log_losses, log_odds
from automed.targets.multi_label.lists import PRESENT, UNKNOWN
from automed.targets.predictions import BinaryPredictions, Predictions
from automed.targets.resampling import Resample, ratio
from automed.targets.scorer import Scorer


class LabelScorer(Scorer):
    headline = ("auc", "average_precision", "sensitivity", "specificity")
    search_metrics = ("auc", "average_precision", "log_loss")
    compared = ("auc", "average_precision")
    curve_metric = "auc"
    audit_metric = "auc"
    reader_metrics = ("sensitivity", "specificity")

    def measure(
        self, predictions: Predictions, resample: Resample, names: Sequence[str] | None = None
    ) -> dict[str, Array]:
        names = names or (*self.headline, "log_loss")
        detections = self._detections(predictions, resample)
        drawn = means(detections, [name for name in names if name != "log_loss"])
        if "log_loss" in names:
            known = predictions.labels != UNKNOWN
            losses = (known * log_losses(predictions.outputs, predictions.labels)).sum(axis=1)
            drawn["log_loss"] = ratio(resample.mean(losses), resample.mean(known.sum(axis=1)))
        return drawn

    def measure_all(
        self, predictions: Predictions, resample: Resample, options: Evaluation
    ) -> dict[str, Any]:
        detections, per_label = self._detections(predictions, resample), {}
        for label, truth, own in zip(self.classes, predictions.labels.T, detections, strict=True):
            counts = {"n": int(np.sum(truth == PRESENT)), "known": int(np.sum(truth != UNKNOWN))}
            per_label[label] = counts | {name: own.measure(name) for name in self.headline}
        rare = too_rare(self.classes, detections)
        return {**means(detections, self.headline), "per_label": per_label, "too_rare": rare}

    def chance(self, labels: Array) -> float:
        return 0.5

    def audited(self, predictions: Predictions, resample: Resample) -> dict[str, Array]:
        detections = self._detections(predictions, resample)
        each = zip(self.classes, detections, scorable(detections), strict=True)
        return {name: one.measure(self.audit_metric) for name, one, counts in each if counts}

    def random_predictions(self, cases: int, rng: np.random.Generator) -> Predictions:
        outputs, chances = rng.random((2, cases, len(self.classes)))
        labels, called = (chances < 0.2).astype(np.int8), (outputs < 0.2).astype(np.int8)
        return Predictions(labels, outputs, called, np.arange(cases))

    def smooth_loss(self, predictions: Predictions, metric: str) -> float:
        """The mean of each label's log loss, as a share of that of guessing its prevalence."""
        shares = []
        for truth, chances in zip(predictions.labels.T, predictions.outputs.T, strict=True):
            present, chances = truth[truth != UNKNOWN], chances[truth != UNKNOWN]
            if 0 < present.sum() < len(present):
                own, guessing = log_losses(chances, present), log_losses(present.mean(), present)
                shares.append(own.mean() / guessing.mean())
        return float(np.mean(shares)) if shares else 1.0

    def disagreement(self, predictions: Predictions) -> Array:
        """Counted from a label's prevalence, or else every case of a rare one would lead."""
        present, known = predictions.labels == PRESENT, predictions.labels != UNKNOWN
        prevalence = (present.sum(axis=0) + 0.5) / (known.sum(axis=0) + 1)
        evidence = log_odds(predictions.outputs) - log_odds(prevalence)
        wrong_side = present != (predictions.outputs > 0.5)
        return np.maximum(np.where(present, -evidence, evidence) * known * wrong_side, 0).max(1)

    def as_outputs(self, called: Array) -> Array:
        return (called == PRESENT).astype(float)

    def _binary(self, predictions: Predictions) -> dict[str, BinaryPredictions]:
        labels, outputs, called = predictions.labels, predictions.outputs, predictions.predicted
        return {
            name: BinaryPredictions(labels[:, k], outputs[:, k], called[:, k] == PRESENT)
            for k, name in enumerate(self.classes)
        }

    def _detections(self, predictions: Predictions, resample: Resample) -> list[Detection]:
        labels = self._binary(predictions).values()
        return [Detection(each, resample, folds=predictions.folds) for each in labels]
