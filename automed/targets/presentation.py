"""How a task's results are put into words, tables and figures, in terms that a report can draw."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from automed.arrays import Array
from automed.recipe.schema import Evaluation
from automed.targets.predictions import Predictions

Results = Mapping[str, Any]
_CURVES_IN_A_PLOT = 8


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


class Presenter(ABC):
    """What is said and shown of one target. Stored results are enough for all but the figures."""

    meanings: ClassVar[Mapping[str, str]]
    """The metrics of the main table, each with what it means."""
    brief: ClassVar[tuple[str, ...]]
    """Those of the headline metrics that folds, subgroups and comparisons show."""
    noun: ClassVar[str]
    """What one of the target's `classes` is called."""
    model: ClassVar[str]
    """What the model card calls the model."""
    limits: ClassVar[str]
    """The model card's items on what the answers cannot be trusted for."""
    mistakes_title: ClassVar[str] = "The largest errors"
    heat: ClassVar[str] = "what spoke for the model's answer"
    """What a heat map marks."""

    @abstractmethod
    def subject(self) -> str:
        """What the cases are labelled with, to follow "We used so many images, "."""

    @abstractmethod
    def tally(self, labels: Array) -> str:
        """A line for the terminal on how some labels were read."""

    @abstractmethod
    def facts(self) -> dict[str, Any]:
        """What the model card says is predicted."""

    @abstractmethod
    def calibration(self, options: Evaluation, folds: int) -> str:
        """The methods' sentences on how raw outputs became answers."""

    @abstractmethod
    def details(self, results: Results, with_figures: bool) -> list[TextTable | str]:
        """What follows the main table. Beside the figures, it need not repeat them."""

    def afterword(self, results: Results) -> str | None:
        """What follows the subgroups."""
        return None

    @abstractmethod
    def figures(self, predictions: Predictions) -> list[Matrix | Plot]:
        """The figures of the test cases."""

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
    """Of some rows, the first of each kind. `kinds` has a value for every row there is."""
    return rows[np.unique(kinds[rows], return_index=True)[1]]


def confusion(predictions: Predictions, classes: int) -> list[list[int]]:
    """True class × predicted class."""
    counts = np.zeros((classes, classes), int)
    np.add.at(counts, (predictions.labels, predictions.predicted), 1)
    return counts.tolist()


def confusion_table(results: Results, noun: str) -> TextTable:
    """The confusion matrix of the test cases."""
    classes, matrix = results["classes"], results["test"]["confusion"]
    rows = [[name, *map(str, row)] for name, row in zip(classes, matrix, strict=True)]
    return TextTable(f"Confusion matrix: true {noun} down, predicted across", ["", *classes], rows)


def confusion_figure(predictions: Predictions, classes: Sequence[str]) -> Matrix:
    """The same, to be drawn."""
    caption = "Confusion matrix. Right answers lie on the diagonal."
    return Matrix("confusion", caption, confusion(predictions, len(classes)), classes)


def roc(scored: Mapping[str, tuple[Array, Array]]) -> Plot:
    """A ROC curve for each named pair of truths and scores that has both kinds of case."""
    from sklearn.metrics import roc_curve

    return Plot(
        name="roc",
        caption="ROC curve. The nearer the top left, the better; the dotted line is chance.",
        x_label="1 − specificity",
        y_label="sensitivity",
        series={name: roc_curve(*pair)[:2] for name, pair in _two_sided(scored).items()},
        diagonal=(0, 1),
    )


def precision_recall(scored: Mapping[str, tuple[Array, Array]]) -> Plot:
    """As `roc`, for precision against sensitivity."""
    from sklearn.metrics import precision_recall_curve

    curves = {name: precision_recall_curve(*pair) for name, pair in _two_sided(scored).items()}
    return Plot(
        name="precision_recall",
        caption="Precision against sensitivity, at this test set's mix of classes.",
        x_label="sensitivity (recall)",
        y_label="precision (PPV)",
        series={name: (recall, precision) for name, (precision, recall, _) in curves.items()},
        style="steps",
        y_range=(0, 1.04),
    )


def reliability(stated: Array, true: Array) -> Plot:
    """Stated probabilities against how often they came true, in bins of equal count."""
    bins = np.array_split(np.argsort(stated), int(np.clip(len(stated) // 15, 1, 10)))
    means = np.array([(stated[rows].mean(), true[rows].mean()) for rows in bins])
    return Plot(
        name="calibration",
        caption="Calibration. On the dotted line, a stated 80% comes true 80% of the time.",
        x_label="stated probability",
        y_label="share that came true",
        series={"": (means[:, 0], means[:, 1])},
        style="joined points",
        diagonal=(0, 1),
    )


def in_batches(
    scored: Mapping[str, tuple[Array, Array]],
) -> list[Mapping[str, tuple[Array, Array]]]:
    """Pairs of truths and scores, in as few plots as let each curve have a colour of its own."""
    items = list(_two_sided(scored).items())
    plots = -(-len(items) // _CURVES_IN_A_PLOT)
    size = -(-len(items) // max(plots, 1))
    return [dict(items[at * size : (at + 1) * size]) for at in range(plots)]


def _two_sided(scored: Mapping[str, tuple[Array, Array]]) -> dict[str, tuple[Array, Array]]:
    return {name: pair for name, pair in scored.items() if 0 < pair[0].sum() < len(pair[0])}
