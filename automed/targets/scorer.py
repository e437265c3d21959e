"""How a task is scored: its metrics, and the losses that searches and audits go by."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from automed.arrays import Array
from automed.errors import AutomedError
from automed.recipe.schema import Evaluation
from automed.targets.calibration_line import CalibrationLine, logistic_line
from automed.targets.notation import METRICS
from automed.targets.part import Part
from automed.targets.predictions import BinaryPredictions, Predictions
from automed.targets.resampling import Resample


class Scorer(Part, ABC):
    """The metrics of one target."""

    headline: ClassVar[tuple[str, ...]]
    """The metrics that stand for the rest, the chief one first."""
    search_metrics: ClassVar[tuple[str, ...]]
    """The metrics that a search may go by, the default first."""
    compared: ClassVar[tuple[str, str]]
    """The metrics in which two models are usually compared."""
    curve_metric: ClassVar[str]
    """The metric that a learning curve shows. Uncalibrated outputs must give it."""
    audit_metric: ClassVar[str]
    """The metric that a shortcut is scored by. Its best value is 1."""

    @property
    def reader_metrics(self) -> tuple[str, ...]:
        """The metrics in which a model is compared with a reader, who gives no probability."""
        return self.compared

    def comparison_metrics(self, labels: Array, options: Evaluation) -> tuple[str, str]:
        """The two metrics that suit a comparison on these cases, the chief one first."""
        return self.compared

    @abstractmethod
    def measure(
        self, predictions: Predictions, resample: Resample, names: Sequence[str] | None = None
    ) -> dict[str, Array]:
        """The overall metrics, named or all, in each draw, counting the resample's unseen group."""

    def measure_all(
        self, predictions: Predictions, resample: Resample, options: Evaluation
    ) -> dict[str, Any]:
        """The test section of results.json, with an array of draws in place of each `Estimate`."""
        return self.measure(predictions, resample)

    def statistics(self, predictions: Predictions) -> dict[str, Any]:
        """The rest of the test section, which needs no draws."""
        return {}

    def binary(self, predictions: Predictions) -> dict[str, BinaryPredictions]:
        """Each class, label or cut that has cases on both sides, for curves and comparisons."""
        return {name: own for name, own in self._binary(predictions).items() if own.has_both_sides}

    def _binary(self, predictions: Predictions) -> dict[str, BinaryPredictions]:
        return {}

    def calibration_lines(self, predictions: Predictions) -> dict[str, CalibrationLine]:
        """The calibration slope and intercept of each thing that is predicted."""
        return {name: logistic_line(own) for name, own in self.binary(predictions).items()}

    def random_predictions(self, cases: int, rng: np.random.Generator) -> Predictions:
        """Random predictions, to time the scoring on."""
        outputs, rows = rng.dirichlet(np.ones(len(self.classes)), cases), np.arange(cases)
        return Predictions(rows % len(self.classes), outputs, outputs.argmax(axis=1), rows)

    def as_loss(self, metric: str, value: float) -> float:
        """A metric's value, turned so that lower is better."""
        return value if METRICS[metric].lower_is_better else 1 - value

    def unit(self, labels: Array) -> float:
        """The size of a plain mistake. A search divides its losses by it."""
        return 1.0

    def chance(self, labels: Array) -> float:
        """The `audit_metric` of a guess."""
        return 0.0

    def audited(self, predictions: Predictions, resample: Resample) -> dict[str, Array]:
        """The `audit_metric` in each draw: under "", or for each thing that can be given away."""
        return {"": self.measure(predictions, resample, [self.audit_metric])[self.audit_metric]}

    def smooth_loss(self, predictions: Predictions, metric: str) -> float:
        """A loss of the calibrated outputs that breaks ties in a metric. By default, itself."""
        value = self.values(predictions, [metric])[metric]
        return self.as_loss(metric, value) / self.unit(predictions.labels)

    @abstractmethod
    def disagreement(self, predictions: Predictions) -> Array:
        """How strongly the answer for each case speaks against its label."""

    def as_outputs(self, called: Array) -> Array:
        """The outputs of one who is sure of some calls, which are encoded like labels."""
        return np.eye(len(self.classes))[called]

    def on_a_scale(self, ranks: Array, is_positive: Array) -> tuple[Array, Array]:
        """The outputs and calls of a reader who gave scores, from their ranks in [0, 1]."""
        raise AutomedError(
            "[evaluation] reader_cut is for two classes. Leave it out, and write the reader's "
            "calls as the labels are written."
        )

    def values(
        self, predictions: Predictions, names: Sequence[str] | None = None
    ) -> dict[str, float]:
        """The overall metrics, named or all, with every case counted once."""
        measured = self.measure(predictions, Resample.once(predictions.groups), names)
        return {name: float(each[0]) for name, each in measured.items()}
