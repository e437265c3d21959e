"""From one raw score to each grade's probability and a grade, on development cases."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from automed.arrays import Array
from automed.targets.link import fit_link
from automed.targets.objective import Calibration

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

    def description(self) -> dict[str, Any]:
        return asdict(self)


def expected_grades(outputs: Array) -> Array:
    """The mean of the grades' places, weighted by their probabilities."""
    return outputs @ np.arange(outputs.shape[1])


def chances_above(outputs: Array) -> Array:
    """Cases × cuts: the chance of a grade above each but the last."""
    return outputs[:, :0:-1].cumsum(axis=1)[:, ::-1]


def calibrate(raw: Array, labels: Array, grades: int) -> CumulativeLink:
    """Fit the link to out-of-fold scores, and then the cuts that serve quadratic kappa."""
    slope, offsets = fit_link(raw[:, 0], labels, grades)
    halves = np.arange(grades - 1) + 0.5
    link = CumulativeLink(slope, offsets.tolist(), halves.tolist())
    if not slope or not labels.var():
        return link
    expected = expected_grades(link.predictions(raw, labels, labels).outputs)
    return replace(link, cuts=_cuts_for_kappa(expected, labels.var(), halves).tolist())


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
