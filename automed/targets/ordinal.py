"""The target of an ordered grade."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from automed.arrays import Array
from automed.errors import AutomedError, suggestion
from automed.recipe.data import Data
from automed.recipe.schema import Evaluation
from automed.targets.base import Essential, Target, halves
from automed.targets.detection import Detection, means, too_rare
from automed.targets.notation import by_name, interval
from automed.targets.objective import Calibration, Objective
from automed.targets.predictions import BinaryPredictions, Predictions
from automed.targets.presenter import HEAT, Grid, Matrix, Plot, Presenter, Results, first_of_each
from automed.targets.probabilities import fit_link, log_losses, log_odds
from automed.targets.resampling import Resample, ratio
from automed.targets.scorer import Scorer
from automed.targets.spelling import is_bare_number, measurements, plain, written
from automed.targets.subtargets import Subtarget
from automed.text.numerals import is_number

if TYPE_CHECKING:
    from torch import Tensor

_ROUNDS = 20
_LEAST_KAPPA = 0.02
_OVERALL = ("kappa", "mae", "accuracy", "within_one", "auc")
_UNSEEN_ERROR = 2
"""The error, in grades, of an unseen group where it is wrong, if the scale allows."""
_MOST_GRADES = 100


@dataclass(frozen=True)
class CumulativeLink(Calibration):
    """The chance of a grade above the k-th is sigmoid(slope × score + offsets[k])."""

    slope: float
    offsets: list[float]
    cuts: list[float]
    """The grade that is called is the number of these that the expected grade exceeds."""

    def forward(self, raw: Tensor) -> Tensor:
        import torch

        above = (self.slope * raw + raw.new_tensor(self.offsets)).sigmoid()
        ones = torch.ones_like(raw)
        return (torch.cat([ones, above], dim=1) - torch.cat([above, 0 * ones], dim=1)).clamp(min=0)

    def decide(self, outputs: Array) -> Array:
        return np.searchsorted(self.cuts, expected_grades(outputs))


class GradeObjective(Objective):
    calibration_type = CumulativeLink

    def subtargets(self, labels: Array, numeric: bool) -> list[Subtarget]:
        if numeric:
            return [Subtarget.of_numbers(labels[:, None].astype(np.float32))]
        return [Subtarget.of_presence(labels > cut) for cut in range(len(self.classes) - 1)]

    def join(self, answers: Sequence[Tensor], numeric: bool) -> Tensor:
        """The chances of lying above each cut add up to the expected grade (Frank and Hall)."""
        import torch

        if numeric:
            return answers[0]
        return torch.cat([each[:, 1:] for each in answers], dim=1).sum(dim=1, keepdim=True)

    def calibrate(
        self, raw: Array, labels: Array, options: Evaluation, *, groups: Array | None = None
    ) -> CumulativeLink:
        """Fit the link to out-of-fold scores, and then the cuts that serve quadratic kappa."""
        slope, offsets = fit_link(raw[:, 0], labels, len(self.classes))
        halves = np.arange(len(offsets)) + 0.5
        link = CumulativeLink(slope, offsets.tolist(), halves.tolist())
        if not slope or not labels.var():
            return link
        expected = expected_grades(link.predictions(raw, labels, labels).outputs)
        return replace(link, cuts=_cuts_for_kappa(expected, labels.var(), halves).tolist())

    def uncalibrated(self, estimates: Array) -> tuple[Array, Array]:
        called = estimates[:, 0].round().astype(int)
        return np.eye(len(self.classes))[called], called

    def evidence(self, outputs: Array, answer: Array) -> Array:
        """The evidence for a higher grade, since what an image can show is the disease."""
        return log_odds(chances_above(outputs)).mean(axis=1)


def expected_grades(outputs: Array) -> Array:
    """The mean of the grades' places, weighted by their probabilities."""
    return outputs @ np.arange(outputs.shape[1])


def chances_above(outputs: Array) -> Array:
    """Cases × cuts: the chance of a grade above each but the last."""
    return outputs[:, :0:-1].cumsum(axis=1)[:, ::-1]


def _cuts_for_kappa(expected: Array, variance: float, halves: Array) -> Array:
    """Rounding the expected grade would seldom call an extreme one, which costs kappa.

    The calls with the highest kappa κ round the expected grade after stretching it about its mean
    by 1 / κ. So only κ is fitted, as a fixed point, and few cases are enough for that.
    """
    mean = expected.mean()
    kappa = np.clip(expected.std() / variance**0.5, _LEAST_KAPPA, 1)
    for _ in range(_ROUNDS):
        called = np.searchsorted(mean + kappa * (halves - mean), expected) - mean
        agreement = 2 * np.mean(called * (expected - mean))
        kappa = np.clip(agreement / (variance + np.mean(called**2)), _LEAST_KAPPA, 1)
    return np.asarray(mean + kappa * (halves - mean))


