"""The target of one class to a case."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from automed.arrays import Array
from automed.errors import AutomedError, suggestion
from automed.plugin.probabilities import class_weights, fit_temperature, log_frequencies
from automed.recipe.data import Data
from automed.recipe.schema import Evaluation
from automed.targets.base import Essential, Target
from automed.targets.classes_scorer import BINARY_RATES, FLOOR, ClassScorer, are_uneven
from automed.targets.notation import by_name, interval, rounded
from automed.targets.objective import Calibration, Objective
from automed.targets.predictions import Predictions
from automed.targets.presenter import (
    Grid,
    Matrix,
    Plot,
    Presenter,
    Results,
    first_of_each,
    score_table,
)
from automed.targets.probabilities import threshold_for
from automed.targets.spelling import is_bare_number, plain
from automed.targets.subtargets import Subtarget

if TYPE_CHECKING:
    from torch import Tensor

_TIE = 1e-5
"""Log-odds within this of each other are equal, and the first class wins."""
_OFFSETS = {
    "auto": " and, for uneven classes, offsets that follow their frequencies",
    "prevalence": " and class offsets",
}
_NEGATIVE = re.compile(
    r"(.*[\W_])?((no|not|without)([\W_].*)?|non.*)|.*(\b|_)(normal|healthy|negative|neg|benign|controls?|clear"
    r"|absent|uninfected|false)(\b|_).*|0|notumou?r|nofinding",
    re.IGNORECASE,
)
_NOT_NORMAL = re.compile(r"(non?|not)[\W_]*(normal|healthy|benign)", re.IGNORECASE)


@dataclass(frozen=True)
class TemperatureScaling(Calibration):
    """softmax(sharpness × log p + offsets), and how a class is then chosen."""

    sharpness: float
    offsets: list[float]
    positive: int | None = None
    threshold: float | None = None
    """The least probability that makes a case positive. Without it, the likeliest class wins."""
    calls_without_offsets: bool = False
    """Whether the class that wins is the one that was the likeliest before the offsets."""

    def forward(self, raw: Tensor) -> Tensor:
        logs = self.sharpness * raw.clamp(min=FLOOR).log()
        return (logs + raw.new_tensor(self.offsets)).softmax(dim=1)

    def decide(self, outputs: Array) -> Array:
        if self.calls_without_offsets:
            logs = np.log(outputs.clip(FLOOR)) - self.offsets
            return (logs >= logs.max(axis=1, keepdims=True) - _TIE).argmax(axis=1)
        if self.threshold is None or self.positive is None:
            return outputs.argmax(axis=1)
        is_positive = outputs[:, self.positive] >= self.threshold
        return np.where(is_positive, self.positive, 1 - self.positive)


class ClassObjective(Objective):
    calibration_type = TemperatureScaling

    @property
    def outputs(self) -> int:
        return len(self.classes)

    def weights(self, labels: Array) -> Array:
        return class_weights(labels)

    def subtargets(self, labels: Array, numeric: bool) -> list[Subtarget]:
        return [Subtarget(labels, self.outputs, np.ones(len(labels), bool), positive=self.positive)]

    def numbers(self, labels: Array) -> Array:
        return np.eye(self.outputs, dtype=np.float32)[labels]

    def losses(self, scores: Tensor, labels: Tensor, kind: str) -> Tensor:
        from torch.nn import functional

        if kind == "cross_entropy":
            return functional.cross_entropy(scores, labels, reduction="none")
        return functional.binary_cross_entropy_with_logits(scores, labels, reduction="none").mean(1)

    def calibrate(
        self, raw: Array, labels: Array, options: Evaluation, *, groups: Array | None = None
    ) -> TemperatureScaling:
        sharpness, offsets, positive = 1.0, np.zeros(raw.shape[1]), self.positive
        to_shares = options.calibration == "auto" and are_uneven(labels, len(offsets))
        if options.calibration != "none":
            shares = log_frequencies(labels, len(offsets))
            wanted = shares if to_shares else options.calibration == "prevalence"
            sharpness, offsets = fit_temperature(np.log(raw.clip(FLOOR)), labels, offsets=wanted)
        scaling = TemperatureScaling(sharpness, offsets.tolist(), positive)
        if options.sensitivity is None or positive is None:
            return _with_the_classifiers_calls(scaling) if to_shares and offsets.any() else scaling
        outputs = scaling.predictions(raw, labels, labels).outputs
        positives = outputs[labels == positive, positive]
        if not len(positives):
            raise AutomedError("[evaluation] sensitivity needs positive validation rows. Add data.")
        own = np.arange(len(positives)) if groups is None else groups[labels == positive]
        return replace(scaling, threshold=threshold_for(options.sensitivity, positives, own))

    def evidence(self, outputs: Array, answer: Array) -> Array:
        chances = outputs[:, answer.argmax()].clip(1e-6, 1 - 1e-6)
        return np.log(chances / (1 - chances))


def _with_the_classifiers_calls(scaling: TemperatureScaling) -> TemperatureScaling:
    """The offsets then change probabilities alone, so a rare class is called as often as before."""
    if (positive := scaling.positive) is None:
        return replace(scaling, calls_without_offsets=True)
    log_odds = scaling.offsets[positive] - scaling.offsets[1 - positive]
    log_odds += _TIE if positive else -_TIE
    return replace(scaling, threshold=float(1 / (1 + np.exp(-log_odds))))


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


class Classes(Target):
    """A target of several unordered classes, one to a case."""

    task_name = "classes"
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
