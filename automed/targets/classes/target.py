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
from automed.targets.classes.objective import ClassObjective
from automed.targets.classes.positive import positive_class
from automed.targets.classes.presenter import ClassPresenter
from automed.targets.classes.scorer import ClassScorer
from automed.targets.predictions import by_name
from automed.targets.spelling import is_bare_number, plain

if TYPE_CHECKING:
    pass


@dataclass(frozen=True)
class Classes(Categorical):
    """A target of several unordered classes, one to a case, encoded as its place among them."""

    task: ClassVar = "classes"
    needs_every_class: ClassVar = True
    options: ClassVar = ("sensitivity", "prevalence", "calibration", "reader_cut")

    classes: list[str]
    positive: int | None = None
    """The class that sensitivity is about, where there are two."""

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
    def scorer(self) -> ClassScorer:
        return ClassScorer(self)

    @property
    def presenter(self) -> ClassPresenter:
        return ClassPresenter(self.classes, self.positive)

    def check(self, options: Evaluation) -> None:
        super().check(options)
        if (options.sensitivity or options.prevalence) and self.positive is None:
            raise AutomedError(
                "[evaluation] sensitivity and prevalence are for two classes, and there are "
                f"{len(self.classes)}."
            )

    def patient_label(self, labels: Array) -> Any:
        """A patient's label. With two classes, one positive case makes the patient positive."""
        has_it = self.positive is not None and self.positive in labels
        return self.positive if has_it else super().patient_label(labels)

    def calls(self, predicted: Array) -> dict[str, Array]:
        """A model's calls. With two classes, those of the positive one say it all."""
        every = [*super().calls(predicted).items()]
        return dict(every if self.positive is None else [every[self.positive]])

    def essentials(self, labels: Array) -> list[Essential]:
        remedy = 'Add data, or merge or drop the class, as with data.labels = {{ "{}" = false }}.'
        if all(map(is_bare_number, self.classes)) and len(self.classes) > 2:
            remedy += ' If the labels have an order, set data.task = "ordinal" or "regression".'
        members = self.members(labels).items()
        return [Essential(f'The class "{name}"', has, remedy.format(name)) for name, has in members]

    def columns(self, outputs: Array, predicted: Array, taken: Sequence[str]) -> dict[str, Any]:
        return {"predicted": self.decode(predicted), **by_name(outputs, self.classes, taken)}

    def read_columns(self, columns: Sequence[Array]) -> tuple[Array, Array]:
        return np.column_stack(columns[1 : 1 + self.objective.outputs]), self.encode(
            list(columns[0])
        )
