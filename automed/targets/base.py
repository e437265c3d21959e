"""The contract of a task."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from automed.arrays import Array
from automed.errors import AutomedError
from automed.recipe.data import Data
from automed.recipe.schema import Evaluation
from automed.targets.objective import Objective
from automed.targets.presenter import Presenter
from automed.targets.scorer import Scorer
from automed.targets.subtargets import upper_half


class Essential(NamedTuple):
    """Cases of which a model needs some to learn from."""

    name: str
    """The words that begin a sentence about these cases."""
    cases: Array
    """Whether each case is one."""
    remedy: str = "Add data."


def halves(labels: Array, noun: str) -> list[Essential]:
    """The essentials of labels that have an order."""
    upper = upper_half(labels)
    return [
        Essential(f"The lower half of the {noun}", ~upper),
        Essential(f"The upper half of the {noun}", upper),
    ]


@dataclass(frozen=True)
class Target(ABC):
    """The thing to predict. It reads and encodes the labels, and its three parts do the rest.

    The defaults suit one of `classes` to a case, encoded as its place among them.
    """

    task_name: ClassVar[str]
    """The value of `data.task`, and of "task" in stored runs and models."""
    objective_type: ClassVar[type[Objective]]
    scorer_type: ClassVar[type[Scorer]]
    presenter_type: ClassVar[type[Presenter]]
    needs_regressor: ClassVar[bool] = False
    """Whether answers to subtargets of classes are too coarse for it."""
    needs_every_class: ClassVar[bool] = False
    """Whether each of the `classes` must be learnt, so that a rare one matters to all."""
    from_masks: ClassVar[bool] = False
    """Whether a decoder learns it from the masks, in place of a classifier from the labels."""
    is_censored: ClassVar[bool] = False
    """Whether the subtargets come with a follow-up, which a model of hazards learns from."""
    options: ClassVar[tuple[str, ...]] = ()
    """Which of sensitivity, prevalence, calibration, reader_cut and horizons the target heeds."""
    amount_name: ClassVar[str] = "label"
    """The name of the target's `amounts` in a table."""

    classes: list[str] = field(default_factory=list)
    """The names of the classes, labels or grades. A number has none."""
    positive: int | None = None
    """The class that sensitivity is about, where there are two."""
    unit: str | None = None
    """The unit of labels that are measurements or times, if they name one."""

    @classmethod
    def tidied(cls, labels: Sequence[str], data: Data, rows: Sequence[str]) -> list[str]:
        """A data set's labels with one spelling for one meaning. `rows` name them in errors."""
        return list(labels)

    @classmethod
    @abstractmethod
    def of(cls, labels: Sequence[str], data: Data) -> Self:
        """The target of some tidied labels."""

    @classmethod
    def read(cls, description: Mapping[str, Any]) -> Self:
        """The target of a stored run or model."""
        classes, name = description["classes"], description["positive"]
        return cls(classes, None if name is None else classes.index(name), description.get("unit"))

    def description(self) -> dict[str, Any]:
        """The target's keys in results.json and model.json."""
        positive = None if self.positive is None else self.classes[self.positive]
        return {"task": self.task_name, "classes": self.classes, "positive": positive}

    def settled(self, options: Evaluation, labels: Array | None = None) -> Self:
        """The target with the outputs that the options ask for, or that development labels suit."""
        return self

    def reading(self, data: Data) -> Data:
        """The settings under which any labels are read as labels of this task."""
        return data.model_copy(update={"task": self.task_name, "order": (), "positive": None})

    def respelt(self, labels: Sequence[str]) -> tuple[list[str], list[str]]:
        """Other data's tidied labels in the target's spelling, and the names passed over."""
        return list(labels), []

    def with_unknowns(self, labels: Sequence[str], data: Data) -> list[str]:
        """Other data's respelt labels, with what that data says nothing of marked as unknown."""
        return list(labels)

    def advice(self, data: Data) -> str | None:
        """Another task that the labels may be meant for, if the recipe has not said."""
        return None

    @property
    def objective(self) -> Objective:
        """The target's subtargets, loss and calibration."""
        return self.objective_type(self)

    @property
    def scorer(self) -> Scorer:
        """The target's metrics."""
        return self.scorer_type(self)

    @property
    def presenter(self) -> Presenter:
        """The target's words, tables and figures."""
        return self.presenter_type(self)

    def check(self, options: Evaluation) -> None:
        """Refuse options that make no sense for the target."""
        for name in ("sensitivity", "prevalence", "horizons"):
            if getattr(options, name) and name not in self.options:
                raise AutomedError(
                    f'[evaluation] {name} does not apply to the task "{self.task_name}". '
                    "Leave it out."
                )
        if options.calibration == "none" and "calibration" not in self.options:
            raise AutomedError(
                f'[evaluation] calibration cannot be "none" for the task "{self.task_name}", whose '
                "answers come from its calibration. Leave it out."
            )

    def encode(self, labels: Sequence[str]) -> Array:
        """Labels as numbers, with a row for each."""
        number = {name: place for place, name in enumerate(self.classes)}
        return np.array([number[label] for label in labels], int)

    def decode(self, labels: Array) -> list[str]:
        """The reverse of `encode`."""
        return [self.classes[label] for label in labels]

    def cells(self, labels: Array) -> Sequence[Any]:
        """Encoded labels as a table holds them."""
        return self.decode(labels)

    def strata(self, labels: Array) -> Array:
        """The strata whose shares splits keep: a number from 0 for each case, or a row of flags."""
        return labels

    def members(self, labels: Array) -> dict[str, Array]:
        """For each of the target's `classes`, whether each case has it."""
        return {name: labels == k for k, name in enumerate(self.classes)}

    def kinds(self, labels: Array) -> dict[str, Array]:
        """The kinds of case that a table of the cohort counts, and whether each case is one."""
        return self.members(labels)

    def amounts(self, labels: Array) -> Array:
        """The labels as numbers that have a unit. Classes and grades have none."""
        return np.empty(0) if self.classes else labels

    def calls(self, predicted: Array) -> dict[str, Array]:
        """A model's calls for each case, as flags or numbers, by how a sentence names them."""
        return {f'calls of "{name}"': own for name, own in self.members(predicted).items()}

    def counts(self, labels: Array) -> dict[str, int]:
        """How many of the cases have each of the `classes`."""
        return {name: int(has.sum()) for name, has in self.members(labels).items()}

    def patient_label(self, labels: Array) -> Any:
        """A patient's label, from those of their cases. None if these disagree."""
        return labels[0] if (labels == labels[0]).all() else None

    @abstractmethod
    def essentials(self, labels: Array) -> list[Essential]:
        """The kinds of case without which there is nothing to learn."""

    def columns(self, outputs: Array, predicted: Array, taken: Sequence[str]) -> dict[str, Any]:
        """A table's columns for some answers: `predicted`, then others not named like `taken`."""
        prefix = "p_" if {"predicted", *taken} & set(self.classes) else ""
        chances = zip(self.classes, outputs.reshape(-1, len(self.classes)).T, strict=True)
        return {"predicted": self.decode(predicted)} | {prefix + name: p for name, p in chances}

    def read_columns(self, columns: Sequence[Array]) -> tuple[Array, Array]:
        """The outputs and decisions in the columns of a table, from `predicted` on."""
        return np.column_stack(columns[1 : 1 + len(self.classes)]), self.encode(list(columns[0]))
