"""The target of one class to a case."""

import re
from collections.abc import Sequence
from typing import Any, Self

from automed.arrays import Array
from automed.errors import AutomedError, suggestion
from automed.recipe.data import Data
from automed.recipe.schema import Evaluation
from automed.targets.base import Essential, Target
from automed.targets.classes.objective import ClassObjective
from automed.targets.classes.presenter import ClassPresenter
from automed.targets.classes.scorer import ClassScorer
from automed.targets.spelling import is_bare_number, plain

_NEGATIVE = re.compile(
    r"(.*[\W_])?((no|not|without)([\W_].*)?|non.*)|.*(\b|_)(normal|healthy|negative|neg|benign|controls?|clear"
    r"|absent|uninfected|false)(\b|_).*|0|notumou?r|nofinding",
    re.IGNORECASE,
)
_NOT_NORMAL = re.compile(r"(non?|not)[\W_]*(normal|healthy|benign)", re.IGNORECASE)


class Classes(Target):
    """A target of several unordered classes, one to a case."""

    task = "classes"
    objective_type = ClassObjective
    scorer_type = ClassScorer
    presenter_type = ClassPresenter
    needs_every_class = True
    options = ("sensitivity", "prevalence", "calibration", "reader_cut")

    @classmethod
    def of(cls, labels: Sequence[str], data: Data) -> Self:
        classes = sorted(set(labels))
        return cls(classes, positive_class(classes, data.positive))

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
        if data.task != "auto" or not self._are_numbers:
            return None
        return (
            f"The labels are {len(self.classes)} numbers, read as classes with no order. If they "
            'are grades, set data.task = "ordinal", which learns from their order, and if they are '
            'measurements, "regression". "classes" says that this reading is meant.'
        )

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
        if self._are_numbers:
            remedy += ' If the labels have an order, set data.task = "ordinal" or "regression".'
        members = self.members(labels).items()
        return [Essential(f'The class "{name}"', has, remedy.format(name)) for name, has in members]

    @property
    def _are_numbers(self) -> bool:
        return len(self.classes) > 2 and all(map(is_bare_number, self.classes))


def positive_class(classes: Sequence[str], chosen: str | None) -> int | None:
    """The positive of two classes: the chosen, else one not named like "normal", else the last."""
    if chosen is not None and chosen not in classes:
        raise AutomedError(f'[data] positive "{chosen}" is no class. {suggestion(chosen, classes)}')
    if chosen is not None and len(classes) != 2:
        raise AutomedError(f"[data] positive is for two classes, and there are {len(classes)}.")
    if len(classes) != 2:
        return None
    if chosen is not None:
        return classes.index(chosen)
    negative = [bool(_NEGATIVE.fullmatch(n) and not _NOT_NORMAL.search(n)) for n in classes]
    return 0 if negative == [False, True] else 1
