"""How risks of an event are scored."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from automed.arrays import Array
from automed.recipe.schema import Evaluation
from automed.targets.calibration_line import CalibrationLine, logistic_line
from automed.targets.predictions import BinaryPredictions, Predictions
from automed.targets.resampling import Resample
from automed.targets.scorer import Scorer
from automed.targets.survival.metrics import (
    Metrics,
    deviance_residuals,
    kaplan_meier,
    log_rank,
    status_at,
)
from automed.targets.survival.objective import RISK_GROUPS

if TYPE_CHECKING:
    from automed.targets.survival.target import Survival


class SurvivalScorer(Scorer):
    headline = ("c_index", "uno_c")
    search_metrics = ("c_index", "uno_c")
    compared = ("c_index", "uno_c")
    curve_metric = "c_index"
    audit_metric = "c_index"
    target: Survival

    def measure(
        self, predictions: Predictions, resample: Resample, names: Sequence[str] | None = None
    ) -> dict[str, Array]:
        until = {"c_index": None, "uno_c": max(self.target.horizons, default=np.inf)}
        metrics = Metrics(predictions, resample)
        return {name: metrics.concordance(until[name]) for name in names or until}

    def measure_all(
        self, predictions: Predictions, resample: Resample, options: Evaluation
    ) -> dict[str, Any]:
        metrics, horizons = Metrics(predictions, resample), []
        for time, free in zip(self.target.horizons, predictions.outputs.T[1:], strict=True):
            status = status_at(predictions.labels, time)
            counts = {"events": int(np.sum(status == 1)), "event_free": int(np.sum(status == 0))}
            horizons.append({"time": time, **counts, **metrics.at(time, free)})
        return {**self.measure(predictions, resample), "horizons": horizons}

    def statistics(self, predictions: Predictions) -> dict[str, Any]:
        labels, horizons = predictions.labels, self.target.horizons
        groups = {name: labels[predictions.predicted == at] for at, name in enumerate(RISK_GROUPS)}
        low, *_, high = groups.values()
        is_testable = len(low) and len(high) and len(set(predictions.groups)) == len(labels)
        return {
            "events": int(labels[:, 1].sum()),
            "risk_groups": {k: _group(own, horizons) for k, own in groups.items() if len(own)},
            "log_rank_p": log_rank(low, high) if is_testable else None,
        }

    def calibration_lines(self, predictions: Predictions) -> dict[str, CalibrationLine]:
        metrics, lines = Metrics(predictions, Resample.once(predictions.groups)), {}
        for time, free in zip(self.target.horizons, predictions.outputs.T[1:], strict=True):
            binary = BinaryPredictions(status_at(predictions.labels, time), 1 - free, free < 0.5)
            if binary.has_both_sides:
                [weights] = metrics.censoring_weights(time)
                lines[self.target.time_in_words(time)] = logistic_line(binary, weights)
        return lines

    def random_predictions(self, cases: int, rng: np.random.Generator) -> Predictions:
        times = rng.exponential(max(self.target.horizons, default=1), cases)
        outputs, rows = rng.random((cases, 1 + len(self.target.horizons))), np.arange(cases)
        return Predictions(np.c_[times, rows % 2], outputs, rows % len(RISK_GROUPS), rows)

    def chance(self, labels: Array) -> float:
        return 0.5

    def smooth_loss(self, predictions: Predictions, metric: str) -> float:
        """The mean Brier score of the horizons."""
        metrics = Metrics(predictions, Resample.once(predictions.groups))
        scores = map(metrics.brier, self.target.horizons, predictions.outputs.T[1:])
        return float(np.mean(list(scores)))

    def disagreement(self, predictions: Predictions) -> Array:
        return np.abs(deviance_residuals(predictions))


def _group(follow_up: Array, horizons: Sequence[float]) -> dict[str, Any]:
    shares = kaplan_meier(follow_up, np.array(horizons)).T.tolist()
    return {
        "n": len(follow_up),
        "events": int(follow_up[:, 1].sum()),
        "event_free": [dict(zip(("value", "low", "high"), own, strict=True)) for own in shares],
    }
