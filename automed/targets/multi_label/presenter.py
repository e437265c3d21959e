"""The words, tables and figures of several labels."""

from typing import Any, ClassVar

import numpy as np

from automed.arrays import Array
from automed.recipe.schema import Evaluation
from automed.targets.detection import LEAST_GROUPS
from automed.targets.exhibits import Grid
from automed.targets.multi_label.lists import PRESENT, UNKNOWN
from automed.targets.notation import METRICS, by_name, interval
from automed.targets.predictions import Predictions
from automed.targets.presentation import HEAT, Presenter, Results, first_of_each


class LabelPresenter(Presenter):
    meanings: ClassVar = {
        "auc": "how often a case with a label ranks above one without",
        "average_precision": "precision over all thresholds: chance is the label's share of cases",
        "sensitivity": "of cases with a label, those found",
        "specificity": "of cases without it, those cleared",
    }
    noun = "label"
    model = "A classifier of several labels to an image,"
    limits = """\
- It knows only its labels, so an empty answer does not mean healthy. Heed `unlike_training`.
- Each label is called by itself, from its own threshold, so calls can contradict each other. Most
  calls of a rare label are false even at a high specificity."""
    mistakes_title = "The most confident mistakes"
    legend = HEAT.format("what swayed the likeliest labels, either way")
    disagreement_is = "how far the images move the log-odds against the most doubtful label"

    def subject(self) -> str:
        return f"with {len(self.classes)} labels, of which a case may have any number"

    def tally(self, labels: Array) -> str:
        unknown = int(np.sum(labels == UNKNOWN))
        gaps = f" Unknown cells, which are neither learnt nor scored: {unknown}." * bool(unknown)
        return f"Labels, any number to a case: {self._counts(labels)}.{gaps}"

    def facts(self) -> dict[str, Any]:
        return {"labels": self.classes}

    def calibration(self, options: Evaluation, folds: int) -> str:
        threshold = "its prevalence there"
        if options.sensitivity:
            threshold = f"set there for a sensitivity of {100 * options.sensitivity:g}%"
        return (
            f"Each label's score was made a probability by Platt scaling on {folds} development "
            f"folds, and its threshold was {threshold}. Labels marked as unknown were neither "
            "learnt nor scored, and overall scores are unweighted means over the labels."
        )

    def decision_rule(self, calibration: Results) -> str:
        thresholds = by_name(self.classes, calibration["thresholds"])
        return f"A label is called where its probability reaches its threshold: {thresholds}."

    def remark(self, results: Results) -> str:
        words = "These are means over the labels, each called from its own threshold."
        if rare := ", ".join(f'"{name}"' for name in results["test"]["too_rare"]):
            words += (
                f" Too rare to score, and left out of the means: {rare}. A label needs "
                f"{LEAST_GROUPS} test groups with it and {LEAST_GROUPS} without."
            )
        return words

    def details(self, results: Results) -> list[Grid]:
        test, thresholds = results["test"], results["calibration"]["thresholds"]
        rows = [
            [
                name,
                str(its["n"]) + f" of {its['known']}" * (its["known"] < test["n"]),
                *("–" if name in test["too_rare"] else interval(its, m) for m in self.meanings),
                f"{threshold:.3g}",
            ]
            for (name, its), threshold in zip(test["per_label"].items(), thresholds, strict=True)
        ]
        header = ["label", "cases", *(METRICS[m].name for m in self.meanings), "threshold"]
        whose = ", with the saved model's thresholds" * bool(results["folds"])
        return [Grid(f"Per label{whose}", header, rows)]

    def examples(self, predictions: Predictions) -> tuple[Array, Array]:
        labels, known = predictions.labels, predictions.labels != UNKNOWN
        gaps, wrong = _gaps(predictions), known & (labels != predictions.predicted)
        order = np.argsort(-(gaps * wrong).max(axis=1), kind="stable")
        right = np.flatnonzero(~wrong.any(axis=1) & known.any(axis=1))
        right = right[np.argsort(gaps[right].max(axis=1), kind="stable")]
        kinds = np.unique(labels == PRESENT, axis=0, return_inverse=True)[1]
        return order[wrong.any(axis=1)[order]], first_of_each(right, kinds)

    def verdict(self, predictions: Predictions, row: int) -> str:
        truth, called = predictions.labels[row], predictions.predicted[row]
        true, said = self.target.decode(np.array([truth, called]))
        words = f"{true or 'none'}, called {said or 'none'}".replace("|", " + ")
        gaps = _gaps(predictions)[row] * (truth != called)
        if not gaps.any():
            return words
        worst = gaps.argmax()
        return f"{words}, with {self.classes[worst]} at {predictions.outputs[row, worst]:.1%}"


def _gaps(predictions: Predictions) -> Array:
    """How far each probability lies from what is known to be true."""
    return np.abs(predictions.outputs - predictions.labels) * (predictions.labels != UNKNOWN)
