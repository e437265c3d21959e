"""The target of an outline."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from automed.arrays import Array, bounding_box, components
from automed.errors import AutomedError
from automed.plugin.prose import listed
from automed.recipe.data import Data
from automed.recipe.schema import Evaluation
from automed.targets.base import Essential, Target
from automed.targets.notation import amount
from automed.targets.objective import Calibration, Objective
from automed.targets.predictions import Predictions
from automed.targets.presenter import (
    Grid,
    Matrix,
    Plot,
    Presenter,
    Results,
    bland_altman,
    score_table,
)
from automed.targets.segmentation_scorer import (
    FIELDS,
    LEAST_OVERLAP,
    UNITS,
    OutlineScorer,
    case_dice,
    drawn,
    field,
    units_of,
)
from automed.targets.spelling import SEPARATOR
from automed.targets.subtargets import Subtarget

if TYPE_CHECKING:
    from torch import Tensor

_RARE, _MARGIN, _MOST_SHARE = 0.05, 0.5, 0.1
MOST_STRUCTURES = 16


@dataclass(frozen=True)
class Postprocessing(Calibration):
    """Drops the pieces of an outline that are far smaller than the true masks' ever are."""

    least_shares: Sequence[float]
    """For each structure, the smallest piece that is kept, as a share of the largest."""
    tolerance: float
    """The surface Dice's."""
    bias: float = 0.0
    """The amount that an adaptation adds to every structure's log-odds."""

    def cleaned(self, labels: Array) -> Array:
        """A label map, changed in place."""
        for number, share in enumerate(self.least_shares, 1):
            part = labels[bounding_box(labels == number)]
            numbers, sizes = components(part == number)
            part[np.r_[False, sizes < share * sizes.max(initial=0)][numbers]] = 0
        return labels

    def forward(self, raw: Tensor) -> Tensor:
        return raw

    def decide(self, outputs: Array) -> Array:
        return drawn(outputs)


def with_background(scores: Tensor) -> Tensor:
    """A decoder's scores for the structures, after a score of 0 for the background."""
    import torch

    return torch.cat([torch.zeros_like(scores[:, :1]), scores], dim=1).float()


