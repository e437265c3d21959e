"""The target of a number."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from automed.arrays import Array
from automed.errors import AutomedError
from automed.recipe.data import Data
from automed.recipe.schema import Evaluation
from automed.targets.base import Essential, Target, halves
from automed.targets.calibration_line import CalibrationLine, straight_line
from automed.targets.notation import amount
from automed.targets.objective import Calibration, Objective
from automed.targets.predictions import Predictions
from automed.targets.presenter import (
    HEAT,
    Matrix,
    Plot,
    Presenter,
    Results,
    bland_altman,
    first_of_each,
)
from automed.targets.probabilities import varies
from automed.targets.resampling import Resample, ratio
from automed.targets.scorer import Scorer
from automed.targets.spelling import measurements, written
from automed.targets.subtargets import Subtarget, upper_half
from automed.text.numerals import Notation, Unreadable, with_unit
from automed.text.units import UNRECORDED

if TYPE_CHECKING:
    from torch import Tensor

COVERAGE = 0.9
_LEAST_CORRELATION = 0.01
"""The least correlation assumed, so that even the weakest estimates keep their order."""
_MOST_LEVERAGE = 0.9
_UNSEEN_ERROR = 1.5
"""An unseen group that is wrong is out by so many times the largest error that was seen."""
_MOST_STRATA, _CASES_IN_A_STRATUM = 10, 10
_COLUMNS = ("predicted", "low", "high")


@dataclass(frozen=True)
class ConformalLine(Calibration):
    """The outputs are slope × raw + offset, then that less and plus the margin."""

    slope: float
    offset: float
    margin: float
    groups: int
    """How many groups' errors the margin comes from."""

    def forward(self, raw: Tensor) -> Tensor:
        return self.slope * raw + self.offset + raw.new_tensor([0, -self.margin, self.margin])

    def decide(self, outputs: Array) -> Array:
        return outputs[:, 0]


class NumberObjective(Objective):
    calibration_type = ConformalLine
    output_name = "estimates"

    def subtargets(self, labels: Array, numeric: bool) -> list[Subtarget]:
        """Only a selector is asked for classes: the lower and the upper half."""
        if numeric:
            return [Subtarget.of_numbers(labels[:, None])]
        return [Subtarget.of_presence(upper_half(labels))]

    def losses(self, scores: Tensor, labels: Tensor, kind: str) -> Tensor:
        from torch.nn import functional

        return functional.huber_loss(scores.float(), labels, reduction="none").mean(dim=1)

    def calibrate(
        self, raw: Array, labels: Array, options: Evaluation, *, groups: Array | None = None
    ) -> ConformalLine:
        """Fit a line to out-of-fold estimates, on any scale, and a margin to its errors."""
        groups = np.arange(len(labels)) if groups is None else groups
        scores, slope = raw[:, 0].astype(float), 0.0
        centred, leverage = scores - scores.mean(), np.full(len(scores), 1 / len(scores))
        if varies(scores):
            fitted = centred @ (labels - labels.mean()) / (centred @ centred)
            slope = float(max(fitted, _LEAST_CORRELATION * labels.std() / scores.std()))
            leverage += centred**2 / (centred @ centred)
        offset = float(labels.mean() - slope * scores.mean())
        # Each is the error of the line that was fitted without its case.
        errors = np.abs(slope * scores + offset - labels) / (1 - leverage.clip(max=_MOST_LEVERAGE))
        return ConformalLine(slope, offset, conformal_margin(errors, groups), len(set(groups)))

    def uncalibrated(self, estimates: Array) -> tuple[Array, Array]:
        return estimates.repeat(3, axis=1), estimates[:, 0]


def conformal_margin(errors: Array, groups: Array) -> float:
    """The error that a case of a new group stays within, with a chance of `COVERAGE`.

    Each group counts once, however many cases it has, and the new group counts as one more whose
    errors may be the largest of all. Under nine groups that cannot reach the coverage, so the
    errors are then taken to be normal, less the two degrees of freedom that the line took.
    """
    from scipy.special import stdtrit

    _, which, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    order = np.argsort(errors)
    shares = np.cumsum(1 / sizes[which[order]]) / (len(sizes) + 1)
    if shares[-1] >= COVERAGE - 1e-9:
        return float(errors[order][np.searchsorted(shares, COVERAGE - 1e-9)])
    spread = np.sqrt(np.average(errors**2, weights=1 / sizes[which]))
    return float(max(stdtrit(max(len(sizes) - 2, 1), (1 + COVERAGE) / 2) * spread, errors.max()))


