"""The words, tables and figures of grades."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from automed.arrays import Array
from automed.recipe.schema import Evaluation
from automed.targets import presentation
from automed.targets.notation import interval
from automed.targets.ordinal.calibration import chances_above, expected_grades
from automed.targets.predictions import Predictions
from automed.targets.presentation import Matrix, Plot, Presenter, Results, TextTable
from automed.targets.questions import Question


@dataclass(frozen=True)
class GradePresenter(Presenter):
    """The presenter for an ordered grade."""

    meanings: ClassVar = {
        "kappa": "agreement, with far misses counting most: 0 is chance, 1 is perfect",
        "mae": "how many grades a call is out, on average",
        "accuracy": "cases given exactly their grade",
        "within_one": "cases given their grade or the next to it",
        "auc": "how often a case above a cut ranks above one below it",
    }
    brief: ClassVar = ("kappa", "mae", "accuracy", "auc")
    noun: ClassVar = "grade"
    model: ClassVar = "A model that grades images,"
    limits: ClassVar = """\
- It knows only its grades, and gives one of them to any image. Heed `unlike_training`.
- Its calls serve quadratic kappa, so the grade that it calls is not always the likeliest."""
    legend: ClassVar = presentation.HEAT.format("what swayed the grade, up or down")
    disagreement_is: ClassVar = "how many grades the label lies from the expected grade"

    classes: list[str]

    def subject(self) -> str:
        return f"in {len(self.classes)} ordered grades"

    def tally(self, labels: Array) -> str:
        counts = np.bincount(labels, minlength=len(self.classes))
        return presentation.listed(
            "Grades, from the lowest", dict(zip(self.classes, counts, strict=True))
        )

    def facts(self) -> dict[str, Any]:
        return {"grades, from the lowest": self.classes}

    def calibration(self, options: Evaluation, folds: int) -> str:
        return (
            "The model's one score was turned into each grade's probability by a cumulative "
            f"logistic link fitted on {folds} development folds. The expected grade was then cut "
            "at the points that maximise the expected quadratic kappa there."
        )

    def remark(self, results: Results) -> str:
        words = "Errors count steps between grades. AUC is the mean over the cuts between them."
        if rare := ", ".join(f'"{name}"' for name in results["test"]["too_rare"]):
            words += f" It leaves out those with too few cases on one side to score: {rare}."
        return words

    def details(self, results: Results) -> list[TextTable]:
        test = results["test"]
        rows = [
            [
                _or_higher(name, self.classes),
                str(its["n"]),
                "–" if name in test["too_rare"] else interval(its, "auc"),
            ]
            for name, its in test["per_cut"].items()
        ]
        return [TextTable("At each cut", ["grade", "cases", "AUC"], rows)]

    def _questions(self, predictions: Predictions) -> dict[str, Question]:
        labels, called = predictions.labels, predictions.predicted
        each = zip(self.classes[1:], chances_above(predictions.outputs).T, strict=True)
        return {
            _or_higher(name, self.classes): Question((labels > cut) * 1, chances, called > cut)
            for cut, (name, chances) in enumerate(each)
        }

    def figures(self, predictions: Predictions) -> list[Matrix | Plot]:
        return [presentation.confusion_figure(predictions, self.classes)]

    def examples(self, predictions: Predictions) -> tuple[Array, Array]:
        labels = predictions.labels
        steps = np.abs(predictions.predicted - labels)
        order = np.lexsort((np.abs(expected_grades(predictions.outputs) - labels), steps))
        wrong = steps[order] > 0
        return order[wrong][::-1], presentation.first_of_each(order[~wrong], -labels)

    def verdict(self, predictions: Predictions, row: int) -> str:
        true, called = predictions.labels[row], predictions.predicted[row]
        return f"grade {self.classes[true]}, called {self.classes[called]}"


def _or_higher(grade: str, grades: list[str]) -> str:
    return grade + " or higher" * (grade != grades[-1])
