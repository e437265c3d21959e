"""How estimates of a number are scored."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from automed.arrays import Array
from automed.targets.calibration_line import CalibrationLine, straight_line
from automed.targets.predictions import Predictions
from automed.targets.resampling import Resample, ratio
from automed.targets.scorer import Scorer

_UNSEEN_ERROR = 1.5
"""An unseen group that is wrong is out by so many times the largest error that was seen."""


class NumberScorer(Scorer):
    headline = ("mae", "rmse", "r2", "coverage")
    search_metrics = ("mae", "rmse")
    compared = ("mae", "rmse")
    curve_metric = "mae"
    audit_metric = "r2"

    def measure(
        self, predictions: Predictions, resample: Resample, names: Sequence[str] | None = None
    ) -> dict[str, Array]:
        labels, (_, low, high) = predictions.labels, predictions.outputs.T
        errors, unseen = predictions.predicted - labels, resample.unseen()

        def mean_size(values: Array, power: int) -> Array:
            sizes = np.abs(values)
            return resample.mean_loss(sizes**power, unseen, (_UNSEEN_ERROR * sizes.max()) ** power)

        squared, spread = mean_size(errors, 2), labels.std()
        # About the one mean, since a draw's own would shrink the variance a second time.
        variance = resample.mean(((labels - labels.mean()) / (spread or 1)) ** 2)
        variance *= resample.spread_factor(labels)
        drawn = {
            "mae": mean_size(errors, 1),
            "rmse": np.sqrt(squared),
            "r2": 1 - ratio(squared / (spread or 1) ** 2, variance),
            "baseline_mae": mean_size(labels - np.median(labels), 1),
            "bias": resample.mean_of_known(errors),
            "coverage": 1 - resample.mean_loss((labels < low) | (labels > high), unseen, 1),
        }
        return {name: drawn[name] for name in names or drawn}

    def statistics(self, predictions: Predictions) -> dict[str, Any]:
        _, low, high = predictions.outputs.T
        return {"interval_width": float(np.mean(high - low))}

    def calibration_lines(self, predictions: Predictions) -> dict[str, CalibrationLine]:
        return {"estimate": straight_line(predictions.labels, predictions.predicted)}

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
