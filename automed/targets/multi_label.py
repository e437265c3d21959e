"""The target of several labels to a case, each present, absent or unknown."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from automed.arrays import Array
from automed.errors import AutomedError
from automed.plugin.probabilities import class_weights
from automed.recipe.data import Data
from automed.recipe.schema import Evaluation
from automed.targets.base import Essential, Target
from automed.targets.detection import LEAST_GROUPS, Detection, means, scorable, too_rare
from automed.targets.notation import METRICS, by_name, interval
from automed.targets.objective import Calibration, Objective
from automed.targets.predictions import BinaryPredictions, Predictions
from automed.targets.presenter import HEAT, Grid, Presenter, Results, first_of_each
from automed.targets.probabilities import fit_link, log_losses, log_odds, threshold_for
from automed.targets.resampling import Resample, ratio
from automed.targets.scorer import Scorer
from automed.targets.spelling import (
    ABSENT,
    PRESENT,
    UNKNOWN,
    join_list,
    listed_names,
    plain,
    respelt_list,
    split_list,
)
from automed.targets.subtargets import Subtarget

if TYPE_CHECKING:
    from torch import Tensor

_SUREST = 1e-9
_PRIOR = 3
"""Labels are often rare, and a handful of positives would let their slopes swing."""


@dataclass(frozen=True)
class PlattScaling(Calibration):
    """sigmoid(slope × score + offset) for each label, which is called from its threshold up."""

    slopes: list[float]
    offsets: list[float]
    thresholds: list[float]

    def forward(self, raw: Tensor) -> Tensor:
        return (raw * raw.new_tensor(self.slopes) + raw.new_tensor(self.offsets)).sigmoid()

    def decide(self, outputs: Array) -> Array:
        return (outputs >= np.array(self.thresholds)).astype(np.int8)


class LabelObjective(Objective):
    calibration_type = PlattScaling

    @property
    def outputs(self) -> int:
        return len(self.classes)

    def weights(self, labels: Array) -> Array:
        """Weights by a case's rarest label, under a root, since they fall on its others too."""
        strata = self.target.strata(labels)
        roots = np.sqrt(class_weights(np.where(strata, strata.sum(axis=0), np.inf).argmin(axis=1)))
        return roots / roots.mean() if len(roots) else roots

    def subtargets(self, labels: Array, numeric: bool) -> list[Subtarget]:
        if numeric:
            return [Subtarget.of_numbers(self.numbers(labels))]
        return [Subtarget.of_presence(each == PRESENT, each != UNKNOWN) for each in labels.T]

    def join(self, answers: Sequence[Tensor], numeric: bool) -> Tensor:
        import torch

        if numeric:
            return answers[0]
        chances = torch.cat([each[:, 1:] for each in answers], dim=1).clamp(_SUREST, 1 - _SUREST)
        return chances.log() - (1 - chances).log()

    def numbers(self, labels: Array) -> Array:
        return np.where(labels == UNKNOWN, np.nan, labels).astype(np.float32)

    def losses(self, scores: Tensor, labels: Tensor, kind: str) -> Tensor:
        from torch.nn import functional

        known = (~labels.isnan()).float()
        return functional.binary_cross_entropy_with_logits(
            scores.float(), labels.nan_to_num(), weight=known, reduction="none"
        ).mean(dim=1)

    def calibrate(
        self, raw: Array, labels: Array, options: Evaluation, *, groups: Array | None = None
    ) -> PlattScaling:
        """Fit each label to the out-of-fold scores of the cases where it is known.

        Without a sensitivity, a label's threshold is its share of those cases. For calibrated
        probabilities that gives the highest sum of sensitivity and specificity, and it varies far
        less than the best point of a small sample's ROC curve.
        """
        groups = np.arange(len(labels)) if groups is None else groups
        known, sensitivity = (labels != UNKNOWN).T, options.sensitivity
        prior = _PRIOR * len(groups) / len(np.unique(groups))  # a group's cases say much the same
        links = [fit_link(raw[at, k], labels[at, k], 2, prior=prior) for k, at in enumerate(known)]
        scaling = PlattScaling(
            slopes=[slope for slope, _ in links],
            offsets=[float(offset) for _, [offset] in links],
            thresholds=[0.5] * len(links),
        )
        outputs, thresholds = scaling.predictions(raw, labels, labels).outputs, []
        for k, has in enumerate(known):
            present = labels[has, k] == 1
            if sensitivity and present.any():
                rows = labels[:, k] == 1
                thresholds.append(threshold_for(sensitivity, outputs[rows, k], groups[rows]))
            elif scaling.slopes[k] and 0 < present.sum() < len(present):
                thresholds.append(float(present.mean()))
            else:  # nothing was learnt, so it is called only if it is likelier than not
                thresholds.append(0.5 if present.any() else 1.0)
        return replace(scaling, thresholds=thresholds)

    def uncalibrated(self, estimates: Array) -> tuple[Array, Array]:
        return estimates, (estimates > 0.5).astype(np.int8)

    def evidence(self, outputs: Array, answer: Array) -> Array:
        """The evidence for the labels that are likelier than not, or else for the likeliest."""
        return log_odds(outputs[:, answer >= min(answer.max(), 0.5)]).sum(axis=1)