class NumberScorer(Scorer):
    headline = ("mae", "rmse", "r2", "coverage")
    search_metrics = ("mae", "rmse")
    compared = ("mae", "rmse")
    curve_metric = "mae"
    audit_metric = "r2"

    def measure(
        self, predictions: Predictions, resample: Resample, names: Sequence[str] | None = None
    ) -> dict[str, Array]:
        labels, (_, low, high) = predictions.labels, predictions.outputs.T
        errors, unseen = predictions.predicted - labels, resample.unseen()

        def mean_size(values: Array, power: int) -> Array:
            sizes = np.abs(values)
            return resample.mean_loss(sizes**power, unseen, (_UNSEEN_ERROR * sizes.max()) ** power)

        squared, spread = mean_size(errors, 2), labels.std()
        # About the one mean, since a draw's own would shrink the variance a second time.
        variance = resample.mean(((labels - labels.mean()) / (spread or 1)) ** 2)
        variance *= resample.spread_factor(labels)
        drawn = {
            "mae": mean_size(errors, 1),
            "rmse": np.sqrt(squared),
            "r2": 1 - ratio(squared / (spread or 1) ** 2, variance),
            "baseline_mae": mean_size(labels - np.median(labels), 1),
            "bias": resample.mean_of_known(errors),
            "coverage": 1 - resample.mean_loss((labels < low) | (labels > high), unseen, 1),
        }
        return {name: drawn[name] for name in names or drawn}

    def statistics(self, predictions: Predictions) -> dict[str, Any]:
        _, low, high = predictions.outputs.T
        return {"interval_width": float(np.mean(high - low))}

    def calibration_lines(self, predictions: Predictions) -> dict[str, CalibrationLine]:
        return {"estimate": straight_line(predictions.labels, predictions.predicted)}

    def random_predictions(self, cases: int, rng: np.random.Generator) -> Predictions:
        labels, values = rng.normal(size=(2, cases))
        return Predictions(labels, np.add.outer(values, [0, -1, 1]), values, np.arange(cases))

    def unit(self, labels: Array) -> float:
        """The error of always guessing the median."""
        return float(np.abs(labels - np.median(labels)).mean()) or 1.0

    def disagreement(self, predictions: Predictions) -> Array:
        return np.abs(predictions.predicted - predictions.labels)

    def as_outputs(self, called: Array) -> Array:
        return self.target.objective.uncalibrated(called[:, None])[0]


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


class Regression(Target):
    """A measurement, encoded as itself. It holds no mean or scale, which test cases would shape."""

    task_name = "regression"
    objective_type = NumberObjective
    scorer_type = NumberScorer
    presenter_type = NumberPresenter
    needs_regressor = True

    @classmethod
    def tidied(cls, labels: Sequence[str], data: Data, rows: Sequence[str]) -> list[str]:
        """Each label is a plain number, then a space and the one unit if there is any."""
        unit = Notation.of(labels).unit
        return [with_unit(written(value), unit) for value in measurements(labels, rows)]

    @classmethod
    def of(cls, labels: Sequence[str], data: Data) -> Self:
        return cls(unit=Notation.of(labels[:1]).unit)

    def description(self) -> dict[str, Any]:
        return super().description() | {"unit": self.unit}

    def respelt(self, labels: Sequence[str]) -> tuple[list[str], list[str]]:
        """Other data's labels, in the target's own unit."""
        if self.unit == UNRECORDED:
            return list(labels), []
        notation, converted = Notation(self.unit), []
        for label in labels:
            try:
                converted.append(with_unit(written(notation.read(label)), self.unit))
            except Unreadable as cause:
                raise AutomedError(f'The label "{label}" {cause}.') from None
        return converted, []

    def encode(self, labels: Sequence[str]) -> Array:
        return np.array([float(str(label).partition(" ")[0]) for label in labels])

    def decode(self, labels: Array) -> list[str]:
        return [written(label) for label in labels]

    def cells(self, labels: Array) -> Sequence[Any]:
        return labels.tolist()

    def strata(self, labels: Array) -> Array:
        """Quantiles."""
        count = int(np.clip(len(labels) // _CASES_IN_A_STRATUM, 2, _MOST_STRATA))
        return np.searchsorted(np.sort(labels), labels) * count // max(len(labels), 1)

    def calls(self, predicted: Array) -> dict[str, Array]:
        return {"the estimates": predicted}

    def essentials(self, labels: Array) -> list[Essential]:
        return halves(labels, "values")

    def columns(self, outputs: Array, predicted: Array, taken: Sequence[str]) -> dict[str, Any]:
        return dict(zip(_COLUMNS, outputs.reshape(-1, len(_COLUMNS)).T, strict=True))

    def read_columns(self, columns: Sequence[Array]) -> tuple[Array, Array]:
        return np.column_stack(columns[: len(_COLUMNS)]), columns[0]
