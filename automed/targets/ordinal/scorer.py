"""How predicted grades are scored."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from automed.arrays import Array
from automed.recipe.schema import Evaluation
from automed.targets.detection import Detection, means, too_rare
from automed.targets.link import log_losses
from automed.targets.ordinal.objective import chances_above, expected_grades
from automed.targets.predictions import BinaryPredictions, Predictions
from automed.targets.resampling import Resample, ratio
from automed.targets.scorer import Scorer

_OVERALL = ("kappa", "mae", "accuracy", "within_one", "auc")
_UNSEEN_ERROR = 2
"""The error, in grades, of an unseen group where it is wrong, if the scale allows."""


class GradeScorer(Scorer):
    headline = ("kappa", "mae", "accuracy", "auc")
    search_metrics = (*headline, "log_loss")
    compared = ("kappa", "auc")
    curve_metric = "kappa"
    audit_metric = "kappa"
    reader_metrics = ("kappa", "mae")

    def measure(
        self, predictions: Predictions, resample: Resample, names: Sequence[str] | None = None
    ) -> dict[str, Array]:
        names, drawn = names or (*_OVERALL, "log_loss"), self._agreement(predictions, resample)
        if "auc" in names:
            drawn |= means(self._cuts(predictions, resample), ["auc"], alike=True)
        if "log_loss" in names:  # the mean of that at the cuts
            above = predictions.labels[:, None] > np.arange(len(self.classes) - 1)
            losses = log_losses(chances_above(predictions.outputs), above)
            drawn["log_loss"] = resample.mean(losses.mean(axis=1))
        return {name: drawn[name] for name in names}

    def measure_all(
        self, predictions: Predictions, resample: Resample, options: Evaluation
    ) -> dict[str, Any]:
        drawn, cuts = self._agreement(predictions, resample), self._cuts(predictions, resample)
        drawn |= means(cuts, ["auc"], alike=True)
        per_cut = {
            grade: {"n": int(np.sum(predictions.labels > k)), "auc": cuts[k].measure("auc")}
            for k, grade in enumerate(self.classes[1:])
        }
        return {**drawn, "per_cut": per_cut, "too_rare": too_rare(self.classes[1:], cuts)}

    def statistics(self, predictions: Predictions) -> dict[str, Any]:
        return {"confusion": predictions.confusion()}

    def smooth_loss(self, predictions: Predictions, metric: str) -> float:
        return self.values(predictions, ["log_loss"])["log_loss"]

    def disagreement(self, predictions: Predictions) -> Array:
        return np.abs(expected_grades(predictions.outputs) - predictions.labels)

    def _agreement(self, predictions: Predictions, resample: Resample) -> dict[str, Array]:
        true, called = predictions.labels, predictions.predicted
        errors, unseen = np.abs(true - called), resample.unseen()
        wrong = min(len(self.classes) - 1, _UNSEEN_ERROR)
        by_chance = resample.mean(true**2 + called**2)
        by_chance -= 2 * resample.mean(true) * resample.mean(called)
        squared = resample.mean_loss(errors**2, unseen, wrong**2)
        return {
            "kappa": (1 - ratio(squared, by_chance * resample.spread_factor(true))).clip(-1, 1),
            "mae": resample.mean_loss(errors, unseen, wrong),
            "accuracy": 1 - resample.mean_loss(errors > 0, unseen, 1),
            "within_one": 1 - resample.mean_loss(errors > 1, unseen, len(self.classes) > 2),
        }

    def _binary(self, predictions: Predictions) -> dict[str, BinaryPredictions]:
        labels, called = predictions.labels, predictions.predicted
        cuts = zip(cut_names(self.classes), chances_above(predictions.outputs).T, strict=True)
        return {
            name: BinaryPredictions((labels > cut) * 1, chances, called > cut)
            for cut, (name, chances) in enumerate(cuts)
        }

    def _cuts(self, predictions: Predictions, resample: Resample) -> list[Detection]:
        """One score serves all the cuts, so their unseen groups are wrong together."""
        luck = [resample.unseen() for _ in range(2)]
        cuts = self._binary(predictions).values()
        return [Detection(each, resample, folds=predictions.folds, luck=luck) for each in cuts]


def cut_names(grades: list[str]) -> list[str]:
    """For each cut, the words for the grades above it."""
    return [f"{grade} or higher" for grade in grades[1:-1]] + grades[-1:]
