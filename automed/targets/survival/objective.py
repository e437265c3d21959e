"""How a time to an event is learnt and calibrated.

A component that knows only numbers learns the martingale residuals: the slope of Cox's likelihood
where all risks are equal. Unlike the times, they don't depend on who was followed for longer.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from automed.arrays import Array
from automed.plugin.hazards import baseline_hazard, fit_cox, martingale_residuals
from automed.recipe.schema import Evaluation
from automed.targets.link import varies
from automed.targets.objective import Calibration, Objective
from automed.targets.problems import Problem, standardised
from automed.targets.survival.metrics import status_at

if TYPE_CHECKING:
    from torch import Tensor

    from automed.targets.survival.target import Survival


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
    """The cumulative hazard of a risk of 0 at those times, and linear between them."""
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


class HazardObjective(Objective):
    output_name = "risk_and_survival"
    target: Survival

    def problems(self, labels: Array, numeric: bool) -> list[Problem]:
        """Only a selector is asked for classes: whether the event came by its median time."""
        if numeric:
            return [replace(Problem.of_numbers(self.numbers(labels)), follow_up=labels)]
        events = labels[labels[:, 1] > 0, 0]
        status = status_at(labels, np.quantile(events, 0.5, method="lower") if len(events) else 0)
        return [Problem.of_presence(status == 1, status >= 0)]

    def numbers(self, labels: Array) -> Array:
        return standardised(martingale_residuals(labels))

    def calibrate(
        self, raw: Array, labels: Array, options: Evaluation, *, groups: Array | None = None
    ) -> BaselineHazard:
        """Fit Cox's model to out-of-fold scores, on any scale, and cut their risks into thirds."""
        scores, slope, horizons = raw[:, 0].astype(float), 0.0, self.target.horizons
        if varies(scores):
            [weight] = fit_cox(scores[:, None] / scores.std(), labels, penalty=1)
            slope = float(max(weight, _LEAST_SLOPE) / scores.std())
        risks = slope * (scores - scores.mean())
        times, hazards = baseline_hazard(risks, labels)
        # Rounded, so that the model holds no patient's own time.
        spread = np.quantile(labels[:, 0], np.linspace(0, 1, _KNOTS))
        knots = np.unique([0, *horizons, *(float(f"{each:.2g}") for each in spread)])
        return BaselineHazard(
            slope=slope,
            offset=float(-slope * scores.mean()),
            times=knots.tolist(),
            hazards=np.r_[0, hazards][np.searchsorted(times, knots, "right")].tolist(),
            cuts=np.quantile(risks, np.arange(1, len(RISK_GROUPS)) / len(RISK_GROUPS)).tolist(),
            horizons=horizons,
        )

    def read_calibration(self, description: Mapping[str, Any]) -> Calibration:
        return BaselineHazard(**description, horizons=self.target.horizons)
