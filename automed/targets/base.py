"""The contract of a task."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from automed.arrays import Array
from automed.errors import AutomedError
from automed.recipe.data import Data
from automed.recipe.schema import Evaluation
from automed.targets.notation import METRICS
from automed.targets.objective import Objective
from automed.targets.predictions import Predictions
from automed.targets.presentation import Presenter
from automed.targets.resampling import Resample

if TYPE_CHECKING:
    pass


class Essential(NamedTuple):
    """Cases of which a model needs some to learn from."""

    name: str
    """What begins a sentence about them."""
    cases: Array
    """Whether each case is one."""
    remedy: str = "Add data."


class Target(ABC):
    """What is predicted. It alone knows the encoding, strata, loss, calibration and metrics."""

    task: ClassVar[str]
    """What stored runs and models call it."""
    headline: ClassVar[tuple[str, ...]]
    """The metrics that stand for the rest, the chief one first."""
    search_metrics: ClassVar[tuple[str, ...]]
    """The metrics that a search may go by, the default first."""
    compared: ClassVar[tuple[str, str]]
    """The metrics in which two models are usually compared."""
    curve_metric: ClassVar[str]
    """What a learning curve shows. It must need no calibration."""
    needs_regressor: ClassVar[bool] = False
    """Whether answers to problems of classes are too coarse for it."""
    needs_every_class: ClassVar[bool] = False
    """Whether each of its `classes` must be learnt, so that a rare one matters to all."""
    options: ClassVar[tuple[str, ...]] = ()
    """Which of `sensitivity`, `prevalence`, `calibration` and `reader_cut` it heeds."""
    audit_metric: ClassVar[str]
    """What a shortcut is scored by. Its best value is 1."""

    classes: list[str]
    """The names of the classes, labels or grades. A number has none."""

    @classmethod
    def tidied(cls, labels: Sequence[str], data: Data, rows: Sequence[str]) -> list[str]:
        """A data set's labels with one spelling for one meaning. `rows` name them in errors."""
        return list(labels)

    @classmethod
    @abstractmethod
    def of(cls, labels: Sequence[str], data: Data) -> Self:
        """The target of some tidied labels."""

    @classmethod
    @abstractmethod
    def read(cls, description: Mapping[str, Any]) -> Self:
        """The target of a stored run or model."""

    def description(self) -> dict[str, Any]:
        """Its keys in results.json and model.json."""
        return {"task": self.task, "classes": self.classes, "positive": None}

    def reading(self, data: Data) -> Data:
        """The settings under which any labels are read as labels of this task."""
        return data.model_copy(update={"task": self.task, "order": (), "positive": None})

    def respelt(self, labels: Sequence[str]) -> tuple[list[str], list[str]]:
        """Other data's tidied labels in its own spelling, and the names that it passed over."""
        return list(labels), []

    def with_unknowns(self, labels: Sequence[str], data: Data) -> list[str]:
        """Other data's respelt labels, with what that data says nothing of marked as unknown."""
        return list(labels)

    def advice(self, data: Data) -> str | None:
        """Another task that the labels may be meant for, if the recipe has not said."""
        return None

    @property
    @abstractmethod
    def objective(self) -> Objective:
        """Its problems, loss and calibration."""

    @property
    @abstractmethod
    def presenter(self) -> Presenter:
        """Its words, tables and figures."""

    @property
    @abstractmethod
    def of_calls(self) -> tuple[str, ...]:
        """The metrics in which a model is compared with a reader, who gives no probability."""

    def check(self, options: Evaluation) -> None:
        """Refuse options that make no sense for it."""
        for name in ("sensitivity", "prevalence"):
            if getattr(options, name) and name not in self.options:
                raise AutomedError(
                    f'[evaluation] {name} does not apply to the task "{self.task}". Leave it out.'
                )
        if options.calibration == "none" and "calibration" not in self.options:
            raise AutomedError(
                f'[evaluation] calibration cannot be "none" for the task "{self.task}", whose '
                "answers come from its calibration. Leave it out."
            )

    @abstractmethod
    def encode(self, labels: Sequence[str]) -> Array:
        """Labels as numbers, with a row for each."""

    @abstractmethod
    def decode(self, labels: Array) -> list[str]:
        """The reverse of `encode`."""

    def cells(self, labels: Array) -> Sequence[Any]:
        """Encoded labels as a table holds them."""
        return self.decode(labels)

    @abstractmethod
    def strata(self, labels: Array) -> Array:
        """What splits keep the shares of: a number from 0 for each case, or a row of flags."""

    def members(self, labels: Array) -> dict[str, Array]:
        """For each of its `classes`, whether each case has it."""
        return {name: labels == k for k, name in enumerate(self.classes)}

    def counts(self, labels: Array) -> dict[str, int]:
        """How many of the cases have each of its `classes`."""
        return {name: int(has.sum()) for name, has in self.members(labels).items()}

    def comparison_metrics(self, labels: Array, options: Evaluation) -> tuple[str, str]:
        """The two metrics that suit a comparison on these cases, the chief one first."""
        return self.compared

    def patient_label(self, labels: Array) -> Any:
        """A patient's label, from those of their cases. None if these disagree."""
        return labels[0] if (labels == labels[0]).all() else None

    @abstractmethod
    def essentials(self, labels: Array) -> list[Essential]:
        """The kinds of case without which there is nothing to learn."""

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

    @abstractmethod
    def smooth_loss(self, predictions: Predictions, metric: str) -> float:
        """A loss of the calibrated outputs that breaks ties in a metric."""

    @abstractmethod
    def disagreement(self, predictions: Predictions) -> Array:
        """How strongly the answer for each case speaks against its label."""

    @abstractmethod
    def as_outputs(self, called: Array) -> Array:
        """The outputs of one who is sure of some calls, which are encoded like labels."""

    def on_a_scale(self, ranks: Array, is_positive: Array) -> tuple[Array, Array]:
        """The outputs and calls of a reader who gave scores, from their ranks in [0, 1]."""
        raise AutomedError(
            "[evaluation] reader_cut is for two classes. Leave it out, and write the reader's "
            "calls as the labels are written."
        )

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
