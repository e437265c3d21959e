"""How outlines are scored, from each case's agreement with its mask."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from automed.arrays import Array
from automed.recipe.schema import Evaluation
from automed.targets.predictions import Predictions
from automed.targets.resampling import Resample, mean_of_defined, ratio
from automed.targets.scorer import Scorer
from automed.targets.segmentation.outputs import FIELDS, drawn, field, units_of

if TYPE_CHECKING:
    from automed.targets.segmentation.target import Segmentation

_HIGHEST = {"dice": 1, "surface_dice": 1, "hd95": np.inf}


@dataclass(frozen=True)
class OutlineScorer(Scorer):
    """A case's score is the mean of its structures', and the study's the mean of its cases'."""

    headline: ClassVar = ("dice", "surface_dice", "hd95", "lesions_found", "false_alarms")
    search_metrics: ClassVar = ("dice",)
    compared: ClassVar = ("dice", "surface_dice")
    curve_metric: ClassVar = "dice"
    audit_metric: ClassVar = "dice"

    target: Segmentation

    def measure(
        self, predictions: Predictions, resample: Resample, names: Sequence[str] | None = None
    ) -> dict[str, Array]:
        return {
            name: _drawn(name, predictions.outputs, resample) for name in names or self.headline
        }

    def measure_all(
        self, predictions: Predictions, resample: Resample, options: Evaluation
    ) -> dict[str, Array]:
        each = np.split(predictions.outputs, len(self.target.classes), axis=1)
        return self.measure(predictions, resample) | {
            f"per_structure.{name}": np.column_stack([_drawn(name, own, resample) for own in each])
            for name in self.headline
        }

    def section(
        self, predictions: Predictions, estimates: Mapping[str, Any], options: Evaluation
    ) -> dict[str, Any]:
        present, called = predictions.labels.any(axis=1), predictions.predicted.any(axis=1)
        return {name: estimates[name] for name in self.headline} | {
            "per_structure": {
                structure: {"n": int(predictions.labels[:, k].sum())}
                | {name: estimates[f"per_structure.{name}"][k] for name in self.headline}
                for k, structure in enumerate(self.target.classes)
            },
            "units": sorted(set(units_of(predictions.outputs))),
            "empty": int(np.sum(~present)),
            "rightly_empty": int(np.sum(~present & ~called)),
        }

    def random_predictions(self, cases: int, rng: np.random.Generator) -> Predictions:
        outputs = rng.random((cases, len(self.target.classes), len(FIELDS)))
        return Predictions(drawn(outputs), outputs, drawn(outputs), np.arange(cases))

    def disagreement(self, predictions: Predictions) -> Array:
        return np.nan_to_num(1 - case_dice(predictions))


def case_dice(predictions: Predictions) -> Array:
    """Each case's Dice, which is NaN where nothing is there and nothing was drawn."""
    return mean_of_defined(field(predictions.outputs, "dice"))


def _drawn(metric: str, outputs: Array, resample: Resample) -> Array:
    """A metric in each draw."""
    values = field(outputs, metric)
    if metric == "lesions_found":
        lesions = field(outputs, "lesions").sum(axis=1)
        unseen = resample.unseen(lesions > 0)
        found = resample.weights @ values.sum(axis=1) + unseen.right
        return ratio(found, resample.weights @ lesions + unseen.right + unseen.wrong)
    if metric == "false_alarms":
        alarms = values.sum(axis=1)
        unseen = resample.unseen(np.ones(len(alarms), bool))
        return resample.mean_loss(alarms, unseen, max(alarms.max(), 1))
    return resample.mean_of_known(mean_of_defined(values)).clip(0, _HIGHEST[metric])
