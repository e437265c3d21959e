"""How classes are learnt and calibrated."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from automed.arrays import Array
from automed.plugin.probabilities import class_weights
from automed.recipe.schema import Evaluation
from automed.targets.classes.calibration import TemperatureScaling, calibrate
from automed.targets.objective import Calibration, Objective
from automed.targets.problems import Problem

if TYPE_CHECKING:
    from torch import Tensor

    from automed.targets.classes.target import Classes


@dataclass(frozen=True)
class ClassObjective(Objective):
    """The objective for one class to a case."""

    target: Classes

    @property
    def outputs(self) -> int:
        return len(self.target.classes)

    def weights(self, labels: Array) -> Array:
        return class_weights(labels)

    def problems(self, labels: Array, numeric: bool) -> list[Problem]:
        return [
            Problem(labels, self.outputs, np.ones(len(labels), bool), positive=self.target.positive)
        ]

    def numbers(self, labels: Array) -> Array:
        return np.eye(self.outputs, dtype=np.float32)[labels]

    def losses(self, scores: Tensor, labels: Tensor, kind: str) -> Tensor:
        from torch.nn import functional

        if kind == "cross_entropy":
            return functional.cross_entropy(scores, labels, reduction="none")
        return functional.binary_cross_entropy_with_logits(scores, labels, reduction="none").mean(1)

    def calibrate(
        self, raw: Array, labels: Array, options: Evaluation, *, groups: Array | None = None
    ) -> Calibration:
        return calibrate(raw, labels, options, self.target.positive, groups=groups)

    def read_calibration(self, description: Mapping[str, Any]) -> Calibration:
        return TemperatureScaling(**description)

    def evidence(self, outputs: Array, answer: Array) -> Array:
        chances = outputs[:, answer.argmax()].clip(1e-6, 1 - 1e-6)
        return np.log(chances / (1 - chances))
