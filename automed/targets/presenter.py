"""A target's results as words, tables and figures, which the report draws."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

import numpy as np

from automed.arrays import Array
from automed.recipe.schema import Evaluation
from automed.targets.notation import METRICS, amount, interval
from automed.targets.part import Part
from automed.targets.predictions import Predictions

Results = Mapping[str, Any]
HEAT = (
    "Beside each image, red to yellow marks {}. It is a rough guide: heat outside the anatomy "
    "hints at a shortcut, but heat inside proves nothing."
)


@dataclass(frozen=True)
class Grid:
    """A table of text."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    name: str = ""
    """The name of the table's file, if it is not named after the start of the title."""


def score_table(
    title: str,
    header: tuple[str, str],
    scores: Iterable[tuple[str, Mapping[str, Any]]],
    *,
    metrics: Collection[str],
    name: str = "",
) -> Grid:
    """A row for each name with its scores: the name, `n`, and each metric with its interval."""
    rows = [[row, str(own["n"]), *(interval(own, m) for m in metrics)] for row, own in scores]
    return Grid(title, [*header, *(METRICS[m].name for m in metrics)], rows, name)


def metric_rows(columns: Collection[Mapping[str, Any]], metrics: Iterable[str]) -> list[list[str]]:
    """A row for each metric: its name, and its value with its interval in each column's scores."""
    return [
        [METRICS[m].name, *(interval(own, m) if m in own else "" for own in columns)]
        for m in metrics
    ]


@dataclass(frozen=True)
class Matrix:
    """Counts of true against predicted."""

    counts: Sequence[Sequence[int]]
    names: Sequence[str]
    name: str = "confusion"
    caption: str = "Confusion matrix. Right answers lie on the diagonal."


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
    counts_steps: bool = False
    """Whether x is a count, such as of epochs, and so has whole numbers for ticks."""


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


class Presenter(Part, ABC):
    """A target's words, tables and figures. Stored results are enough for all but the figures."""

    meanings: ClassVar[Mapping[str, str]]
    """The metrics of the main table, each with what it means."""
    noun: ClassVar[str] = ""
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
    about_calibration: ClassVar[str] = (
        "A slope under 1 means that the probabilities are too sure, and an intercept under 0 that "
        "they are too high. Perfect calibration gives 1 and 0."
    )

    @property
    def brief(self) -> tuple[str, ...]:
        """The metrics that folds and comparisons show."""
        return self.target.scorer.headline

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

    def decision_rule(self, calibration: Results) -> str:
        """How `predicted` follows from the outputs. Empty if it is the likeliest."""
        return ""

    def threshold(self, results: Results) -> str | None:
        """The methods' sentence on the threshold, if `calibration` does not state it."""
        return None

    @abstractmethod
    def remark(self, results: Results) -> str:
        """The remark that a reader needs in order to read the scores."""

    def details(self, results: Results) -> list[Grid]:
        """The tables that follow the main one."""
        return []

    def afterword(self, results: Results) -> str | None:
        """The text that follows the subgroups."""
        return None

    def figures(self, predictions: Predictions) -> list[Matrix | Plot]:
        """The figures of the test cases, besides the ROC and calibration curves."""
        return []

    def examples(self, predictions: Predictions) -> tuple[Array, Array]:
        """Rows to look at: the mistakes from the worst down, and a success of each kind."""
        closer, further = np.array_split(self.target.scorer.disagreement(predictions).argsort(), 2)
        return further[::-1], first_of_each(closer, predictions.predicted)

    @abstractmethod
    def verdict(self, predictions: Predictions, row: int) -> str:
        """The truth about one case and the answer, in a few words."""

    def _counts(self, labels: Array) -> str:
        return ", ".join(f"{name} ({count})" for name, count in self.target.counts(labels).items())


def first_of_each(rows: Array, kinds: Array) -> Array:
    """The first of each kind among some rows. `kinds` has a value for every row there is."""
    return rows[np.unique(kinds[rows], return_index=True)[1]]
