"""The target of an outline."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from automed.arrays import Array
from automed.errors import AutomedError
from automed.recipe.data import Data
from automed.targets.base import Essential, Target
from automed.targets.multi_label.lists import SEPARATOR
from automed.targets.segmentation.objective import OutlineObjective
from automed.targets.segmentation.outputs import FIELDS, UNITS, drawn, field, units_of
from automed.targets.segmentation.presenter import OutlinePresenter
from automed.targets.segmentation.scorer import OutlineScorer

MOST_STRUCTURES = 16


@dataclass(frozen=True)
class Segmentation(Target):
    """The masks are the answer. A case's label lists the structures that its mask marks."""

    task = "segmentation"
    objective_type = OutlineObjective
    scorer_type = OutlineScorer
    presenter_type = OutlinePresenter
    from_masks = True

    structures: tuple[str, ...] = ()
    """Each structure's name in the masks, unless the structures are all the masks' values."""

    @classmethod
    def of(cls, labels: Sequence[str], data: Data) -> Self:
        """`data.order` has the structures that were asked of the masks."""
        classes = list(data.order) or sorted({n for each in labels for n in _names(each)}, key=int)
        if len(classes) > MOST_STRUCTURES:
            raise AutomedError(
                f"The masks have {len(classes)} structures, past the limit of {MOST_STRUCTURES}. "
                'Choose some with preprocess.structures, or take them as one with ["*"].'
            )
        return cls(classes or ["1"], structures=data.order)  # healthy cases alone can test a model

    @classmethod
    def read(cls, description: Mapping[str, Any]) -> Self:
        return cls(description["classes"], structures=tuple(description["structures"]))

    def description(self) -> dict[str, Any]:
        return super().description() | {"structures": list(self.structures)}

    @property
    def in_masks(self) -> tuple[str, ...]:
        """The structures to ask of a mask, so that its labels are the classes' places from 1."""
        return self.structures or (tuple(self.classes) if self.classes[1:] else ("*",))

    @property
    def values(self) -> list[int]:
        """Each class's value in a written mask: its own number, or else its place from 1."""
        if all(name.isdecimal() and int(name) for name in self.classes):
            return list(map(int, self.classes))
        return list(range(1, len(self.classes) + 1))

    def reading(self, data: Data) -> Data:
        return super().reading(data).model_copy(update={"order": self.structures})

    def respelt(self, labels: Sequence[str]) -> tuple[list[str], list[str]]:
        found = sorted({name for each in labels for name in _names(each)})
        own = dict(zip(self.structures or self.classes, self.classes, strict=True))
        if len(found) == len(own) == 1:
            own = {found[0]: self.classes[0]}
        if others := [name for name in found if name not in own]:
            raise AutomedError(
                f'The masks mark "{others[0]}", and the model outlines {", ".join(self.classes)}. '
                "Name what stands for each of those, in that order, with preprocess.structures."
            )
        return [SEPARATOR.join(own[name] for name in _names(each)) for each in labels], []

    def encode(self, labels: Sequence[str]) -> Array:
        flags = [[name in own for name in self.classes] for own in map(_names, labels)]
        return np.array(flags, np.int8).reshape(-1, len(self.classes))

    def decode(self, labels: Array) -> list[str]:
        return [SEPARATOR.join(np.compress(each, self.classes)) for each in labels]

    def strata(self, labels: Array) -> Array:
        return np.unique(labels, axis=0, return_inverse=True)[1].ravel()

    def members(self, labels: Array) -> dict[str, Array]:
        return dict(zip(self.classes, labels.T > 0, strict=True))

    def patient_label(self, labels: Array) -> None:
        """A patient has no label, since outlines are scored image by image."""

    def calls(self, predicted: Array) -> dict[str, Array]:
        """There are no calls, since no development case is judged."""
        return {}

    def essentials(self, labels: Array) -> list[Essential]:
        remedy = "Add masks of it, or choose the others with preprocess.structures."
        members = self.members(labels).items()
        return [Essential(f'The structure "{name}"', has, remedy) for name, has in members]

    def columns(self, outputs: Array, predicted: Array, taken: Sequence[str]) -> dict[str, Any]:
        """Each structure's size and, if there was a truth to compare with, its scores."""
        names = FIELDS[:-1] if np.isfinite(field(outputs, "true_size")).any() else FIELDS[:1]
        suffixes = [f"_{name}" * bool(self.classes[1:]) for name in self.classes]
        return {"predicted": self.decode(predicted), "unit": units_of(outputs)} | {
            name + suffix: values
            for name in names
            for suffix, values in zip(suffixes, field(outputs, name).T, strict=True)
        }

    def sizes_in_words(self, outputs: Array) -> str:
        """The structures that were drawn in one case, with their sizes."""
        sizes, [unit] = zip(self.classes, field(outputs, "size")[0], strict=True), units_of(outputs)
        return ", ".join(f"{name} ({size:,.0f} {unit})" for name, size in sizes)

    def read_columns(self, columns: Sequence[Array]) -> tuple[Array, Array]:
        count, units = len(self.classes), np.array(list(map(UNITS.index, columns[1])))
        numbers = [*columns[2 : 2 + count * (len(FIELDS) - 1)], *[units] * count]
        outputs = np.reshape(numbers, (len(FIELDS), count, -1)).T
        return outputs, drawn(outputs)


def _names(label: str) -> list[str]:
    return list(filter(None, label.split(SEPARATOR)))
