"""How a time to an event is learnt and calibrated.

What knows only numbers learns the martingale residuals, which are the slope of Cox's likelihood
where all risks are equal. Unlike the times, they don't depend on who was followed for longer.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from automed.arrays import Array
from automed.plugin.hazards import martingale_residuals
from automed.recipe.schema import Evaluation
from automed.targets.objective import Calibration, Objective
from automed.targets.problems import Problem, standardised
from automed.targets.survival.calibration import BaselineHazard, calibrate
from automed.targets.survival.metrics import status_at

if TYPE_CHECKING:
    from torch import Tensor

    from automed.targets.survival.target import Survival


@dataclass(frozen=True)
class HazardObjective(Objective):
    """The objective for a time to an event."""

    output_name: ClassVar = "risk_and_survival"
    target: Survival

    @property
    def outputs(self) -> int:
        return 1

    def problems(self, labels: Array, numeric: bool) -> list[Problem]:
        """Only a selector is asked for classes: whether the event came by its median time."""
        if numeric:
            return [replace(Problem.of_numbers(self.numbers(labels)), follow_up=labels)]
        events = labels[labels[:, 1] > 0, 0]
        status = status_at(labels, np.quantile(events, 0.5, method="lower") if len(events) else 0)
        return [Problem.of_presence(status == 1, status >= 0)]

    def numbers(self, labels: Array) -> Array:
        return standardised(martingale_residuals(labels))

    def losses(self, scores: Tensor, labels: Tensor, kind: str) -> Tensor:
        return (scores.float() - labels).square().mean(dim=1) / 2

    def calibrate(
        self, raw: Array, labels: Array, options: Evaluation, *, groups: Array | None = None
    ) -> Calibration:
        return calibrate(raw, labels, self.target.horizons)

    def read_calibration(self, description: Mapping[str, Any]) -> Calibration:
        return BaselineHazard(**description, horizons=self.target.horizons)
