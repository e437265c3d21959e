"""The contract of a task."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from automed.arrays import Array
from automed.recipe.data import Data
from automed.recipe.schema import Evaluation
from automed.targets.problems import Problem
from automed.targets.resampling import Resample

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Predictions:
    """What models said of some cases, beside the truth. Each array has a row for each case."""

    labels: Array
    """The truth, as the target encodes it."""
    outputs: Array
    """The calibrated outputs. For classes, a probability for each."""
    predicted: Array
    """The decisions, encoded like the labels."""
    groups: Array
    folds: Array | None = None
    """Under cross-validation, the outer fold whose model judged the case."""

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: Array) -> Predictions:
        arrays = (getattr(self, field.name) for field in fields(self))
        return Predictions(*(each if each is None else each[rows] for each in arrays))  # type: ignore[arg-type]


class Calibration(ABC):
    """From a classifier's raw outputs to calibrated ones, and from those to a decision."""

    @abstractmethod
    def forward(self, raw: Tensor) -> Tensor:
        """The calibrated outputs. It is written in torch, so that it can be exported."""

    @abstractmethod
    def decide(self, outputs: Array) -> Array:
        """The decision for each row of calibrated outputs."""

    @abstractmethod
    def description(self) -> dict[str, Any]:
        """What `Target.read_calibration` makes it from again."""

    def predictions(self, raw: Array, labels: Array, groups: Array) -> Predictions:
        """The predictions that come of some raw outputs."""
        import torch

        outputs = self.forward(torch.tensor(raw, dtype=torch.float64)).numpy()
        return Predictions(labels, outputs, self.decide(outputs), groups)


class Target(ABC):
    """What is predicted. It alone knows the encoding, strata, loss, calibration and metrics."""

    task: ClassVar[str]
    """What stored runs and models call it."""
    headline: ClassVar[tuple[str, ...]]
    """The metrics that stand for the rest, the chief one first."""
    search_metrics: ClassVar[tuple[str, ...]]
    """The metrics that a search may go by, the default first."""
    output_name: ClassVar[str] = "probabilities"
    """What an exported graph calls the calibrated outputs."""
    needs_regressor: ClassVar[bool] = False
    """Whether answers to problems of classes are too coarse for it."""

    classes: list[str]
    """The names of the classes."""

    @classmethod
    @abstractmethod
    def of(cls, labels: Sequence[str], data: Data) -> Self:
        """The target of some labels, as they are written."""

    @classmethod
    @abstractmethod
    def read(cls, description: Mapping[str, Any]) -> Self:
        """The target of a stored run or model."""

    @abstractmethod
    def description(self) -> dict[str, Any]:
        """Its keys in results.json and model.json."""

    @property
    @abstractmethod
    def outputs(self) -> int:
        """How many numbers a network's head or a classifier gives for a case."""

    @abstractmethod
    def check(self, options: Evaluation) -> None:
        """Refuse options that make no sense for it."""

    @abstractmethod
    def encode(self, labels: Sequence[str]) -> Array:
        """Labels as numbers, with a row for each."""

    @abstractmethod
    def decode(self, labels: Array) -> list[str]:
        """The reverse of `encode`."""

    @abstractmethod
    def strata(self, labels: Array) -> Array:
        """For each case, a number from 0. Splits keep the share of each number."""

    @abstractmethod
    def counts(self, labels: Array) -> dict[str, int]:
        """How many of the cases each class has."""

    @abstractmethod
    def weights(self, labels: Array) -> Array:
        """Weights with a mean of 1 that give rare labels as much say as common ones."""

    @abstractmethod
    def problems(self, labels: Array, numeric: bool) -> list[Problem]:
        """What to learn: as classes or, for a component that takes them, perhaps as numbers."""

    @abstractmethod
    def join(self, answers: Sequence[Tensor], numeric: bool) -> Tensor:
        """Raw outputs, cases × `outputs`, from a classifier's answers to those problems."""

    @abstractmethod
    def numbers(self, labels: Array) -> Array:
        """Cases × `outputs` of about unit size, NaN if unknown, for heads and poolings to learn."""

    @abstractmethod
    def losses(self, scores: Tensor, labels: Tensor, kind: str) -> Tensor:
        """Each case's loss in fine-tuning, from the head's scores and rows of `numbers`."""

    @abstractmethod
    def calibrate(self, raw: Array, labels: Array, options: Evaluation) -> Calibration:
        """Fit the calibration and the decision to out-of-fold outputs."""

    @abstractmethod
    def read_calibration(self, description: Mapping[str, Any]) -> Calibration:
        """The calibration of a stored model."""

    @abstractmethod
    def measure(
        self, predictions: Predictions, resample: Resample, names: Sequence[str] | None = None
    ) -> dict[str, Array]:
        """Some overall metrics, or all, in each draw, with the resample's unseen group counted."""

    @abstractmethod
    def measure_all(
        self, predictions: Predictions, resample: Resample, options: Evaluation
    ) -> dict[str, Array]:
        """Each number of the test section that has an interval: draws, or draws × columns."""

    @abstractmethod
    def section(
        self, predictions: Predictions, estimates: Mapping[str, Any], options: Evaluation
    ) -> Mapping[str, Any]:
        """The test section, from an `Estimate`, or a list of them, for each of `measure_all`."""

    @abstractmethod
    def made_up(self, cases: int, rng: np.random.Generator) -> Predictions:
        """Random predictions, to time the scoring on."""

    @abstractmethod
    def as_loss(self, metric: str, value: float) -> float:
        """A metric's value, turned so that lower is better."""

    @abstractmethod
    def smooth_loss(self, predictions: Predictions, metric: str) -> float:
        """A loss of the calibrated outputs that breaks ties in a metric."""

    @abstractmethod
    def confidence(self, predictions: Predictions) -> Array:
        """How sure the model was of each decision."""

    @abstractmethod
    def support(self, outputs: Array, answer: Array) -> Array:
        """How far each row of outputs speaks for what one row, the `answer`, says of a case.

        It picks the image that decided a case, and it is what heat maps explain.
        """

    @abstractmethod
    def columns(self, outputs: Array, predicted: Array, taken: Sequence[str]) -> dict[str, Any]:
        """A table's columns for some answers: `predicted`, then others not named like `taken`."""

    @abstractmethod
    def read_columns(self, columns: Sequence[Array]) -> tuple[Array, Array]:
        """The outputs and decisions in the columns of a table, from `predicted` on."""

    def metrics(self, predictions: Predictions, weights: Array) -> dict[str, Array]:
        """Each overall metric, for each row of `weights`, which is draws × cases."""
        return self.measure(predictions, Resample(weights, predictions.groups))

    def values(
        self, predictions: Predictions, names: Sequence[str] | None = None
    ) -> dict[str, float]:
        """Some overall metrics, or all, with every case counted once."""
        measured = self.measure(predictions, Resample.once(predictions.groups), names)
        return {name: float(each[0]) for name, each in measured.items()}
