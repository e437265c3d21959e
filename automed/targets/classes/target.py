"""The target of one class to a case."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from automed.arrays import Array
from automed.errors import AutomedError, suggestion
from automed.recipe.data import Data
from automed.recipe.schema import Evaluation
from automed.targets.base import Essential
from automed.targets.categorical import Categorical
from automed.targets.classes.calibration import FLOOR, are_uneven
from automed.targets.classes.metrics import OVERALL, Metrics
from automed.targets.classes.objective import ClassObjective
from automed.targets.classes.positive import positive_class
from automed.targets.classes.presenter import BINARY_RATES, ClassPresenter
from automed.targets.classes.scores import ClassScores, arrange, measure_all
from automed.targets.predictions import Predictions, by_name
from automed.targets.resampling import Resample
from automed.targets.spelling import is_bare_number, plain

if TYPE_CHECKING:
    pass


@dataclass(frozen=True)
class Classes(Categorical):
    """One of several unordered classes. A label is encoded as its place among them."""

    task: ClassVar = "classes"
    headline: ClassVar = ("accuracy", "balanced_accuracy", "auc", "mcc")
    search_metrics: ClassVar = ("balanced_accuracy", "accuracy", "auc", "mcc", "log_loss")
    needs_every_class: ClassVar = True
    options: ClassVar = ("sensitivity", "prevalence", "calibration", "reader_cut")
    compared: ClassVar = ("accuracy", "auc")
    curve_metric: ClassVar = "auc"
    audit_metric: ClassVar = "balanced_accuracy"

    classes: list[str]
    positive: int | None = None
    """Of two classes, the one that sensitivity is about."""

    @classmethod
    def of(cls, labels: Sequence[str], data: Data) -> Self:
        classes = sorted(set(labels))
        return cls(classes, positive_class(classes, data.positive))

    @classmethod
    def read(cls, description: Mapping[str, Any]) -> Self:
        classes, positive = description["classes"], description["positive"]
        return cls(classes, None if positive is None else classes.index(positive))

    def description(self) -> dict[str, Any]:
        positive = None if self.positive is None else self.classes[self.positive]
        return {"task": self.task, "classes": self.classes, "positive": positive}

    def respelt(self, labels: Sequence[str]) -> tuple[list[str], list[str]]:
        own = {plain(name): name for name in self.classes} | {name: name for name in self.classes}
        for name in sorted(set(labels)):
            if name not in own and plain(name) not in own:
                raise AutomedError(
                    f'The model has no class "{name}". {suggestion(name, self.classes)} Rename it, '
                    f'or drop it with data.labels = {{ "{name}" = false }}.'
                )
        return [own.get(name) or own[plain(name)] for name in labels], []

    def advice(self, data: Data) -> str | None:
        if (
            data.task != "auto"
            or len(self.classes) < 3
            or not all(map(is_bare_number, self.classes))
        ):
            return None
        return (
            f"The labels are {len(self.classes)} numbers, read as classes with no order. If they "
            'are grades, set data.task = "ordinal", which learns from their order, and if they are '
            'measurements, "regression". "classes" says that this reading is meant.'
        )

    @property
    def objective(self) -> ClassObjective:
        return ClassObjective(self)

    @property
    def presenter(self) -> ClassPresenter:
        return ClassPresenter(self.classes, self.positive)

    @property
    def of_calls(self) -> tuple[str, ...]:
        return ("accuracy", "balanced_accuracy") if self.positive is None else BINARY_RATES

    def check(self, options: Evaluation) -> None:
        if (options.sensitivity or options.prevalence) and self.positive is None:
            raise AutomedError(
                "[evaluation] sensitivity and prevalence are for two classes, and there are "
                f"{len(self.classes)}."
            )

    def comparison_metrics(self, labels: Array, options: Evaluation) -> tuple[str, str]:
        """Accuracy would reward passing over a rare class, or the sensitivity asked for."""
        misleads = options.sensitivity or are_uneven(labels, self.objective.outputs)
        return ("auc", "balanced_accuracy") if misleads else self.compared

    def patient_label(self, labels: Array) -> Any:
        """Of two classes, one positive case makes the patient positive."""
        has_it = self.positive is not None and self.positive in labels
        return self.positive if has_it else super().patient_label(labels)

    def essentials(self, labels: Array) -> list[Essential]:
        remedy = 'Add data, or merge or drop the class, as with data.labels = {{ "{}" = false }}.'
        if all(map(is_bare_number, self.classes)) and len(self.classes) > 2:
            remedy += ' If the labels have an order, set data.task = "ordinal" or "regression".'
        members = self.members(labels).items()
        return [Essential(f'The class "{name}"', has, remedy.format(name)) for name, has in members]

    def measure(
        self, predictions: Predictions, resample: Resample, names: Sequence[str] | None = None
    ) -> dict[str, Array]:
        metrics = Metrics(predictions, resample, self.positive)
        drawn = {name: metrics.overall(name) for name in names or OVERALL}
        if self.positive is not None and (
            rates := [name for name in BINARY_RATES if name in drawn]
        ):
            drawn |= {
                name: each[:, self.positive] for name, each in metrics.per_class(rates).items()
            }
        return drawn

    def measure_all(
        self, predictions: Predictions, resample: Resample, options: Evaluation
    ) -> dict[str, Array]:
        metrics = Metrics(predictions, resample, self.positive)
        return measure_all(metrics, self.positive, options.prevalence)

    def section(
        self, predictions: Predictions, estimates: Mapping[str, Any], options: Evaluation
    ) -> ClassScores:
        return arrange(predictions, estimates, classes=self.classes, prevalence=options.prevalence)

    def made_up(self, cases: int, rng: np.random.Generator) -> Predictions:
        outputs, rows = rng.dirichlet(np.ones(self.objective.outputs), cases), np.arange(cases)
        return Predictions(rows % self.objective.outputs, outputs, outputs.argmax(axis=1), rows)

    def chance(self, labels: Array) -> float:
        return 1 / len(np.unique(labels))

    def smooth_loss(self, predictions: Predictions, metric: str) -> float:
        right = predictions.outputs[np.arange(len(predictions)), predictions.labels]
        weights = (
            self.objective.weights(predictions.labels) if metric == "balanced_accuracy" else None
        )
        return float(np.average(-np.log(right.clip(FLOOR)), weights=weights))

    def disagreement(self, predictions: Predictions) -> Array:
        return 1 - predictions.outputs[np.arange(len(predictions)), predictions.labels]

    def as_outputs(self, called: Array) -> Array:
        return self.objective.numbers(called)

    def on_a_scale(self, ranks: Array, is_positive: Array) -> tuple[Array, Array]:
        if (k := self.positive) is None:
            return super().on_a_scale(ranks, is_positive)
        return np.c_[1 - ranks, ranks][:, [1 - k, k]], np.where(is_positive, k, 1 - k)

    def columns(self, outputs: Array, predicted: Array, taken: Sequence[str]) -> dict[str, Any]:
        return {"predicted": self.decode(predicted), **by_name(outputs, self.classes, taken)}

    def read_columns(self, columns: Sequence[Array]) -> tuple[Array, Array]:
        return np.column_stack(columns[1 : 1 + self.objective.outputs]), self.encode(
            list(columns[0])
        )
