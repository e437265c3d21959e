"""The target of an ordered grade."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from automed.arrays import Array
from automed.recipe.data import Data
from automed.recipe.schema import Evaluation
from automed.targets.base import Essential
from automed.targets.categorical import Categorical
from automed.targets.detection import Detection, means, scorable
from automed.targets.link import log_losses
from automed.targets.ordinal import grades
from automed.targets.ordinal.calibration import (
    chances_above,
    expected_grades,
)
from automed.targets.ordinal.objective import GradeObjective
from automed.targets.ordinal.presenter import GradePresenter
from automed.targets.predictions import Predictions, by_name
from automed.targets.presentation import confusion
from automed.targets.problems import upper_half
from automed.targets.resampling import Resample, ratio

if TYPE_CHECKING:
    pass

_OVERALL = ("kappa", "mae", "accuracy", "within_one", "auc")
_UNSEEN_ERROR = 2
"""By how many grades an unseen group is out where it is wrong, if the scale allows."""


@dataclass(frozen=True)
class Ordinal(Categorical):
    """One of several ordered grades, encoded as its place among them. One score stands for all."""

    task: ClassVar = "ordinal"
    headline: ClassVar = ("kappa", "mae", "accuracy", "auc")
    search_metrics: ClassVar = (*headline, "log_loss")
    compared: ClassVar = ("kappa", "auc")
    curve_metric: ClassVar = "kappa"
    audit_metric: ClassVar = "kappa"

    classes: list[str]

    @classmethod
    def tidied(cls, labels: Sequence[str], data: Data, rows: Sequence[str]) -> list[str]:
        return grades.tidied(labels, data.order, rows)

    @classmethod
    def of(cls, labels: Sequence[str], data: Data) -> Self:
        return cls(list(data.order) or grades.grades_of(labels))

    @classmethod
    def read(cls, description: Mapping[str, Any]) -> Self:
        return cls(description["classes"])

    def reading(self, data: Data) -> Data:
        return super().reading(data).model_copy(update={"order": tuple(self.classes)})

    @property
    def objective(self) -> GradeObjective:
        return GradeObjective(self)

    @property
    def presenter(self) -> GradePresenter:
        return GradePresenter(self.classes)

    @property
    def of_calls(self) -> tuple[str, ...]:
        return ("kappa", "mae")

    def essentials(self, labels: Array) -> list[Essential]:
        upper = upper_half(labels)
        return [
            Essential("The lower half of the grades", ~upper),
            Essential("The upper half of the grades", upper),
        ]

    def measure(
        self, predictions: Predictions, resample: Resample, names: Sequence[str] | None = None
    ) -> dict[str, Array]:
        names, drawn = names or (*_OVERALL, "log_loss"), self._agreement(predictions, resample)
        if "auc" in names:
            drawn |= means(_cuts(predictions, resample), ["auc"], alike=True)
        if "log_loss" in names:  # the mean of that at the cuts
            above = predictions.labels[:, None] > np.arange(len(self.classes) - 1)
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
            "confusion": confusion(predictions, len(self.classes)),
            "per_cut": {
                grade: {"n": int(np.sum(predictions.labels > k)), "auc": auc}
                for k, (grade, auc) in enumerate(
                    zip(self.classes[1:], estimates["per_cut.auc"], strict=True)
                )
            },
            "too_rare": [n for n, ok in zip(self.classes[1:], counted, strict=True) if not ok],
        }

    def made_up(self, cases: int, rng: np.random.Generator) -> Predictions:
        outputs, rows = rng.dirichlet(np.ones(len(self.classes)), cases), np.arange(cases)
        return Predictions(rows % len(self.classes), outputs, outputs.argmax(axis=1), rows)

    def smooth_loss(self, predictions: Predictions, metric: str) -> float:
        return self.values(predictions, ["log_loss"])["log_loss"]

    def disagreement(self, predictions: Predictions) -> Array:
        return np.abs(expected_grades(predictions.outputs) - predictions.labels)

    def as_outputs(self, called: Array) -> Array:
        return np.eye(len(self.classes))[called]

    def columns(self, outputs: Array, predicted: Array, taken: Sequence[str]) -> dict[str, Any]:
        return {"predicted": self.decode(predicted), **by_name(outputs, self.classes, taken)}

    def read_columns(self, columns: Sequence[Array]) -> tuple[Array, Array]:
        return np.column_stack(columns[1 : 1 + len(self.classes)]), self.encode(list(columns[0]))

    def _agreement(self, predictions: Predictions, resample: Resample) -> dict[str, Array]:
        true, called = predictions.labels, predictions.predicted
        errors, unseen = np.abs(true - called), resample.unseen(np.ones(len(true), bool))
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


def _cuts(predictions: Predictions, resample: Resample) -> list[Detection]:
    luck = [resample.unseen(np.ones(len(predictions), bool)) for _ in range(2)]  # one score for all
    return [
        Detection(predictions.labels > cut, chances, resample, folds=predictions.folds, luck=luck)
        for cut, chances in enumerate(chances_above(predictions.outputs).T)
    ]
