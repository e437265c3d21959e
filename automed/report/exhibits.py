"""The exhibits of a run's components and of its search."""

from functools import partial
from numbers import Integral, Real

import numpy as np
import pyarrow as pa
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from automed.arrays import Array
from automed.plugin.exhibits import Curve, Exhibit, Pictures, Table, pack
from automed.report.content import TrainingRecord
from automed.report.figures import Drawing, legend
from automed.report.files import Heading, Item
from automed.report.sections import Grid
from automed.targets import notation
from automed.targets.base import Target
from automed.targets.presenter import Plot

_LEADERS = 20


def distinct(training: TrainingRecord) -> dict[str, list[Exhibit]]:
    """Each variant's exhibits, less those that it shares with the recipe or an earlier variant."""
    first: dict[str, tuple[str, Exhibit]] = {}
    for variant, exhibits in training.exhibits.items():
        for exhibit in exhibits:
            first.setdefault(str(pack([exhibit])), (variant, exhibit))
    return {name: [e for v, e in first.values() if v == name] for name in training.exhibits}


def of_components(training: TrainingRecord) -> list[Item]:
    """The components' tables and curves, by variant. Their pictures go with the scans."""
    items: list[Item] = []
    for variant, exhibits in distinct(training).items():
        own = [_placed(each, variant) for each in exhibits if not isinstance(each, Pictures)]
        items += [*[Heading(f"Variant {variant}")] * bool(variant and own), own]
    return items


def _placed(exhibit: Table | Curve, variant: str) -> Item:
    name = f"{variant} {exhibit.title}"
    if isinstance(exhibit, Table):
        header = list(dict.fromkeys(column for row in exhibit.rows for column in row))
        rows = [[_cell(row.get(column)) for column in header] for row in exhibit.rows]
        return Grid(exhibit.title, header, rows, name)
    return Plot(
        name=name,
        caption=exhibit.title,
        x_label=exhibit.x_label,
        y_label=exhibit.y_label,
        series={line: (np.arange(len(y)) + 1, np.array(y)) for line, y in exhibit.lines.items()},
        style="line" if any(len(y) > 20 for y in exhibit.lines.values()) else "joined points",
        counts_steps=True,
    )


def _cell(value: object) -> str:
    if value is None or isinstance(value, bool | np.bool_):
        return "yes" if value else ""
    is_fraction = isinstance(value, Real) and not isinstance(value, Integral)
    return f"{value:.4g}" if is_fraction else str(value)


def of_search(trials: pa.Table, target: Target) -> list[Item]:
    """A search's progress, and its best trials."""
    rows = trials.to_pylist()
    metric = notation.METRICS[rows[0]["metric"]]
    label = metric.name if metric.lower_is_better else f"1 − {metric.name}"
    as_loss = partial(target.scorer.as_loss, rows[0]["metric"])
    done = sorted(
        (row for row in rows if row["status"] == "done"),
        key=lambda row: (-row["weight"], -row["rows"], as_loss(row["score"])),
    )
    leaders = [
        [
            str(row["trial"]),
            f"{row['weight']:.0%}" * bool(row["weight"]),
            *(_cell(row[name]) for name in ("score", "rows")),
            f"{row['seconds']:.0f}",
            row["summary"],
        ]
        for row in done[:_LEADERS]
    ]
    most = max(row["rows"] for row in rows)
    caption = f"The search's progress, in the trials that scored {most} development cases."
    losses = [as_loss(row["score"]) if row["rows"] == most else None for row in rows]
    header = ["trial", "share in the model", metric.name, "cases", "seconds", "settings"]
    failed = len(rows) - len(done)
    return [
        Heading("The search"),
        Drawing("search", caption, partial(_progress, losses=np.array(losses, float), label=label)),
        Grid("Leaderboard, on development cases", header, leaders),
        f"Trials that failed: {failed}. The run's trials.parquet says why." * bool(failed),
    ]


def _progress(axes: Axes, losses: Array, label: str) -> None:
    numbers = np.arange(len(losses)) + 1
    axes.plot(numbers, losses, "o", ms=4)
    axes.plot(numbers, np.fmin.accumulate(losses), drawstyle="steps-post")
    legend(axes, ["trial", "best so far"])
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set(xlabel="trial", ylabel=label)
