"""How a task's results are put into words, tables and figures, in terms that a report can draw."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from automed.arrays import Array
from automed.recipe.schema import Evaluation
from automed.targets.calibration_line import CalibrationLine, logistic_line
from automed.targets.notation import amount
from automed.targets.predictions import Predictions
from automed.targets.questions import Question

Results = Mapping[str, Any]
HEAT = (
    "Beside each image, red to yellow marks {}. It is a rough guide: heat outside the anatomy "
    "hints at a shortcut, but heat inside proves nothing."
)
ABOUT_ODDS = (
    "A slope under 1 means that the probabilities are too sure, and an intercept under 0 that they "
    "are too high. Perfect calibration gives 1 and 0."
)


class TextTable(NamedTuple):
    """A table whose cells are ready to be shown."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True)
class Matrix:
    """Counts of true against predicted."""

    name: str
    caption: str
    counts: Sequence[Sequence[int]]
    names: Sequence[str]


@dataclass(frozen=True)
class Plot:
    """Series of points. One with an empty name is left out of the legend."""

    name: str
    caption: str
    x_label: str
    y_label: str
    series: Mapping[str, tuple[Array, Array]]
    style: Literal["line", "steps", "joined points", "points"] = "line"
    diagonal: tuple[float, float] | None = None
    """The ends of a dotted line on which x equals y."""
    levels: Mapping[str, float] = field(default_factory=dict)
    """Named horizontal lines."""
    y_range: tuple[float, float] | None = None
    bands: Mapping[str, tuple[Array, Array, Array]] = field(default_factory=dict)
    """For a series, x and the lower and upper edge of its interval."""
    dots: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """A point to mark for a series or, under another name, one with a legend entry of its own."""
    dashed: Mapping[str, tuple[Array, Array]] = field(default_factory=dict)
    """For a series, a line that it is to be compared with."""
    at_risk: Mapping[str, Array] = field(default_factory=dict)
    """For a series, each case's last x, from which the numbers at risk are written below."""


class Presenter(ABC):
    """A target's words, tables and figures. Stored results are enough for all but the figures."""

    meanings: ClassVar[Mapping[str, str]]
    """The metrics of the main table, each with what it means."""
    brief: ClassVar[tuple[str, ...]]
    """The headline metrics that folds, subgroups and comparisons show."""
    noun: ClassVar[str]
    """The noun for one of the target's `classes`."""
    model: ClassVar[str]
    """The model card's name for the model."""
    limits: ClassVar[str]
    """The model card's items on what the answers cannot be trusted for."""
    mistakes_title: ClassVar[str] = "The largest errors"
    successes_title: ClassVar[str] = "Some of the best answers"
    legend: ClassVar[str] = HEAT.format("what swayed the model's answer, either way")
    """How to read the page of scans."""
    disagreement_is: ClassVar[str]
    """The words for the quantity that the target's `disagreement` measures."""

    @property
    def leading(self) -> tuple[str, ...]:
        """The metrics of the first screen."""
        return self.brief

    @property
    def of_subgroups(self) -> tuple[str, ...]:
        """The metrics that each subgroup gets."""
        return self.brief

    @abstractmethod
    def subject(self) -> str:
        """The words on how the cases are labelled, to follow "We used so many images, "."""

    @abstractmethod
    def tally(self, labels: Array) -> str:
        """A line for the terminal on how some labels were read."""

    @abstractmethod
    def facts(self) -> dict[str, Any]:
        """The model card's facts on what is predicted."""

    @abstractmethod
    def calibration(self, options: Evaluation, folds: int) -> str:
        """The methods' sentences on how raw outputs became answers."""

    def threshold(self, results: Results) -> str | None:
        """The methods' sentence on the threshold, if `calibration` does not state it."""
        return None

    @abstractmethod
    def remark(self, results: Results) -> str:
        """The remark that a reader needs in order to read the scores."""

    @abstractmethod
    def details(self, results: Results) -> list[TextTable]:
        """The tables that follow the main one."""

    def afterword(self, results: Results) -> str | None:
        """The text that follows the subgroups."""
        return None

    def questions(self, predictions: Predictions) -> dict[str, Question]:
        """The questions for ROC, calibration and decision curves: any with cases on both sides."""
        each = self._questions(predictions).items()
        return {name: its for name, its in each if its.present.any() and its.absent.any()}

    def _questions(self, predictions: Predictions) -> dict[str, Question]:
        return {}

    def calibration_lines(self, predictions: Predictions) -> dict[str, CalibrationLine]:
        """The calibration slope and intercept of each thing that is predicted."""
        return {name: logistic_line(its) for name, its in self.questions(predictions).items()}

    def about_calibration(self, results: Results) -> str:
        """The text on how to read the calibration slopes and intercepts."""
        return ABOUT_ODDS

    def figures(self, predictions: Predictions) -> list[Matrix | Plot]:
        """The figures of the test cases, besides the curves of its `questions`."""
        return []

    @abstractmethod
    def examples(self, predictions: Predictions) -> tuple[Array, Array]:
        """Rows to look at: the mistakes from the worst down, and a success of each kind."""

    @abstractmethod
    def verdict(self, predictions: Predictions, row: int) -> str:
        """The truth about one case and the answer, in a few words."""


def listed(title: str, counts: Mapping[str, int]) -> str:
    """Names with their counts, on one line."""
    return f"{title}: {', '.join(f'{name} ({count})' for name, count in counts.items())}."


def first_of_each(rows: Array, kinds: Array) -> Array:
    """The first of each kind among some rows. `kinds` has a value for every row there is."""
    return rows[np.unique(kinds[rows], return_index=True)[1]]


def bland_altman(true: Array, predicted: Array, what: str = "") -> Plot:
    """Each difference against the mean of the two, with the limits of agreement."""
    errors = predicted - true
    bias, limit = errors.mean(), 1.96 * errors.std(ddof=min(len(errors) - 1, 1))
    levels = {"+1.96 SD": bias + limit, "mean": bias, "−1.96 SD": bias - limit}
    subject = f" of the {what}" * bool(what)
    return Plot(
        name="bland_altman",
        caption=f"Bland–Altman plot{subject}, with the mean difference and limits of agreement.",
        x_label="mean of predicted and true",
        y_label="predicted less true",
        series={"": ((true + predicted) / 2, errors)},
        style="points",
        levels={f"{name}: {amount(at, limit)}": at for name, at in levels.items()},
    )


def confusion(predictions: Predictions, classes: int) -> list[list[int]]:
    """True class × predicted class."""
    counts = np.zeros((classes, classes), int)
    np.add.at(counts, (predictions.labels, predictions.predicted), 1)
    return counts.tolist()


def confusion_figure(predictions: Predictions, classes: Sequence[str]) -> Matrix:
    """The confusion matrix of the test cases."""
    caption = "Confusion matrix. Right answers lie on the diagonal."
    return Matrix("confusion", caption, confusion(predictions, len(classes)), classes)