class GradeScorer(Scorer):
    headline = ("kappa", "mae", "accuracy", "auc")
    search_metrics = (*headline, "log_loss")
    compared = ("kappa", "auc")
    curve_metric = "kappa"
    audit_metric = "kappa"
    reader_metrics = ("kappa", "mae")

    def measure(
        self, predictions: Predictions, resample: Resample, names: Sequence[str] | None = None
    ) -> dict[str, Array]:
        names, drawn = names or (*_OVERALL, "log_loss"), self._agreement(predictions, resample)
        if "auc" in names:
            drawn |= means(self._cuts(predictions, resample), ["auc"], alike=True)
        if "log_loss" in names:  # the mean of that at the cuts
            above = predictions.labels[:, None] > np.arange(len(self.classes) - 1)
            losses = log_losses(chances_above(predictions.outputs), above)
            drawn["log_loss"] = resample.mean(losses.mean(axis=1))
        return {name: drawn[name] for name in names}

    def measure_all(
        self, predictions: Predictions, resample: Resample, options: Evaluation
    ) -> dict[str, Any]:
        drawn, cuts = self._agreement(predictions, resample), self._cuts(predictions, resample)
        drawn |= means(cuts, ["auc"], alike=True)
        per_cut = {
            grade: {"n": int(np.sum(predictions.labels > k)), "auc": cuts[k].measure("auc")}
            for k, grade in enumerate(self.classes[1:])
        }
        return {**drawn, "per_cut": per_cut, "too_rare": too_rare(self.classes[1:], cuts)}

    def statistics(self, predictions: Predictions) -> dict[str, Any]:
        return {"confusion": predictions.confusion()}

    def smooth_loss(self, predictions: Predictions, metric: str) -> float:
        return self.values(predictions, ["log_loss"])["log_loss"]

    def disagreement(self, predictions: Predictions) -> Array:
        return np.abs(expected_grades(predictions.outputs) - predictions.labels)

    def _agreement(self, predictions: Predictions, resample: Resample) -> dict[str, Array]:
        true, called = predictions.labels, predictions.predicted
        errors, unseen = np.abs(true - called), resample.unseen()
        wrong = min(len(self.classes) - 1, _UNSEEN_ERROR)
        by_chance = resample.mean(true**2 + called**2)
        by_chance -= 2 * resample.mean(true) * resample.mean(called)
        squared = resample.mean_loss(errors**2, unseen, wrong**2)
        return {
            "kappa": (1 - ratio(squared, by_chance * resample.spread_factor(true))).clip(-1, 1),
            "mae": resample.mean_loss(errors, unseen, wrong),
            "accuracy": 1 - resample.mean_loss(errors > 0, unseen, 1),
            "within_one": 1 - resample.mean_loss(errors > 1, unseen, len(self.classes) > 2),
        }

    def _binary(self, predictions: Predictions) -> dict[str, BinaryPredictions]:
        labels, called = predictions.labels, predictions.predicted
        cuts = zip(cut_names(self.classes), chances_above(predictions.outputs).T, strict=True)
        return {
            name: BinaryPredictions((labels > cut) * 1, chances, called > cut)
            for cut, (name, chances) in enumerate(cuts)
        }

    def _cuts(self, predictions: Predictions, resample: Resample) -> list[Detection]:
        """One score serves all the cuts, so their unseen groups are wrong together."""
        luck = [resample.unseen() for _ in range(2)]
        cuts = self._binary(predictions).values()
        return [Detection(each, resample, folds=predictions.folds, luck=luck) for each in cuts]


def cut_names(grades: list[str]) -> list[str]:
    """For each cut, the words for the grades above it."""
    return [f"{grade} or higher" for grade in grades[1:-1]] + grades[-1:]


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


class Ordinal(Target):
    """A target of ordered grades, encoded as their places in order. One score stands for all."""

    task_name = "ordinal"
    objective_type = GradeObjective
    scorer_type = GradeScorer
    presenter_type = GradePresenter

    @classmethod
    def tidied(cls, labels: Sequence[str], data: Data, rows: Sequence[str]) -> list[str]:
        """Each label as `data.order` spells it or, without one, as a plain number."""
        if not (order := data.order):
            words = {label for label in labels if not is_bare_number(label)}
            if 2 * len(words) >= len(set(labels)) or any(map(is_number, words)):
                example = ", ".join(f'"{each}"' for each in sorted(set(labels))[:12])
                raise AutomedError(
                    "The grades are not plain numbers, so their order must be given. List them "
                    f"from the lowest to the highest, as in data.order = [{example}]."
                )
            return [written(value) for value in measurements(labels, rows)]
        own = {_key(grade): grade for grade in order}
        if len(own) < max(len(order), 2):
            raise AutomedError("[data] order must name two or more grades, each once.")
        for label, row in zip(labels, rows, strict=True):
            if _key(label) not in own:
                raise AutomedError(
                    f'The label "{label}" of {row} is none of the grades. '
                    f"{suggestion(label, order)} A new model takes its grades from data.order. To "
                    f'rename or drop a label, use data.labels, as in {{ "{label}" = false }}.'
                )
        return [own[_key(label)] for label in labels]

    @classmethod
    def of(cls, labels: Sequence[str], data: Data) -> Self:
        return cls(list(data.order) or _grades_of(labels))

    def reading(self, data: Data) -> Data:
        return super().reading(data).model_copy(update={"order": tuple(self.classes)})

    def essentials(self, labels: Array) -> list[Essential]:
        return halves(labels, "grades")


def _grades_of(labels: Sequence[str]) -> list[str]:
    """Tidied numbers in order, with any steps of their scale that no case happens to have."""
    values = sorted({float(label) for label in labels})
    if len(values) > _MOST_GRADES:
        raise AutomedError(
            f"The labels have {len(values)} values, and grades may have {_MOST_GRADES}. Set "
            'data.task = "regression".'
        )
    if len(values) > 1 and all(value.is_integer() for value in values):
        step = math.gcd(*(int(value - values[0]) for value in values))
        if (steps := int(values[-1] - values[0]) // step) < 2 * len(values):
            values = [values[0] + step * k for k in range(steps + 1)]
    return [written(value) for value in values]


def _key(grade: str) -> str:
    try:
        return written(float(grade.replace("_", " ").replace(",", ".")))
    except ValueError:
        return plain(grade)
