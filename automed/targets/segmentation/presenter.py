"""The words, tables and figures of outlines."""

from typing import Any, ClassVar

import numpy as np

from automed.arrays import Array
from automed.plugin.prose import listed
from automed.recipe.schema import Evaluation
from automed.targets.exhibits import Grid, Matrix, Plot, bland_altman, score_table
from automed.targets.notation import amount
from automed.targets.predictions import Predictions
from automed.targets.presentation import Presenter, Results
from automed.targets.segmentation.outputs import field, units_of
from automed.targets.segmentation.overlap import LEAST_OVERLAP
from automed.targets.segmentation.scorer import case_dice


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
