"""A task's objective: the subtargets that a model learns, the loss and the calibration."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from automed.arrays import Array
from automed.recipe.schema import Evaluation
from automed.targets.part import Part
from automed.targets.predictions import Predictions
from automed.targets.subtargets import Subtarget, standardised

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Calibration(ABC):
    """From a classifier's raw outputs to calibrated ones, and from those to a decision."""

    @abstractmethod
    def forward(self, raw: Tensor) -> Tensor:
        """The calibrated outputs, in torch so that they can be exported."""

    @abstractmethod
    def decide(self, outputs: Array) -> Array:
        """The decision for each row of calibrated outputs."""

    def description(self) -> dict[str, Any]:
        """The values from which `Objective.read_calibration` makes the calibration again."""
        return asdict(self)

    def predictions(self, raw: Array, labels: Array, groups: Array) -> Predictions:
        """The predictions that come of some raw outputs."""
        import torch

        outputs = self.forward(torch.tensor(raw, dtype=torch.float64)).numpy()
        return Predictions(labels, outputs, self.decide(outputs), groups)


class Objective(Part, ABC):
    """How one target is learnt."""

    calibration_type: ClassVar[type[Calibration]]
    output_name: ClassVar[str] = "probabilities"
    """The name of the calibrated outputs in an exported graph."""

    @property
    def outputs(self) -> int:
        """How many numbers a network's head or a classifier gives for a case."""
        return 1

    def weights(self, labels: Array) -> Array:
        """Weights with a mean of 1, which give rare labels more say where that serves the task."""
        return np.ones(len(labels))

    @abstractmethod
    def subtargets(self, labels: Array, numeric: bool) -> list[Subtarget]:
        """The subtargets to learn: classes or, for a component that takes them, perhaps numbers."""

    def join(self, answers: Sequence[Tensor], numeric: bool) -> Tensor:
        """Raw outputs, cases × `outputs`, from a classifier's answers to those subtargets."""
        return answers[0]

    def numbers(self, labels: Array) -> Array:
        """Cases × `outputs` of about unit size, NaN if unknown, for heads and poolings to learn."""
        return standardised(labels)

    def losses(self, scores: Tensor, labels: Tensor, kind: str) -> Tensor:
        """Each case's loss in fine-tuning, from the head's scores and rows of `numbers`."""
        return (scores.float() - labels).square().mean(dim=1) / 2

    @abstractmethod
    def calibrate(
        self, raw: Array, labels: Array, options: Evaluation, *, groups: Array | None = None
    ) -> Calibration:
        """Fit the calibration and the decision to out-of-fold outputs, of cases in groups."""

    def read_calibration(self, description: Mapping[str, Any]) -> Calibration:
        """The calibration of a stored model."""
        return self.calibration_type(**description)

    def uncalibrated(self, estimates: Array) -> tuple[Array, Array]:
        """Outputs and decisions from the answers to the one numeric subtarget, without torch."""
        return estimates, estimates.argmax(axis=1)

    def evidence(self, outputs: Array, answer: Array) -> Array:
        """How far each row of outputs speaks for what one row, the `answer`, says of a case.

        It picks the image that decided a case, and it is what heat maps explain. By default it
        is the first output, so that the evidence is for a higher value.
        """
        return outputs[:, 0]
