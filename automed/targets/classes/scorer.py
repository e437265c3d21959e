"""How predictions of classes are scored."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from automed.arrays import Array
from automed.recipe.schema import Evaluation
from automed.targets.classes.calibration import FLOOR, are_uneven
from automed.targets.classes.metrics import OVERALL, Metrics
from automed.targets.classes.presenter import BINARY_RATES
from automed.targets.classes.scores import ClassScores, arrange, measure_all
from automed.targets.predictions import Predictions
from automed.targets.resampling import Resample
from automed.targets.scorer import Scorer

if TYPE_CHECKING:
    from automed.targets.classes.target import Classes

    pass


@dataclass(frozen=True)
class ClassScorer(Scorer):
    """The scorer for one class to a case."""

    headline: ClassVar = ("accuracy", "balanced_accuracy", "auc", "mcc")
    search_metrics: ClassVar = ("balanced_accuracy", "accuracy", "auc", "mcc", "log_loss")
    compared: ClassVar = ("accuracy", "auc")
    curve_metric: ClassVar = "auc"
    audit_metric: ClassVar = "balanced_accuracy"

    target: Classes

    @property
    def reader_metrics(self) -> tuple[str, ...]:
        return ("accuracy", "balanced_accuracy") if self.target.positive is None else BINARY_RATES

    def comparison_metrics(self, labels: Array, options: Evaluation) -> tuple[str, str]:
        """Accuracy would reward passing over a rare class, or the sensitivity asked for."""
        misleads = options.sensitivity or are_uneven(labels, self.target.objective.outputs)
        return ("auc", "balanced_accuracy") if misleads else self.compared

    def measure(
        self, predictions: Predictions, resample: Resample, names: Sequence[str] | None = None
    ) -> dict[str, Array]:
        metrics = Metrics(predictions, resample, self.target.positive)
        drawn = {name: metrics.overall(name) for name in names or OVERALL}
        if self.target.positive is not None and (
            rates := [name for name in BINARY_RATES if name in drawn]
        ):
            drawn |= {
                name: each[:, self.target.positive]
                for name, each in metrics.per_class(rates).items()
            }
        return drawn

    def measure_all(
        self, predictions: Predictions, resample: Resample, options: Evaluation
    ) -> dict[str, Array]:
        metrics = Metrics(predictions, resample, self.target.positive)
        return measure_all(metrics, self.target.positive, options.prevalence)

    def section(
        self, predictions: Predictions, estimates: Mapping[str, Any], options: Evaluation
    ) -> ClassScores:
        return arrange(
            predictions, estimates, classes=self.target.classes, prevalence=options.prevalence
        )

    def random_predictions(self, cases: int, rng: np.random.Generator) -> Predictions:
        outputs, rows = (
            rng.dirichlet(np.ones(self.target.objective.outputs), cases),
            np.arange(cases),
        )
        return Predictions(
            rows % self.target.objective.outputs, outputs, outputs.argmax(axis=1), rows
        )

    def chance(self, labels: Array) -> float:
        return 1 / len(np.unique(labels))

    def smooth_loss(self, predictions: Predictions, metric: str) -> float:
        right = predictions.outputs[np.arange(len(predictions)), predictions.labels]
        weights = (
            self.target.objective.weights(predictions.labels)
            if metric == "balanced_accuracy"
            else None
        )
        return float(np.average(-np.log(right.clip(FLOOR)), weights=weights))

    def disagreement(self, predictions: Predictions) -> Array:
        return 1 - predictions.outputs[np.arange(len(predictions)), predictions.labels]

    def as_outputs(self, called: Array) -> Array:
        return self.target.objective.numbers(called)

    def on_a_scale(self, ranks: Array, is_positive: Array) -> tuple[Array, Array]:
        if (k := self.target.positive) is None:
            return super().on_a_scale(ranks, is_positive)
        return np.c_[1 - ranks, ranks][:, [1 - k, k]], np.where(is_positive, k, 1 - k)
