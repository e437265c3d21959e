"""The target of several labels to a case."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from automed.arrays import Array
from automed.errors import AutomedError
from automed.recipe.data import Data
from automed.targets.base import Essential, Target
from automed.targets.multi_label import lists
from automed.targets.multi_label.lists import ABSENT, PRESENT, UNKNOWN
from automed.targets.multi_label.objective import LabelObjective
from automed.targets.multi_label.presenter import LabelPresenter
from automed.targets.multi_label.scorer import LabelScorer
from automed.targets.spelling import plain


class MultiLabel(Target):
    """A target of any number of labels. A case is encoded as a row of 1, 0 and, for unknown, −1."""

    task = "multi_label"
    objective_type = LabelObjective
    scorer_type = LabelScorer
    presenter_type = LabelPresenter
    options = ("sensitivity",)

    @classmethod
    def tidied(cls, labels: Sequence[str], data: Data, rows: Sequence[str]) -> list[str]:
        names = lists.names_in(labels, data)
        tidy = {label: lists.rewritten(label, names) for label in set(labels)}
        return [tidy[label] for label in labels]

    @classmethod
    def of(cls, labels: Sequence[str], data: Data) -> Self:
        if not (names := lists.names_in(labels, data)):
            raise AutomedError("No case has any label. Check data.label_column and data.labels.")
        return cls(list(names.values()))

    def reading(self, data: Data) -> Data:
        """One column that is named for one of its labels says yes or no, as several would."""
        column, data = data.label_column, super().reading(data)
        is_answers = isinstance(column, str) and plain(column) in map(plain, self.classes)
        return data.model_copy(update={"label_column": (column,)}) if is_answers else data

    def with_unknowns(self, labels: Sequence[str], data: Data) -> list[str]:
        """A label that has no column, and is in no list, may never have been looked for."""
        recorded = lists.names_in(labels, data)
        rows = self.encode(labels)
        rows[:, [plain(name) not in recorded for name in self.classes]] = UNKNOWN
        return self.decode(rows)

    def respelt(self, labels: Sequence[str]) -> tuple[list[str], list[str]]:
        own = {plain(name): name for name in self.classes}
        found = {name for label in set(labels) for name, _ in lists.items(label, own)}
        others = sorted(name for name in found if plain(name) not in own)
        if len(others) == len(found) > 0:
            raise AutomedError(
                f"The model has none of the data's labels. Its own are {', '.join(self.classes)}. "
                "Rename them with data.labels."
            )
        return [lists.rewritten(label, own) for label in labels], others

    def encode(self, labels: Sequence[str]) -> Array:
        places = {plain(name): place for place, name in enumerate(self.classes)}
        distinct, which = np.unique(np.array(labels, str), return_inverse=True)
        rows = np.zeros((len(distinct), len(self.classes)), np.int8)
        for row, label in zip(rows, distinct.tolist(), strict=True):
            for name, state in lists.items(label, places):
                row[places[plain(name)]] = state
        return rows[which]

    def decode(self, labels: Array) -> list[str]:
        return [lists.joined(zip(self.classes, row, strict=True)) for row in labels.tolist()]

    def strata(self, labels: Array) -> Array:
        """A stratum for each label, and one for having none."""
        return np.column_stack([labels == PRESENT, (labels != PRESENT).all(axis=1)])

    def members(self, labels: Array) -> dict[str, Array]:
        return {name: labels[:, k] == PRESENT for k, name in enumerate(self.classes)}

    def essentials(self, labels: Array) -> list[Essential]:
        """The cases with the most even label, and those without it."""
        k = np.minimum((labels == PRESENT).sum(axis=0), (labels == ABSENT).sum(axis=0)).argmax()
        name = f'"{self.classes[k]}", the most even of the labels,'
        remedy = 'Add data or, if a blank cell means no, set data.labels = { "" = "0" }.'
        return [
            Essential(f"The presence of {name}", labels[:, k] == PRESENT),
            Essential(f"The absence of {name}", labels[:, k] == ABSENT, remedy),
        ]
