"""How a number is learnt and calibrated."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from automed.arrays import Array
from automed.recipe.schema import Evaluation
from automed.targets.objective import Calibration, Objective
from automed.targets.problems import Problem, upper_half
from automed.targets.regression.calibration import ConformalLine, calibrate

if TYPE_CHECKING:
    from torch import Tensor

    from automed.targets.regression.target import Regression


@dataclass(frozen=True)
class NumberObjective(Objective):
    """The objective for a measurement."""

    output_name: ClassVar = "estimates"

    target: Regression

    @property
    def outputs(self) -> int:
        return 1

    def problems(self, labels: Array, numeric: bool) -> list[Problem]:
        """Only a selector is asked for classes: the lower and the upper half."""
        if numeric:
            return [Problem.of_numbers(labels[:, None])]
        return [Problem.of_presence(upper_half(labels))]

    def losses(self, scores: Tensor, labels: Tensor, kind: str) -> Tensor:
        from torch.nn import functional

        return functional.huber_loss(scores.float(), labels, reduction="none").mean(dim=1)

    def calibrate(
        self, raw: Array, labels: Array, options: Evaluation, *, groups: Array | None = None
    ) -> Calibration:
        return calibrate(raw, labels, np.arange(len(labels)) if groups is None else groups)

    def read_calibration(self, description: Mapping[str, Any]) -> Calibration:
        return ConformalLine(**description)

    def uncalibrated(self, estimates: Array) -> tuple[Array, Array]:
        return estimates.repeat(3, axis=1), estimates[:, 0]
