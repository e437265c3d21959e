"""How predictions of several labels are scored."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from automed.arrays import Array
from automed.recipe.schema import Evaluation
from automed.targets.detection import Detection, means, scorable
from automed.targets.link import log_losses, log_odds
from automed.targets.multi_label.lists import PRESENT, UNKNOWN
from automed.targets.predictions import Predictions
from automed.targets.resampling import Resample, ratio
from automed.targets.scorer import Scorer

if TYPE_CHECKING:
    from automed.targets.multi_label.target import MultiLabel

    pass


@dataclass(frozen=True)
class LabelScorer(Scorer):
    """The scorer for any number of labels."""

    headline: ClassVar = ("auc", "average_precision", "sensitivity", "specificity")
    search_metrics: ClassVar = ("auc", "average_precision", "log_loss")
    compared: ClassVar = ("auc", "average_precision")
    curve_metric: ClassVar = "auc"
    audit_metric: ClassVar = "auc"

    target: MultiLabel

    @property
    def reader_metrics(self) -> tuple[str, ...]:
        return ("sensitivity", "specificity")

    def measure(
        self, predictions: Predictions, resample: Resample, names: Sequence[str] | None = None
    ) -> dict[str, Array]:
        names, detections = (
            names or (*self.headline, "log_loss"),
            _detections(predictions, resample),
        )
        drawn = dict(means(detections, [name for name in names if name != "log_loss"]))
        if "log_loss" in names:
            known, losses = (
                predictions.labels != UNKNOWN,
                log_losses(predictions.outputs, predictions.labels),
            )
            drawn["log_loss"] = ratio(
                resample.mean((known * losses).sum(axis=1)), resample.mean(known.sum(axis=1))
            )
        return drawn

    def measure_all(
        self, predictions: Predictions, resample: Resample, options: Evaluation
    ) -> dict[str, Array]:
        detections = _detections(predictions, resample)
        return dict(means(detections, self.headline)) | {
            f"per_label.{name}": np.column_stack([each.measure(name) for each in detections])
            for name in self.headline
        }

    def section(
        self, predictions: Predictions, estimates: Mapping[str, Any], options: Evaluation
    ) -> dict[str, Any]:
        counted = scorable(_detections(predictions, Resample.once(predictions.groups)))
        return {name: estimates[name] for name in self.headline} | {
            "per_label": {
                label: {"n": int(np.sum(truth == PRESENT)), "known": int(np.sum(truth != UNKNOWN))}
                | {name: estimates[f"per_label.{name}"][k] for name in self.headline}
                for k, (label, truth) in enumerate(
                    zip(self.target.classes, predictions.labels.T, strict=True)
                )
            },
            "too_rare": [
                n for n, counts in zip(self.target.classes, counted, strict=True) if not counts
            ],
        }

    def chance(self, labels: Array) -> float:
        return 0.5

    def audited(self, predictions: Predictions, resample: Resample) -> dict[str, Array]:
        detections = _detections(predictions, resample)
        each = zip(self.target.classes, detections, scorable(detections), strict=True)
        return {name: one.measure(self.audit_metric) for name, one, counts in each if counts}

    def random_predictions(self, cases: int, rng: np.random.Generator) -> Predictions:
        outputs, chances = rng.random((2, cases, self.target.objective.outputs))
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


def _detections(predictions: Predictions, resample: Resample) -> list[Detection]:
    each = zip(predictions.labels.T, predictions.outputs.T, predictions.predicted.T, strict=True)
    return [
        Detection(truth, scores, resample, called=called == 1, folds=predictions.folds)
        for truth, scores, called in each
    ]
