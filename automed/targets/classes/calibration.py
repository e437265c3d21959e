"""From a classifier's probabilities to calibrated ones and a decision, on development cases."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from automed.arrays import Array
from automed.errors import AutomedError
from automed.plugin.probabilities import fit_temperature
from automed.recipe.schema import Evaluation
from automed.targets.base import Calibration
from automed.targets.link import threshold_for

if TYPE_CHECKING:
    from torch import Tensor

FLOOR = 1e-12


@dataclass(frozen=True)
class TemperatureScaling(Calibration):
    """softmax(sharpness × log p + offsets), and how a class is then chosen."""

    sharpness: float
    offsets: list[float]
    positive: int | None = None
    threshold: float | None = None
    """The least probability that makes a case positive. Without it, the likeliest class wins."""

    def forward(self, raw: Tensor) -> Tensor:
        logs = self.sharpness * raw.clamp(min=FLOOR).log()
        return (logs + raw.new_tensor(self.offsets)).softmax(dim=1)

    def decide(self, outputs: Array) -> Array:
        if self.threshold is None or self.positive is None:
            return outputs.argmax(axis=1)
        is_positive = outputs[:, self.positive] >= self.threshold
        return np.where(is_positive, self.positive, 1 - self.positive)

    def description(self) -> dict[str, Any]:
        return asdict(self)


def calibrate(
    raw: Array, labels: Array, options: Evaluation, positive: int | None
) -> TemperatureScaling:
    """Fit to out-of-fold probabilities."""
    sharpness, offsets = 1.0, np.zeros(raw.shape[1])
    if options.calibration != "none":
        logs, for_prevalence = np.log(raw.clip(FLOOR)), options.calibration == "prevalence"
        sharpness, offsets = fit_temperature(logs, labels, offsets=for_prevalence)
    scaling = TemperatureScaling(sharpness, offsets.tolist(), positive)
    if options.sensitivity is None or positive is None:
        return scaling
    outputs = scaling.predictions(raw, labels, labels).outputs
    positives = outputs[labels == positive, positive]
    if not len(positives):
        raise AutomedError("[evaluation] sensitivity needs positive validation rows. Add data.")
    return replace(scaling, threshold=threshold_for(options.sensitivity, positives))
