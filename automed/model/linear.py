"""The linear model of a case's variables, which a classifier's answer is blended with."""

from dataclasses import dataclass

import torch
from torch import Tensor

from automed.arrays import Array

_FLOOR = 1e-3
"""Added to a probability, so that a classifier's 0 cannot overrule every variable."""


def log_probabilities(answers: Tensor) -> Tensor:
    """A classifier's probabilities, on the scale on which they are blended."""
    return (answers + _FLOOR).log()


@dataclass(frozen=True)
class LinearModel:
    """Logistic, linear or Cox regression for one subtarget."""

    ramps: Array
    """Columns × ramps. With `shifts`, it gives pieces of a number's curve, each from 0 to 1."""
    shifts: Array
    weights: Array
    """(Columns, then ramps) × outputs."""
    offsets: Array
    trust: Array
    """The weight of the classifier's answer in each output."""
    numeric: Array
    """One flag: whether the outputs are estimates, and not probabilities."""

    def terms(self, encoded: Tensor) -> Tensor:
        """The encoded variables, then their ramps."""
        encoded = encoded.double()
        if not len(self.shifts):
            return encoded
        ramps = encoded @ encoded.new_tensor(self.ramps) + encoded.new_tensor(self.shifts)
        return torch.cat([encoded, ramps.clamp(0, 1)], dim=1)

    def scores(self, encoded: Tensor) -> Tensor:
        """Cases × outputs, from the variables alone."""
        terms = self.terms(encoded)
        return terms @ terms.new_tensor(self.weights) + terms.new_tensor(self.offsets)

    def answers(self, scores: Tensor, classified: Tensor | None) -> Tensor:
        """Probabilities or estimates, from its scores and any classifier's answers."""
        if classified is not None:
            said = classified if self.numeric[0] else log_probabilities(classified)
            scores = scores + scores.new_tensor(self.trust) * said
        return scores if self.numeric[0] else scores.softmax(dim=1)