class LabelScorer(Scorer):
    headline = ("auc", "average_precision", "sensitivity", "specificity")
    search_metrics = ("auc", "average_precision", "log_loss")
    compared = ("auc", "average_precision")
    curve_metric = "auc"
    audit_metric = "auc"
    reader_metrics = ("sensitivity", "specificity")

    def measure(
        self, predictions: Predictions, resample: Resample, names: Sequence[str] | None = None
    ) -> dict[str, Array]:
        names = names or (*self.headline, "log_loss")
        detections = self._detections(predictions, resample)
        drawn = means(detections, [name for name in names if name != "log_loss"])
        if "log_loss" in names:
            known = predictions.labels != UNKNOWN
            losses = (known * log_losses(predictions.outputs, predictions.labels)).sum(axis=1)
            drawn["log_loss"] = ratio(resample.mean(losses), resample.mean(known.sum(axis=1)))
        return drawn

    def measure_all(
        self, predictions: Predictions, resample: Resample, options: Evaluation
    ) -> dict[str, Any]:
        detections, per_label = self._detections(predictions, resample), {}
        for label, truth, own in zip(self.classes, predictions.labels.T, detections, strict=True):
            counts = {"n": int(np.sum(truth == PRESENT)), "known": int(np.sum(truth != UNKNOWN))}
            per_label[label] = counts | {name: own.measure(name) for name in self.headline}
        rare = too_rare(self.classes, detections)
        return {**means(detections, self.headline), "per_label": per_label, "too_rare": rare}

    def chance(self, labels: Array) -> float:
        return 0.5

    def audited(self, predictions: Predictions, resample: Resample) -> dict[str, Array]:
        detections = self._detections(predictions, resample)
        each = zip(self.classes, detections, scorable(detections), strict=True)
        return {name: one.measure(self.audit_metric) for name, one, counts in each if counts}

    def random_predictions(self, cases: int, rng: np.random.Generator) -> Predictions:
        outputs, chances = rng.random((2, cases, len(self.classes)))
        labels, called = (chances < 0.2).astype(np.int8), (outputs < 0.2).astype(np.int8)
        return Predictions(labels, outputs, called, np.arange(cases))

    def smooth_loss(self, predictions: Predictions, metric: str) -> float:
        """The mean of each label's log loss, as a share of that of guessing its prevalence."""
        shares = []
        for truth, chances in zip(predictions.labels.T, predictions.outputs.T, strict=True):
            present, chances = truth[truth != UNKNOWN], chances[truth != UNKNOWN]
            if 0 < present.sum() < len(present):
                own, guessing = log_losses(chances, present), log_losses(present.mean(), present)
                shares.append(own.mean() / guessing.mean())
        return float(np.mean(shares)) if shares else 1.0

    def disagreement(self, predictions: Predictions) -> Array:
        """Counted from a label's prevalence, or else every case of a rare one would lead."""
        present, known = predictions.labels == PRESENT, predictions.labels != UNKNOWN
        prevalence = (present.sum(axis=0) + 0.5) / (known.sum(axis=0) + 1)
        evidence = log_odds(predictions.outputs) - log_odds(prevalence)
        wrong_side = present != (predictions.outputs > 0.5)
        return np.maximum(np.where(present, -evidence, evidence) * known * wrong_side, 0).max(1)

    def as_outputs(self, called: Array) -> Array:
        return (called == PRESENT).astype(float)

    def _binary(self, predictions: Predictions) -> dict[str, BinaryPredictions]:
        labels, outputs, called = predictions.labels, predictions.outputs, predictions.predicted
        return {
            name: BinaryPredictions(labels[:, k], outputs[:, k], called[:, k] == PRESENT)
            for k, name in enumerate(self.classes)
        }

    def _detections(self, predictions: Predictions, resample: Resample) -> list[Detection]:
        labels = self._binary(predictions).values()
        return [Detection(each, resample, folds=predictions.folds) for each in labels]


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


