"""How classes are learnt and calibrated."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from automed.arrays import Array
from automed.errors import AutomedError
from automed.plugin.probabilities import class_weights, fit_temperature, log_frequencies
from automed.recipe.schema import Evaluation
from automed.targets.objective import Calibration, Objective
from automed.targets.problems import Problem
from automed.targets.thresholds import threshold_for

if TYPE_CHECKING:
    from torch import Tensor


FLOOR = 1e-12
_UNEVEN = 1.25
"""Classes count as equally common until one has this many times the cases of another."""
_TIE = 1e-5
"""Log-odds within this of each other are equal, and the first class wins."""


@dataclass(frozen=True)
class TemperatureScaling(Calibration):
    """softmax(sharpness × log p + offsets), and how a class is then chosen."""

    sharpness: float
    offsets: list[float]
    positive: int | None = None
    threshold: float | None = None
    """The least probability that makes a case positive. Without it, the likeliest class wins."""
    calls_without_offsets: bool = False
    """Whether the class that wins is the one that was the likeliest before the offsets."""

    def forward(self, raw: Tensor) -> Tensor:
        logs = self.sharpness * raw.clamp(min=FLOOR).log()
        return (logs + raw.new_tensor(self.offsets)).softmax(dim=1)

    def decide(self, outputs: Array) -> Array:
        if self.calls_without_offsets:
            logs = np.log(outputs.clip(FLOOR)) - self.offsets
            return (logs >= logs.max(axis=1, keepdims=True) - _TIE).argmax(axis=1)
        if self.threshold is None or self.positive is None:
            return outputs.argmax(axis=1)
        is_positive = outputs[:, self.positive] >= self.threshold
        return np.where(is_positive, self.positive, 1 - self.positive)


class ClassObjective(Objective):
    calibration_type = TemperatureScaling

    @property
    def outputs(self) -> int:
        return len(self.classes)

    def weights(self, labels: Array) -> Array:
        return class_weights(labels)

    def problems(self, labels: Array, numeric: bool) -> list[Problem]:
        return [Problem(labels, self.outputs, np.ones(len(labels), bool), positive=self.positive)]

    def numbers(self, labels: Array) -> Array:
        return np.eye(self.outputs, dtype=np.float32)[labels]

    def losses(self, scores: Tensor, labels: Tensor, kind: str) -> Tensor:
        from torch.nn import functional

        if kind == "cross_entropy":
            return functional.cross_entropy(scores, labels, reduction="none")
        return functional.binary_cross_entropy_with_logits(scores, labels, reduction="none").mean(1)

    def calibrate(
        self, raw: Array, labels: Array, options: Evaluation, *, groups: Array | None = None
    ) -> TemperatureScaling:
        sharpness, offsets, positive = 1.0, np.zeros(raw.shape[1]), self.positive
        to_shares = options.calibration == "auto" and are_uneven(labels, len(offsets))
        if options.calibration != "none":
            shares = log_frequencies(labels, len(offsets))
            wanted = shares if to_shares else options.calibration == "prevalence"
            sharpness, offsets = fit_temperature(np.log(raw.clip(FLOOR)), labels, offsets=wanted)
        scaling = TemperatureScaling(sharpness, offsets.tolist(), positive)
        if options.sensitivity is None or positive is None:
            return _with_the_classifiers_calls(scaling) if to_shares and offsets.any() else scaling
        outputs = scaling.predictions(raw, labels, labels).outputs
        positives = outputs[labels == positive, positive]
        if not len(positives):
            raise AutomedError("[evaluation] sensitivity needs positive validation rows. Add data.")
        own = np.arange(len(positives)) if groups is None else groups[labels == positive]
        return replace(scaling, threshold=threshold_for(options.sensitivity, positives, own))

    def evidence(self, outputs: Array, answer: Array) -> Array:
        chances = outputs[:, answer.argmax()].clip(1e-6, 1 - 1e-6)
        return np.log(chances / (1 - chances))


def are_uneven(labels: Array, classes: int) -> bool:
    """Whether some class is clearly more common than another."""
    counts = np.bincount(labels, minlength=classes).clip(0.5)
    return bool(counts.max() >= _UNEVEN * counts.min())


def _with_the_classifiers_calls(scaling: TemperatureScaling) -> TemperatureScaling:
    """The offsets then change probabilities alone, so a rare class is called as often as before."""
    if (positive := scaling.positive) is None:
        return replace(scaling, calls_without_offsets=True)
    log_odds = scaling.offsets[positive] - scaling.offsets[1 - positive]
    log_odds += _TIE if positive else -_TIE
    return replace(scaling, threshold=float(1 / (1 + np.exp(-log_odds))))
