"""The words, tables and figures of outlines."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from automed.arrays import Array
from automed.plugin.prose import listed as in_a_list
from automed.recipe.schema import Evaluation
from automed.targets.notation import METRICS, amount, interval
from automed.targets.predictions import Predictions
from automed.targets.presentation import (
    Matrix,
    Plot,
    Presenter,
    Results,
    TextTable,
    bland_altman,
    listed,
)
from automed.targets.segmentation.outputs import field, units_of
from automed.targets.segmentation.overlap import LEAST_OVERLAP
from automed.targets.segmentation.scorer import case_dice


@dataclass(frozen=True)
class OutlinePresenter(Presenter):
    """The presenter for the structures of a mask."""

    meanings: ClassVar = {
        "dice": "the overlap of the drawn and the true outline: 0 is none, 1 is perfect",
        "surface_dice": "the share of both borders that lies within the tolerance of the other",
        "hd95": "the distance within which 95% of each border lies from the other",
        "lesions_found": f"true pieces of which {LEAST_OVERLAP:.0%} or more was drawn",
        "false_alarms": f"drawn pieces of which under {LEAST_OVERLAP:.0%} is true",
    }
    brief: ClassVar = ("dice", "surface_dice", "hd95")
    noun: ClassVar = "structure"
    model: ClassVar = "A model that outlines structures in images,"
    limits: ClassVar = """\
- It draws on any image, and may miss a lesion or draw one that is not there. Heed
  `unlike_training`, and look at each outline before you measure with it."""
    mistakes_title: ClassVar = "The worst outlines"
    successes_title: ClassVar = "The median outline, and the best"
    legend: ClassVar = "Beside each image, the true outline is blue and the model's is orange."
    disagreement_is: ClassVar = "how little the mask and the model's outline overlap"

    classes: list[str]

    @property
    def leading(self) -> tuple[str, ...]:
        return tuple(self.meanings)

    def subject(self) -> str:
        return f"each with a mask of the structure{'s' * bool(self.classes[1:])} {self._named}"

    def tally(self, labels: Array) -> str:
        counts = dict(zip(self.classes, labels.sum(axis=0).tolist(), strict=True))
        empty = int(np.sum(~labels.any(axis=1)))
        return (
            f'The masks are the answer (data.task = "segmentation"). {listed("Structures", counts)}'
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

    def details(self, results: Results) -> list[TextTable]:
        rows = [
            [name, str(own["n"]), *(interval(own, metric) for metric in self.meanings)]
            for name, own in results["test"]["per_structure"].items()
        ]
        header = ["structure", "n", *(METRICS[metric].name for metric in self.meanings)]
        return [TextTable("Each structure", header, rows)] if rows[1:] else []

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

    def sizes(self, outputs: Array) -> str:
        """The structures that were drawn in one case, with their sizes."""
        sizes, [unit] = zip(self.classes, field(outputs, "size")[0], strict=True), units_of(outputs)
        return ", ".join(f"{name} ({size:,.0f} {unit})" for name, size in sizes)

    @property
    def _named(self) -> str:
        return in_a_list(f"“{name}”" for name in self.classes)
