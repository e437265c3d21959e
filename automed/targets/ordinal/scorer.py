"""How predicted grades are scored."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from automed.arrays import Array
from automed.recipe.schema import Evaluation
from automed.targets.detection import Detection, means, scorable
from automed.targets.link import log_losses
from automed.targets.ordinal.calibration import (
    chances_above,
    expected_grades,
)
from automed.targets.predictions import Predictions
from automed.targets.presentation import confusion
from automed.targets.resampling import Resample, ratio
from automed.targets.scorer import Scorer

if TYPE_CHECKING:
    from automed.targets.ordinal.target import Ordinal

    pass

_OVERALL = ("kappa", "mae", "accuracy", "within_one", "auc")
_UNSEEN_ERROR = 2
"""The error, in grades, of an unseen group where it is wrong, if the scale allows."""


@dataclass(frozen=True)
class GradeScorer(Scorer):
    """The scorer for an ordered grade."""

    headline: ClassVar = ("kappa", "mae", "accuracy", "auc")
    search_metrics: ClassVar = (*headline, "log_loss")
    compared: ClassVar = ("kappa", "auc")
    curve_metric: ClassVar = "kappa"
    audit_metric: ClassVar = "kappa"

    target: Ordinal

    @property
    def reader_metrics(self) -> tuple[str, ...]:
        return ("kappa", "mae")

    def measure(
        self, predictions: Predictions, resample: Resample, names: Sequence[str] | None = None
    ) -> dict[str, Array]:
        names, drawn = names or (*_OVERALL, "log_loss"), self._agreement(predictions, resample)
        if "auc" in names:
            drawn |= means(_cuts(predictions, resample), ["auc"], alike=True)
        if "log_loss" in names:  # the mean of that at the cuts
            above = predictions.labels[:, None] > np.arange(len(self.target.classes) - 1)
            losses = log_losses(chances_above(predictions.outputs), above)
            drawn["log_loss"] = resample.mean(losses.mean(axis=1))
        return {name: drawn[name] for name in names}

    def measure_all(
        self, predictions: Predictions, resample: Resample, options: Evaluation
    ) -> dict[str, Array]:
        drawn, cuts = self._agreement(predictions, resample), _cuts(predictions, resample)
        each = np.column_stack([cut.measure("auc") for cut in cuts])
        return {**drawn, **means(cuts, ["auc"], alike=True), "per_cut.auc": each}

    def section(
        self, predictions: Predictions, estimates: Mapping[str, Any], options: Evaluation
    ) -> dict[str, Any]:
        counted = scorable(_cuts(predictions, Resample.once(predictions.groups)))
        return {name: estimates[name] for name in _OVERALL} | {
            "confusion": confusion(predictions, len(self.target.classes)),
            "per_cut": {
                grade: {"n": int(np.sum(predictions.labels > k)), "auc": auc}
                for k, (grade, auc) in enumerate(
                    zip(self.target.classes[1:], estimates["per_cut.auc"], strict=True)
                )
            },
            "too_rare": [
                n for n, ok in zip(self.target.classes[1:], counted, strict=True) if not ok
            ],
        }

    def random_predictions(self, cases: int, rng: np.random.Generator) -> Predictions:
        outputs, rows = rng.dirichlet(np.ones(len(self.target.classes)), cases), np.arange(cases)
        return Predictions(rows % len(self.target.classes), outputs, outputs.argmax(axis=1), rows)

    def smooth_loss(self, predictions: Predictions, metric: str) -> float:
        return self.values(predictions, ["log_loss"])["log_loss"]

    def disagreement(self, predictions: Predictions) -> Array:
        return np.abs(expected_grades(predictions.outputs) - predictions.labels)

    def as_outputs(self, called: Array) -> Array:
        return np.eye(len(self.target.classes))[called]

    def _agreement(self, predictions: Predictions, resample: Resample) -> dict[str, Array]:
        true, called = predictions.labels, predictions.predicted
        errors, unseen = np.abs(true - called), resample.unseen(np.ones(len(true), bool))
        wrong = min(len(self.target.classes) - 1, _UNSEEN_ERROR)
        by_chance = resample.mean(true**2 + called**2)
        by_chance -= 2 * resample.mean(true) * resample.mean(called)
        squared = resample.mean_loss(errors**2, unseen, wrong**2)
        return {
            "kappa": (1 - ratio(squared, by_chance * resample.spread_factor(true))).clip(-1, 1),
            "mae": resample.mean_loss(errors, unseen, wrong),
            "accuracy": 1 - resample.mean_loss(errors > 0, unseen, 1),
            "within_one": 1 - resample.mean_loss(errors > 1, unseen, len(self.target.classes) > 2),
        }


def _cuts(predictions: Predictions, resample: Resample) -> list[Detection]:
    luck = [resample.unseen(np.ones(len(predictions), bool)) for _ in range(2)]  # one score for all
    return [
        Detection(predictions.labels > cut, chances, resample, folds=predictions.folds, luck=luck)
        for cut, chances in enumerate(chances_above(predictions.outputs).T)
    ]
