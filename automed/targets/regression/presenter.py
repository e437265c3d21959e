"""The words, tables and figures of a number."""

from typing import Any, ClassVar

import numpy as np

from automed.arrays import Array
from automed.recipe.schema import Evaluation
from automed.targets.exhibits import Matrix, Plot, bland_altman
from automed.targets.notation import amount
from automed.targets.predictions import Predictions
from automed.targets.presentation import HEAT, Presenter, Results, first_of_each
from automed.targets.regression.objective import COVERAGE
from automed.text.units import UNRECORDED


class NumberPresenter(Presenter):
    meanings: ClassVar = {
        "mae": "how far an estimate is out, on average",
        "baseline_mae": "the same, for always guessing the test cases' median",
        "rmse": "root mean squared error, in which large errors count more",
        "r2": "variance explained: 0 is no better than the mean, 1 is perfect",
        "bias": "the mean of estimate less truth",
        "coverage": f"cases whose truth lies in their {COVERAGE:.0%} prediction interval",
    }
    model = "A model that estimates a number from images,"
    limits = f"""\
- It gives a number for any image, and draws extreme values toward the middle. Heed
  `unlike_training`.
- `low` and `high` hold the truth for about {COVERAGE:.0%} of patients like its training
  ones. They are equally far apart for every case, so hold it less often where cases are hard."""
    legend = HEAT.format("what swayed the estimate, up or down")
    disagreement_is = "how far the label lies from the estimate"
    about_calibration = (
        "A slope under 1 means that the estimates are too extreme, and an intercept under 0 that "
        "they are too high, by so many units. Perfect calibration gives 1 and 0."
    )

    def subject(self) -> str:
        return "each with a number to estimate"

    def tally(self, labels: Array) -> str:
        return (
            f"The labels are read as a number to estimate, from {labels.min():g} to "
            f'{labels.max():g} with a median of {np.median(labels):g} (data.task = "regression").'
        )

    def facts(self) -> dict[str, Any]:
        return {"predicts": f"a number, with a {COVERAGE:.0%} interval"}

    def calibration(self, options: Evaluation, folds: int) -> str:
        return (
            f"Estimates were rescaled by a line fitted on {folds} development folds. The "
            f"{COVERAGE:.0%} prediction intervals are conformal, from the absolute errors in those "
            "folds, with each group counting once."
        )

    def decision_rule(self, calibration: Results) -> str:
        unit = self.target.unit
        return f"The estimate is in {unit}." if unit not in (None, UNRECORDED) else ""

    def remark(self, results: Results) -> str:
        margin, calibration = results["test"]["interval_width"] / 2, results["calibration"]
        words = (
            f"Errors are in the labels' own units. A test case's {COVERAGE:.0%} prediction "
            f"interval is its estimate ± {amount(margin, margin)}"
        )
        if results["folds"]:
            saved = amount(calibration["margin"], margin)
            words += f" on average, and the saved model's is ± {saved}"
        return f"{words}."

    def figures(self, predictions: Predictions) -> list[Matrix | Plot]:
        true, estimated = predictions.labels, predictions.predicted
        both = np.r_[true, estimated]
        return [
            Plot(
                name="predicted_against_true",
                caption="Predicted against true. Right answers lie on the dotted line.",
                x_label="true",
                y_label="predicted",
                series={"": (true, estimated)},
                style="points",
                diagonal=(both.min(), both.max()),
            ),
            bland_altman(true, estimated),
        ]

    def examples(self, predictions: Predictions) -> tuple[Array, Array]:
        labels = predictions.labels
        closer, further = np.array_split(np.argsort(np.abs(predictions.predicted - labels)), 2)
        quartiles = np.searchsorted(np.quantile(labels, [0.25, 0.5, 0.75]), labels)
        return further[::-1], first_of_each(closer, quartiles)

    def verdict(self, predictions: Predictions, row: int) -> str:
        outputs = predictions.outputs[row]
        value, low, high = (amount(each, outputs[2] - outputs[1]) for each in outputs)
        return f"{predictions.labels[row]:g}, estimated at {value} ({low} to {high})"
