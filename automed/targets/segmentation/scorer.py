"""How outlines are scored, from each case's agreement with its mask."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from automed.arrays import Array
from automed.recipe.schema import Evaluation
from automed.targets.predictions import Predictions
from automed.targets.resampling import Resample, mean_of_defined, ratio
from automed.targets.scorer import Scorer
from automed.targets.segmentation.outputs import FIELDS, drawn, field, units_of

_HIGHEST = {"dice": 1, "surface_dice": 1, "hd95": np.inf}


class OutlineScorer(Scorer):
    """A case's score is the mean of its structures', and the study's the mean of its cases'."""

    headline = ("dice", "surface_dice", "hd95", "lesions_found", "false_alarms")
    search_metrics = ("dice",)
    compared = ("dice", "surface_dice")
    curve_metric = "dice"
    audit_metric = "dice"

    def measure(
        self, predictions: Predictions, resample: Resample, names: Sequence[str] | None = None
    ) -> dict[str, Array]:
        return {
            name: _drawn(name, predictions.outputs, resample) for name in names or self.headline
        }

    def measure_all(
        self, predictions: Predictions, resample: Resample, options: Evaluation
    ) -> dict[str, Any]:
        overall = self.measure(predictions, resample)
        counts = self.target.counts(predictions.labels)
        per_structure: dict[str, Any] = {label: {"n": n} for label, n in counts.items()}
        for name in self.headline:
            for k, own in enumerate(per_structure.values()):
                own[name] = _drawn(name, predictions.outputs[:, [k]], resample)
        return {**overall, "per_structure": per_structure}

    def statistics(self, predictions: Predictions) -> dict[str, Any]:
        present, called = predictions.labels.any(axis=1), predictions.predicted.any(axis=1)
        return {
            "units": sorted(set(units_of(predictions.outputs))),
            "empty": int(np.sum(~present)),
            "rightly_empty": int(np.sum(~present & ~called)),
        }

    def random_predictions(self, cases: int, rng: np.random.Generator) -> Predictions:
        outputs = rng.random((cases, len(self.classes), len(FIELDS)))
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
        return resample.mean_loss(alarms, resample.unseen(), max(alarms.max(), 1))
    return resample.mean_of_known(mean_of_defined(values)).clip(0, _HIGHEST[metric])
