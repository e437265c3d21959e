"""How risks of an event are scored."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from automed.arrays import Array
from automed.recipe.schema import Evaluation
from automed.targets.predictions import Predictions
from automed.targets.resampling import Resample
from automed.targets.scorer import Scorer
from automed.targets.survival.calibration import RISK_GROUPS
from automed.targets.survival.kaplan_meier import kaplan_meier, log_rank
from automed.targets.survival.metrics import AT_A_HORIZON, Metrics, deviance_residuals, status_at

if TYPE_CHECKING:
    from automed.targets.survival.target import Survival


@dataclass(frozen=True)
class SurvivalScorer(Scorer):
    """The scorer for a time to an event."""

    headline: ClassVar = ("c_index", "uno_c")
    search_metrics: ClassVar = ("c_index", "uno_c")
    compared: ClassVar = ("c_index", "uno_c")
    curve_metric: ClassVar = "c_index"
    audit_metric: ClassVar = "c_index"
    target: Survival

    def measure(
        self, predictions: Predictions, resample: Resample, names: Sequence[str] | None = None
    ) -> dict[str, Array]:
        until = {"c_index": None, "uno_c": max(self.target.horizons, default=np.inf)}
        metrics = Metrics(predictions, resample)
        return {name: metrics.concordance(until[name]) for name in names or until}

    def measure_all(
        self, predictions: Predictions, resample: Resample, options: Evaluation
    ) -> dict[str, Array]:
        metrics = Metrics(predictions, resample)
        each = list(map(metrics.at, self.target.horizons, predictions.outputs.T[1:]))
        by_horizon = {name: np.column_stack([own[name] for own in each]) for name in AT_A_HORIZON}
        return self.measure(predictions, resample) | by_horizon

    def section(
        self, predictions: Predictions, estimates: Mapping[str, Any], options: Evaluation
    ) -> dict[str, Any]:
        labels, horizons = predictions.labels, self.target.horizons
        groups = {name: labels[predictions.predicted == at] for at, name in enumerate(RISK_GROUPS)}
        low, high = groups[RISK_GROUPS[0]], groups[RISK_GROUPS[-1]]
        is_testable = len(low) and len(high) and len(set(predictions.groups)) == len(labels)
        return {
            "events": int(labels[:, 1].sum()),
            **{name: estimates[name] for name in self.headline},
            "horizons": [
                {
                    "time": horizon,
                    "events": int(np.sum(status_at(labels, horizon) == 1)),
                    "event_free": int(np.sum(status_at(labels, horizon) == 0)),
                    **{name: estimates[name][at] for name in AT_A_HORIZON},
                }
                for at, horizon in enumerate(horizons)
            ],
            "risk_groups": {
                name: _group(own, horizons) for name, own in groups.items() if len(own)
            },
            "log_rank_p": log_rank(low, high) if is_testable else None,
        }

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
