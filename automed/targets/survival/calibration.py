"""From a raw score to a risk, chances of being free of the event, and a risk group."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from automed.arrays import Array
from automed.plugin.hazards import baseline_hazard, fit_cox
from automed.targets.link import varies
from automed.targets.objective import Calibration

if TYPE_CHECKING:
    from torch import Tensor

RISK_GROUPS = ("low risk", "middle risk", "high risk")
_LEAST_SLOPE = 0.02
"""For a standard deviation of the scores, so that even the weakest keep their order."""
_KNOTS = 40


@dataclass(frozen=True)
class BaselineHazard(Calibration):
    """The outputs are risk = slope × raw + offset, then exp(−hazard × e^risk) at each horizon."""

    slope: float
    offset: float
    times: list[float]
    hazards: list[float]
    """The cumulative hazard of a risk of 0 at those times. It is a straight line between them."""
    cuts: list[float]
    """The risks that part the groups."""
    horizons: Sequence[float]

    def forward(self, raw: Tensor) -> Tensor:
        import torch

        risks = self.slope * raw + self.offset
        hazards = raw.new_tensor(np.interp(self.horizons, self.times, self.hazards))
        return torch.cat([risks, (-hazards * risks.clamp(max=50).exp()).exp()], dim=1)

    def decide(self, outputs: Array) -> Array:
        return np.searchsorted(self.cuts, outputs[:, 0])

    def description(self) -> dict[str, Any]:
        return {name: each for name, each in asdict(self).items() if name != "horizons"}


def calibrate(raw: Array, follow_up: Array, horizons: Sequence[float]) -> BaselineHazard:
    """Fit Cox's model to out-of-fold scores, on any scale, and cut their risks into thirds."""
    scores, slope = raw[:, 0].astype(float), 0.0
    if varies(scores):
        [weight] = fit_cox(scores[:, None] / scores.std(), follow_up, penalty=1)
        slope = float(max(weight, _LEAST_SLOPE) / scores.std())
    risks = slope * (scores - scores.mean())
    times, hazards = baseline_hazard(risks, follow_up)
    # Rounded, so that the model holds no patient's own time.
    spread = np.quantile(follow_up[:, 0], np.linspace(0, 1, _KNOTS))
    knots = np.unique([0, *horizons, *(float(f"{each:.2g}") for each in spread)])
    return BaselineHazard(
        slope=slope,
        offset=float(-slope * scores.mean()),
        times=knots.tolist(),
        hazards=np.r_[0, hazards][np.searchsorted(times, knots, "right")].tolist(),
        cuts=np.quantile(risks, np.arange(1, len(RISK_GROUPS)) / len(RISK_GROUPS)).tolist(),
        horizons=horizons,
    )