class MultiLabel(Target):
    """A target of any number of labels. A case is encoded as a row of 1, 0 and, for unknown, −1."""

    task_name = "multi_label"
    objective_type = LabelObjective
    scorer_type = LabelScorer
    presenter_type = LabelPresenter
    options = ("sensitivity",)

    @classmethod
    def tidied(cls, labels: Sequence[str], data: Data, rows: Sequence[str]) -> list[str]:
        names = listed_names(labels, data)
        tidy = {label: respelt_list(label, names) for label in set(labels)}
        return [tidy[label] for label in labels]

    @classmethod
    def of(cls, labels: Sequence[str], data: Data) -> Self:
        if not (names := listed_names(labels, data)):
            raise AutomedError("No case has any label. Check data.label_column and data.labels.")
        return cls(list(names.values()))

    def reading(self, data: Data) -> Data:
        """One column that is named for one of its labels says yes or no, as several would."""
        column, data = data.label_column, super().reading(data)
        is_answers = isinstance(column, str) and plain(column) in map(plain, self.classes)
        return data.model_copy(update={"label_column": (column,)}) if is_answers else data

    def with_unknowns(self, labels: Sequence[str], data: Data) -> list[str]:
        """A label that has no column, and is in no list, may never have been looked for."""
        recorded = listed_names(labels, data)
        rows = self.encode(labels)
        rows[:, [plain(name) not in recorded for name in self.classes]] = UNKNOWN
        return self.decode(rows)

    def respelt(self, labels: Sequence[str]) -> tuple[list[str], list[str]]:
        own = {plain(name): name for name in self.classes}
        found = {name for label in set(labels) for name, _ in split_list(label, own)}
        others = sorted(name for name in found if plain(name) not in own)
        if len(others) == len(found) > 0:
            raise AutomedError(
                f"The model has none of the data's labels. Its own are {', '.join(self.classes)}. "
                "Rename them with data.labels."
            )
        return [respelt_list(label, own) for label in labels], others

    def encode(self, labels: Sequence[str]) -> Array:
        places = {plain(name): place for place, name in enumerate(self.classes)}
        distinct, which = np.unique(np.array(labels, str), return_inverse=True)
        rows = np.zeros((len(distinct), len(self.classes)), np.int8)
        for row, label in zip(rows, distinct.tolist(), strict=True):
            for name, state in split_list(label, places):
                row[places[plain(name)]] = state
        return rows[which]

    def decode(self, labels: Array) -> list[str]:
        return [join_list(zip(self.classes, row, strict=True)) for row in labels.tolist()]

    def strata(self, labels: Array) -> Array:
        """A stratum for each label, and one for having none."""
        return np.column_stack([labels == PRESENT, (labels != PRESENT).all(axis=1)])

    def members(self, labels: Array) -> dict[str, Array]:
        return {name: labels[:, k] == PRESENT for k, name in enumerate(self.classes)}

    def essentials(self, labels: Array) -> list[Essential]:
        """The cases with the most even label, and those without it."""
        k = np.minimum((labels == PRESENT).sum(axis=0), (labels == ABSENT).sum(axis=0)).argmax()
        name = f'"{self.classes[k]}", the most even of the labels,'
        remedy = 'Add data or, if a blank cell means no, set data.labels = { "" = "0" }.'
        return [
            Essential(f"The presence of {name}", labels[:, k] == PRESENT),
            Essential(f"The absence of {name}", labels[:, k] == ABSENT, remedy),
        ]
