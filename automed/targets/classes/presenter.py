"""The words, tables and figures of classes."""

from typing import Any, ClassVar

import numpy as np

from automed.arrays import Array
from automed.recipe.schema import Evaluation
from automed.targets.classes.scorer import BINARY_RATES
from automed.targets.exhibits import Grid, Matrix, Plot, score_table
from automed.targets.notation import by_name, interval, rounded
from automed.targets.predictions import Predictions
from automed.targets.presentation import Presenter, Results, first_of_each

_OFFSETS = {
    "auto": " and, for uneven classes, offsets that follow their frequencies",
    "prevalence": " and class offsets",
}


class ClassPresenter(Presenter):
    meanings: ClassVar = {
        "accuracy": "cases called right",
        "balanced_accuracy": "the same, with each class counting equally",
        "sensitivity": "of positive cases, those found",
        "specificity": "of negative cases, those cleared",
        "precision": "of positive calls, those right",
        "npv": "of negative calls, those right",
        "f1": "sensitivity and precision in one figure",
        "mcc": "agreement with the truth: 0 is chance, 1 is perfect",
        "false_positive_rate": "of negative cases, those called positive",
        "auc": "how often a positive case ranks above a negative one",
        "brier": "squared error of the probabilities: 0 is perfect",
        "calibration_error": "mean gap between confidence and being right",
    }
    brief = ("accuracy", "balanced_accuracy", "auc")
    noun = "class"
    model = "An image classifier"
    limits = """\
- It knows only its classes, and gives one of them to any image. Heed `unlike_training`.
- Its probabilities do not hold where the classes are more or less common than it was calibrated
  for."""
    mistakes_title = "The most confident mistakes"
    disagreement_is = "the probability that the model gave to other classes"

    @property
    def leading(self) -> tuple[str, ...]:
        return (*self.brief, *(("mcc",) if self.positive is None else BINARY_RATES))

    @property
    def of_subgroups(self) -> tuple[str, ...]:
        return self.brief if self.positive is None else ("accuracy", "auc", *BINARY_RATES)

    def subject(self) -> str:
        return f"in {len(self.classes)} classes"

    def tally(self, labels: Array) -> str:
        return f"Classes: {self._counts(labels)}."

    def facts(self) -> dict[str, Any]:
        return {"classes": self.classes, "positive class": self.target.description()["positive"]}

    def calibration(self, options: Evaluation, folds: int) -> str:
        aim = ""
        if options.sensitivity:
            aim = (
                " The threshold was set on development cases, for a sensitivity of "
                f"{100 * options.sensitivity:g}%."
            )
        if options.calibration == "none":
            return f"Probabilities were not recalibrated.{aim}"
        how = "a temperature" + _OFFSETS.get(options.calibration, "")
        return f"Probabilities were scaled by {how}, fitted on {folds} development folds.{aim}"

    def decision_rule(self, calibration: Results) -> str:
        if calibration.get("calls_without_offsets"):
            weights = np.exp(calibration["offsets"] - np.max(calibration["offsets"])).tolist()
            return (
                "So that rare classes are not overlooked, the class called is the one whose "
                "probability is highest once divided by its weight: "
                f"{by_name(self.classes, weights)}."
            )
        if calibration["threshold"] is None or self.positive is None:
            return ""
        return (
            f'"{self.classes[self.positive]}" is called where its probability is at least '
            f"{rounded(calibration['threshold'])}, the model's threshold."
        )

    def threshold(self, results: Results) -> str:
        if any(each.get("calls_without_offsets") for each in _calibrations(results)):
            return "Each case was given the class that was likeliest before calibration."
        if self.positive is None:
            return "Each case was given its likeliest class."
        called = f"A case was called “{results['positive']}” from a probability of"
        saved, *folds = _thresholds(results)
        if {saved, *folds} == {"0.5"}:
            return f"{called} 0.5, which was fixed beforehand."
        return f"{called} {saved}{' in the saved model' * bool(folds)}."

    def remark(self, results: Results) -> str:
        if self.positive is None:
            words = "AUC and all rates but accuracy are means over the classes."
            if any(each.get("calls_without_offsets") for each in _calibrations(results)):
                words += " So that rare classes are found, the call is not always the likeliest."
            return words
        words = f'The positive class is "{results["positive"]}".'
        saved, *folds = _thresholds(results)
        if {saved, *folds} != {"0.5"}:
            words += f" The saved model calls it from a probability of {saved}"
            if folds:
                words += ", and the folds' models, whose calls are scored here, from "
                words += ", ".join(folds)
            words += ". A model's threshold is set on its own development cases."
        return words

    def details(self, results: Results) -> list[Grid]:
        scores, shown = results["test"]["per_class"], (*BINARY_RATES, "precision", "auc")
        return [score_table("Per class", ("class", "cases"), scores.items(), metrics=shown)]

    def afterword(self, results: Results) -> str | None:
        if not (at := results["test"].get("at_prevalence")):
            return None
        return (
            f"At a prevalence of {100 * at['prevalence']:g}%, PPV is {interval(at, 'ppv')} and NPV "
            f"is {interval(at, 'npv')}."
        )

    def figures(self, predictions: Predictions) -> list[Matrix | Plot]:
        return [Matrix(predictions.confusion(), self.classes)]

    def examples(self, predictions: Predictions) -> tuple[Array, Array]:
        confidence = predictions.outputs[np.arange(len(predictions)), predictions.predicted]
        order = np.argsort(-confidence, kind="stable")
        wrong = predictions.predicted[order] != predictions.labels[order]
        return order[wrong], first_of_each(order[~wrong], predictions.labels)

    def verdict(self, predictions: Predictions, row: int) -> str:
        true, called = predictions.labels[row], predictions.predicted[row]
        chance = predictions.outputs[row, called]
        return f"{self.classes[true]}, called {self.classes[called]} at {chance:.1%}"


def _calibrations(results: Results) -> list[Results]:
    """The saved model's calibration, and then that of each fold's model."""
    return [each["calibration"] for each in (results, *results["folds"]) if "calibration" in each]


def _thresholds(results: Results) -> list[str]:
    given = (each["threshold"] for each in _calibrations(results))
    return [f"{0.5 if each is None else each:.3g}" for each in given]
