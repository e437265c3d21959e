"""How a grade is learnt and calibrated."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from automed.arrays import Array
from automed.recipe.schema import Evaluation
from automed.targets.link import fit_link, log_odds
from automed.targets.objective import Calibration, Objective
from automed.targets.problems import Problem

if TYPE_CHECKING:
    from torch import Tensor


_ROUNDS = 20
_LEAST_KAPPA = 0.02


@dataclass(frozen=True)
class CumulativeLink(Calibration):
    """The chance of a grade above the k-th is sigmoid(slope × score + offsets[k])."""

    slope: float
    offsets: list[float]
    cuts: list[float]
    """The grade that is called is the number of these that the expected grade exceeds."""

    def forward(self, raw: Tensor) -> Tensor:
        import torch

        above = (self.slope * raw + raw.new_tensor(self.offsets)).sigmoid()
        ones = torch.ones_like(raw)
        return (torch.cat([ones, above], dim=1) - torch.cat([above, 0 * ones], dim=1)).clamp(min=0)

    def decide(self, outputs: Array) -> Array:
        return np.searchsorted(self.cuts, expected_grades(outputs))


class GradeObjective(Objective):
    calibration_type = CumulativeLink

    def problems(self, labels: Array, numeric: bool) -> list[Problem]:
        if numeric:
            return [Problem.of_numbers(labels[:, None].astype(np.float32))]
        return [Problem.of_presence(labels > cut) for cut in range(len(self.classes) - 1)]

    def join(self, answers: Sequence[Tensor], numeric: bool) -> Tensor:
        """The chances of lying above each cut add up to the expected grade (Frank and Hall)."""
        import torch

        if numeric:
            return answers[0]
        return torch.cat([each[:, 1:] for each in answers], dim=1).sum(dim=1, keepdim=True)

    def calibrate(
        self, raw: Array, labels: Array, options: Evaluation, *, groups: Array | None = None
    ) -> CumulativeLink:
        """Fit the link to out-of-fold scores, and then the cuts that serve quadratic kappa."""
        slope, offsets = fit_link(raw[:, 0], labels, len(self.classes))
        halves = np.arange(len(offsets)) + 0.5
        link = CumulativeLink(slope, offsets.tolist(), halves.tolist())
        if not slope or not labels.var():
            return link
        expected = expected_grades(link.predictions(raw, labels, labels).outputs)
        return replace(link, cuts=_cuts_for_kappa(expected, labels.var(), halves).tolist())

    def uncalibrated(self, estimates: Array) -> tuple[Array, Array]:
        called = estimates[:, 0].round().astype(int)
        return np.eye(len(self.classes))[called], called

    def evidence(self, outputs: Array, answer: Array) -> Array:
        """The evidence for a higher grade, since what an image can show is the disease."""
        return log_odds(chances_above(outputs)).mean(axis=1)


def expected_grades(outputs: Array) -> Array:
    """The mean of the grades' places, weighted by their probabilities."""
    return outputs @ np.arange(outputs.shape[1])


def chances_above(outputs: Array) -> Array:
    """Cases × cuts: the chance of a grade above each but the last."""
    return outputs[:, :0:-1].cumsum(axis=1)[:, ::-1]


def _cuts_for_kappa(expected: Array, variance: float, halves: Array) -> Array:
    """Rounding the expected grade would seldom call an extreme one, which costs kappa.

    The calls with the highest kappa κ round the expected grade after stretching it about its mean
    by 1 / κ. So only κ is fitted, as a fixed point, and few cases are enough for that.
    """
    mean = expected.mean()
    kappa = np.clip(expected.std() / variance**0.5, _LEAST_KAPPA, 1)
    for _ in range(_ROUNDS):
        called = np.searchsorted(mean + kappa * (halves - mean), expected) - mean
        agreement = 2 * np.mean(called * (expected - mean))
        kappa = np.clip(agreement / (variance + np.mean(called**2)), _LEAST_KAPPA, 1)
    return np.asarray(mean + kappa * (halves - mean))
