"""The tables and figures that a presenter hands to the report, which draws them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from automed.arrays import Array
from automed.targets.notation import METRICS, amount, interval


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
