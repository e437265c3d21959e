"""How a number is learnt and calibrated."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from automed.arrays import Array
from automed.recipe.schema import Evaluation
from automed.targets.link import varies
from automed.targets.objective import Calibration, Objective
from automed.targets.problems import Problem, upper_half

if TYPE_CHECKING:
    from torch import Tensor


COVERAGE = 0.9
_LEAST_CORRELATION = 0.01
"""The least correlation assumed, so that even the weakest estimates keep their order."""
_MOST_LEVERAGE = 0.9


@dataclass(frozen=True)
class ConformalLine(Calibration):
    """The outputs are slope × raw + offset, then that less and plus the margin."""

    slope: float
    offset: float
    margin: float
    groups: int
    """How many groups' errors the margin comes from."""

    def forward(self, raw: Tensor) -> Tensor:
        return self.slope * raw + self.offset + raw.new_tensor([0, -self.margin, self.margin])

    def decide(self, outputs: Array) -> Array:
        return outputs[:, 0]


class NumberObjective(Objective):
    calibration_type = ConformalLine
    output_name = "estimates"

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
    ) -> ConformalLine:
        """Fit a line to out-of-fold estimates, on any scale, and a margin to its errors."""
        groups = np.arange(len(labels)) if groups is None else groups
        scores, slope = raw[:, 0].astype(float), 0.0
        centred, leverage = scores - scores.mean(), np.full(len(scores), 1 / len(scores))
        if varies(scores):
            fitted = centred @ (labels - labels.mean()) / (centred @ centred)
            slope = float(max(fitted, _LEAST_CORRELATION * labels.std() / scores.std()))
            leverage += centred**2 / (centred @ centred)
        offset = float(labels.mean() - slope * scores.mean())
        # Each is the error of the line that was fitted without its case.
        errors = np.abs(slope * scores + offset - labels) / (1 - leverage.clip(max=_MOST_LEVERAGE))
        return ConformalLine(slope, offset, conformal_margin(errors, groups), len(set(groups)))

    def uncalibrated(self, estimates: Array) -> tuple[Array, Array]:
        return estimates.repeat(3, axis=1), estimates[:, 0]


def conformal_margin(errors: Array, groups: Array) -> float:
    """The error that a case of a new group stays within, with a chance of `COVERAGE`.

    Each group counts once, however many cases it has, and the new group counts as one more whose
    errors may be the largest of all. Under nine groups that cannot reach the coverage, so the
    errors are then taken to be normal, less the two degrees of freedom that the line took.
    """
    from scipy.special import stdtrit

    _, which, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    order = np.argsort(errors)
    shares = np.cumsum(1 / sizes[which[order]]) / (len(sizes) + 1)
    if shares[-1] >= COVERAGE - 1e-9:
        return float(errors[order][np.searchsorted(shares, COVERAGE - 1e-9)])
    spread = np.sqrt(np.average(errors**2, weights=1 / sizes[which]))
    return float(max(stdtrit(max(len(sizes) - 2, 1), (1 + COVERAGE) / 2) * spread, errors.max()))