def outline_losses(scores: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy plus soft Dice. The labels are each structure's share of each pixel.

    Half of the Dice is each image's own, so that small lesions count. The other half is the
    batch's, which also teaches the images that have none.
    """
    logs, labels = with_background(scores).log_softmax(dim=1).flatten(2), labels.flatten(2)
    entropy = -(logs[:, 0] * (1 - labels.sum(dim=1)) + (logs[:, 1:] * labels).sum(dim=1))
    chances = logs[:, 1:].exp()
    shared, total = 2 * (chances * labels).sum(dim=2), (chances + labels).sum(dim=2)
    dice = (shared + 1) / (total + 1) + (shared.sum(dim=0) + 1) / (total.sum(dim=0) + 1)
    return entropy.mean(dim=1) + 1 - dice.mean(dim=1) / 2


class OutlineObjective(Objective):
    calibration_type = Postprocessing
    output_name = "masks"

    @property
    def outputs(self) -> int:
        return len(self.classes)

    def subtargets(self, labels: Array, numeric: bool) -> list[Subtarget]:
        """The list is empty, since no classifier takes part."""
        return []

    def losses(self, scores: Tensor, labels: Tensor, kind: str) -> Tensor:
        return outline_losses(scores, labels)

    def calibrate(
        self, raw: Array, labels: Array, options: Evaluation, *, groups: Array | None = None
    ) -> Postprocessing:
        """`raw` is each true mask's smallest piece of each structure, as a share of its largest."""
        present = (own[has > 0] for own, has in zip(raw.T, labels.T, strict=True))
        rare = [np.quantile(own, _RARE, method="lower") if len(own) else 0 for own in present]
        shares = [min(_MARGIN * float(each), _MOST_SHARE) for each in rare]
        return Postprocessing(shares, options.tolerance)


class OutlinePresenter(Presenter):
    meanings: ClassVar = {
        "dice": "the overlap of the drawn and the true outline: 0 is none, 1 is perfect",
        "surface_dice": "the share of both borders that lies within the tolerance of the other",
        "hd95": "the distance within which 95% of each border lies from the other",
        "lesions_found": f"true pieces of which {LEAST_OVERLAP:.0%} or more was drawn",
        "false_alarms": f"drawn pieces of which under {LEAST_OVERLAP:.0%} is true",
    }
    brief = ("dice", "surface_dice", "hd95")
    leading = tuple(meanings)
    noun = "structure"
    model = "A model that outlines structures in images,"
    limits = """\
- It draws on any image, and may miss a lesion or draw one that is not there. Heed
  `unlike_training`, and look at each outline before you measure with it."""
    mistakes_title = "The worst outlines"
    successes_title = "The median outline, and the best"
    legend = "Beside each image, the true outline is blue and the model's is orange."
    disagreement_is = "how little the mask and the model's outline overlap"

    def subject(self) -> str:
        names = listed(f"“{name}”" for name in self.classes)
        return f"each with a mask of the structure{'s' * bool(self.classes[1:])} {names}"

    def tally(self, labels: Array) -> str:
        counts, empty = self._counts(labels), int(np.sum(~labels.any(axis=1)))
        return (
            f'The masks are the answer (data.task = "segmentation"). Structures: {counts}.'
            + f" Empty masks, which say that nothing is there: {empty}." * bool(empty)
        )

    def facts(self) -> dict[str, Any]:
        return {"outlines": self.classes}

    def calibration(self, options: Evaluation, folds: int) -> str:
        return (
            "Each pixel took its likeliest structure, on the image's own grid. Pieces of an "
            "outline were dropped if they were under a tenth of its largest, and under half the "
            "share that 95% of the development masks' smallest pieces reached."
        )

    def remark(self, results: Results) -> str:
        test, tolerance = results["test"], results["calibration"]["tolerance"]
        unit = " or ".join(sorted({"mm" if "mm" in each else "pixels" for each in test["units"]}))
        words = f"Distances are in {unit}, and the surface Dice allows {tolerance:g}."
        if test["empty"]:
            words += (
                f" Of {test['empty']} cases with an empty mask, {test['rightly_empty']} were left "
                "empty. Those have no Dice, and the others score the worst."
            )
        return words

    def details(self, results: Results) -> list[Grid]:
        scores = results["test"]["per_structure"].items()
        table = score_table("Each structure", ("structure", "n"), scores, metrics=self.meanings)
        return [table] if len(scores) > 1 else []

    def figures(self, predictions: Predictions) -> list[Matrix | Plot]:
        unit = " or ".join(sorted(set(units_of(predictions.outputs))))
        true, sizes = (field(predictions.outputs, each).T for each in ("true_size", "size"))
        named = [f" of {name}" * bool(self.classes[1:]) for name in self.classes]
        return [
            bland_altman(own, drawn, what=f"size{name}, in {unit}")
            for name, own, drawn in zip(named, true, sizes, strict=True)
        ]

    def examples(self, predictions: Predictions) -> tuple[Array, Array]:
        dice = case_dice(predictions)
        ranked = np.argsort(dice)[: np.isfinite(dice).sum()]
        middle = len(ranked) // 2
        return ranked[:middle], np.r_[ranked[middle : middle + 1], ranked[middle + 1 :][-1:]]

    def verdict(self, predictions: Predictions, row: int) -> str:
        one = predictions[np.array([row])]
        size, true = (field(one.outputs, each).sum() for each in ("size", "true_size"))
        if not (size or true):
            return "empty, and nothing drawn"
        sizes = f"{amount(size, size)} {units_of(one.outputs)[0]} drawn for {amount(true, true)}"
        return f"Dice {case_dice(one)[0]:.3f}, with {sizes}"


@dataclass(frozen=True)
class Segmentation(Target):
    """The masks are the answer. A case's label lists the structures that its mask marks."""

    task_name = "segmentation"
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
