"""How a grade is learnt and calibrated."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from automed.arrays import Array
from automed.recipe.schema import Evaluation
from automed.targets.link import log_odds
from automed.targets.objective import Calibration, Objective
from automed.targets.ordinal.calibration import (
    CumulativeLink,
    calibrate,
    chances_above,
)
from automed.targets.problems import Problem

if TYPE_CHECKING:
    from torch import Tensor

    from automed.targets.ordinal.target import Ordinal


@dataclass(frozen=True)
class GradeObjective(Objective):
    """The objective for an ordered grade."""

    target: Ordinal

    @property
    def outputs(self) -> int:
        return 1

    def problems(self, labels: Array, numeric: bool) -> list[Problem]:
        if numeric:
            return [Problem.of_numbers(labels[:, None].astype(np.float32))]
        return [Problem.of_presence(labels > cut) for cut in range(len(self.target.classes) - 1)]

    def join(self, answers: Sequence[Tensor], numeric: bool) -> Tensor:
        """The chances of lying above each cut add up to the expected grade (Frank and Hall)."""
        import torch

        if numeric:
            return answers[0]
        return torch.cat([each[:, 1:] for each in answers], dim=1).sum(dim=1, keepdim=True)

    def losses(self, scores: Tensor, labels: Tensor, kind: str) -> Tensor:
        return (scores.float() - labels).square().mean(dim=1) / 2

    def calibrate(
        self, raw: Array, labels: Array, options: Evaluation, *, groups: Array | None = None
    ) -> Calibration:
        return calibrate(raw, labels, len(self.target.classes))

    def read_calibration(self, description: Mapping[str, Any]) -> Calibration:
        return CumulativeLink(**description)

    def uncalibrated(self, estimates: Array) -> tuple[Array, Array]:
        called = estimates[:, 0].round().astype(int)
        return np.eye(len(self.target.classes))[called], called

    def evidence(self, outputs: Array, answer: Array) -> Array:
        """The evidence for a higher grade, since what an image can show is the disease."""
        return log_odds(chances_above(outputs)).mean(axis=1)
