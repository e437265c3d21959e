"""The words, tables and figures of grades."""

from typing import Any, ClassVar

import numpy as np

from automed.arrays import Array
from automed.recipe.schema import Evaluation
from automed.targets.exhibits import Grid, Matrix, Plot
from automed.targets.notation import by_name, interval
from automed.targets.ordinal.objective import expected_grades
from automed.targets.ordinal.scorer import cut_names
from automed.targets.predictions import Predictions
from automed.targets.presentation import HEAT, Presenter, Results, first_of_each


class GradePresenter(Presenter):
    meanings: ClassVar = {
        "kappa": "agreement, with far misses counting most: 0 is chance, 1 is perfect",
        "mae": "how many grades a call is out, on average",
        "accuracy": "cases given exactly their grade",
        "within_one": "cases given their grade or the next to it",
        "auc": "how often a case above a cut ranks above one below it",
    }
    noun = "grade"
    model = "A model that grades images,"
    limits = """\
- It knows only its grades, and gives one of them to any image. Heed `unlike_training`.
- Its calls serve quadratic kappa, so the grade that it calls is not always the likeliest."""
    legend = HEAT.format("what swayed the grade, up or down")
    disagreement_is = "how many grades the label lies from the expected grade"

    def subject(self) -> str:
        return f"in {len(self.classes)} ordered grades"

    def tally(self, labels: Array) -> str:
        return f"Grades, from the lowest: {self._counts(labels)}."

    def facts(self) -> dict[str, Any]:
        return {"grades, from the lowest": self.classes}

    def calibration(self, options: Evaluation, folds: int) -> str:
        return (
            "The model's one score was turned into each grade's probability by a cumulative "
            f"logistic link fitted on {folds} development folds. The expected grade was then cut "
            "at the points that maximise the expected quadratic kappa there."
        )

    def decision_rule(self, calibration: Results) -> str:
        lowest, *others = self.classes
        return (
            "The grade called goes by the expected grade: the mean of the grades' places, counting "
            f'"{lowest}" as 0, weighted by their probabilities. It is the highest whose cut is '
            f"passed: {by_name(others, calibration['cuts'])}."
        )

    def remark(self, results: Results) -> str:
        words = "Errors count steps between grades. AUC is the mean over the cuts between them."
        if rare := ", ".join(f'"{name}"' for name in results["test"]["too_rare"]):
            words += f" It leaves out those with too few cases on one side to score: {rare}."
        return words

    def details(self, results: Results) -> list[Grid]:
        test = results["test"]
        cuts = zip(cut_names(self.classes), test["per_cut"].items(), strict=True)
        rows = [
            [cut, str(own["n"]), "–" if grade in test["too_rare"] else interval(own, "auc")]
            for cut, (grade, own) in cuts
        ]
        return [Grid("At each cut", ["grade", "cases", "AUC"], rows)]

    def figures(self, predictions: Predictions) -> list[Matrix | Plot]:
        return [Matrix(predictions.confusion(), self.classes)]

    def examples(self, predictions: Predictions) -> tuple[Array, Array]:
        labels = predictions.labels
        steps = np.abs(predictions.predicted - labels)
        order = np.lexsort((np.abs(expected_grades(predictions.outputs) - labels), steps))
        wrong = steps[order] > 0
        return order[wrong][::-1], first_of_each(order[~wrong], -labels)

    def verdict(self, predictions: Predictions, row: int) -> str:
        true, called = predictions.labels[row], predictions.predicted[row]
        return f"grade {self.classes[true]}, called {self.classes[called]}"
