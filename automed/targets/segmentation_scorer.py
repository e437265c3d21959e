"""How drawn outlines agree with the true ones, by the definitions of Metrics Reloaded."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from automed.arrays import Array, bounding_box, components, surface
from automed.recipe.schema import Evaluation
from automed.targets.predictions import Predictions
from automed.targets.resampling import Resample, mean_of_defined, ratio
from automed.targets.scorer import Scorer

LEAST_OVERLAP = 0.1
"""The share of a lesion that must be drawn to find it, and of a drawn one that must be true."""
UNITS = ("pixels", "voxels", "mm²", "mm³")
_HIGHEST = {"dice": 1, "surface_dice": 1, "hd95": np.inf}


class Agreement(NamedTuple):
    """One structure in one case. What is undefined, or needs a truth that is lacking, is NaN."""

    size: float
    true_size: float = math.nan
    dice: float = math.nan
    surface_dice: float = math.nan
    hd95: float = math.nan
    lesions: float = math.nan
    lesions_found: float = math.nan
    false_alarms: float = math.nan


FIELDS = (*Agreement._fields, "unit")
"""Outputs are cases × structures × these. The unit is a place among `UNITS`."""


def agreement(
    drawn: Array, true: Array, *, spacing: Sequence[float], tolerance: float
) -> Agreement:
    """The overlap of two masks on a grid: the worst if one is empty, undefined if both are.

    Args:
        drawn: Whether the model marks each pixel.
        true: Whether the reference does.
        spacing: The pixels' size along each axis.
        tolerance: How far a surface may lie from the other and still count, in the same unit.
    """
    worst = float(np.linalg.norm(np.multiply(true.shape, spacing)))
    box = bounding_box(drawn | true)
    drawn, true = drawn[box], true[box]
    sizes = [np.count_nonzero(each) * math.prod(spacing) for each in (drawn, true)]
    (lesions, found), (alarms, right) = _hits(true, drawn), _hits(drawn, true)
    scores = (0.0, 0.0, worst) if any(sizes) else (math.nan,) * 3
    if all(sizes):
        there, back = _surface_distances(drawn, true, spacing)
        scores = (
            2 * np.count_nonzero(drawn & true) * math.prod(spacing) / sum(sizes),
            float(np.mean(np.r_[there, back] <= tolerance)),
            max(np.percentile(there, 95), np.percentile(back, 95)),
        )
    return Agreement(sizes[0], sizes[1], *scores, lesions, found, alarms - right)


def _hits(mask: Array, other: Array) -> tuple[int, int]:
    """How many lesions a mask has, and how many of them the other one overlaps enough."""
    numbers, sizes = components(mask)
    covered = np.bincount(numbers[other], minlength=len(sizes) + 1)[1:]
    return len(sizes), int(np.sum(covered >= LEAST_OVERLAP * sizes))


def _surface_distances(one: Array, other: Array, spacing: Sequence[float]) -> tuple[Array, Array]:
    from scipy.spatial import KDTree

    first, second = (np.argwhere(surface(each)) * np.array(spacing) for each in (one, other))
    return KDTree(second).query(first)[0], KDTree(first).query(second)[0]


def field(outputs: Array, name: str) -> Array:
    """Cases × structures."""
    return outputs[..., FIELDS.index(name)]


def units_of(outputs: Array) -> list[str]:
    """The unit of each case's sizes."""
    return [UNITS[int(each)] for each in field(outputs, "unit")[:, 0]]


def drawn(outputs: Array) -> Array:
    """Cases × structures: whether the model drew any of it."""
    return (field(outputs, "size") > 0).astype(np.int8)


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
