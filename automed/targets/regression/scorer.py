"""How estimates of a number are scored."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from automed.arrays import Array
from automed.recipe.schema import Evaluation
from automed.targets.predictions import Predictions
from automed.targets.regression.metrics import measure
from automed.targets.resampling import Resample
from automed.targets.scorer import Scorer

if TYPE_CHECKING:
    from automed.targets.regression.target import Regression

    pass


@dataclass(frozen=True)
class NumberScorer(Scorer):
    """The scorer for a measurement."""

    headline: ClassVar = ("mae", "rmse", "r2", "coverage")
    search_metrics: ClassVar = ("mae", "rmse")
    compared: ClassVar = ("mae", "rmse")
    curve_metric: ClassVar = "mae"
    audit_metric: ClassVar = "r2"

    target: Regression

    def measure(
        self, predictions: Predictions, resample: Resample, names: Sequence[str] | None = None
    ) -> dict[str, Array]:
        drawn = measure(predictions, resample)
        return {name: drawn[name] for name in names or drawn}

    def measure_all(
        self, predictions: Predictions, resample: Resample, options: Evaluation
    ) -> dict[str, Array]:
        return measure(predictions, resample)

    def section(
        self, predictions: Predictions, estimates: Mapping[str, Any], options: Evaluation
    ) -> dict[str, Any]:
        widths = predictions.outputs[:, 2] - predictions.outputs[:, 1]
        return {**estimates, "interval_width": float(widths.mean())}

    def random_predictions(self, cases: int, rng: np.random.Generator) -> Predictions:
        labels, values = rng.normal(size=(2, cases))
        return Predictions(labels, np.add.outer(values, [0, -1, 1]), values, np.arange(cases))

    def unit(self, labels: Array) -> float:
        """The error of always guessing the median."""
        return float(np.abs(labels - np.median(labels)).mean()) or 1.0

    def disagreement(self, predictions: Predictions) -> Array:
        return np.abs(predictions.predicted - predictions.labels)

    def as_outputs(self, called: Array) -> Array:
        return self.target.objective.uncalibrated(called[:, None])[0]
