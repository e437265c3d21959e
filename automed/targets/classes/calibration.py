"""From a classifier's probabilities to calibrated ones and a decision, on development rows."""

from dataclasses import dataclass

import numpy as np

from automed.arrays import Array
from automed.errors import AutomedError
from automed.plugin.probabilities import fit_temperature, softmax
from automed.recipe.schema import Evaluation

FLOOR = 1e-12


@dataclass(frozen=True)
class Calibration:
    """softmax(sharpness × log p + offsets), and how a class is then chosen."""

    sharpness: float
    offsets: list[float]
    positive: int | None = None
    threshold: float | None = None
    """The least probability that makes a row positive. Without it, the likeliest class wins."""

    def probabilities(self, raw: Array) -> Array:
        """Calibrated probabilities."""
        return softmax(self.sharpness * _logs(raw) + self.offsets)

    def decide(self, probabilities: Array) -> Array:
        """The class for each row of calibrated probabilities."""
        if self.threshold is None or self.positive is None:
            return probabilities.argmax(axis=1)
        is_positive = probabilities[:, self.positive] >= self.threshold
        return np.where(is_positive, self.positive, 1 - self.positive)


def calibrate(raw: Array, labels: Array, options: Evaluation, positive: int | None) -> Calibration:
    """Fit to out-of-fold probabilities."""
    sharpness, offsets = 1.0, np.zeros(raw.shape[1])
    if options.calibration != "none":
        for_prevalence = options.calibration == "prevalence"
        sharpness, offsets = fit_temperature(_logs(raw), labels, offsets=for_prevalence)
    calibration = Calibration(sharpness, offsets.tolist(), positive)
    if options.sensitivity is None or positive is None:
        return calibration
    ranked = np.sort(calibration.probabilities(raw)[labels == positive, positive])
    if not len(ranked):
        raise AutomedError("[evaluation] sensitivity needs positive validation rows. Add data.")
    # A new positive falls below the k-th lowest of n with a chance of k / (n + 1).
    missed = int((1 - options.sensitivity) * (len(ranked) + 1) + 1e-9)
    return Calibration(sharpness, offsets.tolist(), positive, float(ranked[max(missed - 1, 0)]))


def _logs(raw: Array) -> Array:
    return np.log(np.maximum(raw.astype(np.float64), FLOOR))
