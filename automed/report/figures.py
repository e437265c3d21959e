"""The report's figures, as SVG and PDF, and its pictures, as JPEG."""

import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import Any, Concatenate, ParamSpec

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import MaxNLocator
from PIL import Image

from automed.arrays import Array
from automed.plugin.exhibits import Curve
from automed.report.panels import overlaid
from automed.targets.exhibits import Matrix, Plot

Arguments = ParamSpec("Arguments")

_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#8c6d31"]
_STYLE: Any = {
    "axes.prop_cycle": cycler(color=_COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.family": ["DejaVu Sans", "sans-serif"],
    "font.size": 9,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # TrueType, which journals ask for
    "svg.fonttype": "none",
    "svg.hashsalt": "automed",
    "text.parse_math": False,  # a class may be named with dollar signs
    "text.usetex": False,
}
_DIAGONAL: Any = {"color": "#999999", "linestyle": ":", "linewidth": 1}
_SERIES: Any = {
    "line": {},
    "steps": {"drawstyle": "steps-post"},
    "joined points": {"marker": "o", "markersize": 4},
    "points": {
        "marker": "o",
        "linestyle": "",
        "markersize": 3.5,
        "alpha": 0.5,
        "markeredgewidth": 0,
    },
}
_MOST_IN_LEGEND, _MOST_NAMED = 10, 30
_MOST_POINTS = 2000
"""More are drawn as one picture, which keeps the file small."""


@dataclass(frozen=True)
class Drawing:
    """A figure that is yet to be drawn."""

    draw: Callable[[Axes], None]
    inches: tuple[float, float] = (4.2, 3.4)


def rendered(drawing: Drawing, stamp: str = "") -> dict[str, bytes]:
    """The figure's files, by their suffix. A `stamp` goes into its corner."""
    files = {}
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):  # of glyphs
        figure = Figure(drawing.inches, layout="constrained")
        drawing.draw(figure.add_subplot())
        figure.text(0.005, 0.005, stamp, size=6)
        for suffix, date in (("svg", "Date"), ("pdf", "CreationDate")):
            file = io.BytesIO()
            figure.savefig(file, format=suffix, dpi=200, metadata={date: None, "Creator": None})
            figure.set_layout_engine(None)  # once is enough, and it takes half of the time
            files[suffix] = file.getvalue()
    return files


def _drawing(draw: Callable[Concatenate[Axes, Arguments], None]) -> Callable[Arguments, Drawing]:
    """Turn a function that draws on axes into one that gives a `Drawing`."""

    @wraps(draw)
    def later(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Drawing:
        return Drawing(lambda axes: draw(axes, *args, **kwargs))

    return later


@_drawing
def matrix(axes: Axes, figure: Matrix) -> None:
    """Counts, shaded by their share of the true class."""
    counts, classes = np.array(figure.counts), figure.names
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    is_dense = len(classes) > _MOST_NAMED
    edges = "none" if is_dense else "white"
    axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1, edgecolors=edges, rasterized=is_dense)
    for (row, column), count in np.ndenumerate(counts) if len(classes) <= 15 else ():
        colour = "white" if shares[row, column] > 0.55 else "black"
        axes.text(column + 0.5, row + 0.5, str(count), ha="center", va="center", color=colour)
    names = [] if is_dense else list(map(shortened, classes))
    middles = np.arange(len(names)) + 0.5
    slanted: Any = {"rotation": 35, "ha": "right"} if sum(map(len, names)) > 30 else {}
    axes.set_xticks(middles, names, **slanted)
    axes.set_yticks(middles, names)
    axes.set(xlabel="predicted", ylabel="true", ylim=(len(classes), 0))
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)


@_drawing
def plot(axes: Axes, figure: Plot) -> None:
    """A target's lines or points."""
    for name, (x, y) in figure.series.items():
        many = len(x) > _MOST_POINTS and figure.style == "points"
        [line] = axes.plot(x, y, **_SERIES[figure.style], rasterized=many)
        if name in figure.bands:
            axes.fill_between(*figure.bands[name], color=line.get_color(), alpha=0.14, linewidth=0)
    colours = {name: line.get_color() for name, line in zip(figure.series, axes.lines, strict=True)}
    others = {name: dot for name, dot in figure.dots.items() if name not in colours}
    for dot in others.values():
        axes.plot(*dot, "D", markersize=6, zorder=4)
    _legend(axes, [name for name in (*figure.series, *others) if name])
    for name, colour in colours.items():
        if name in figure.dots:
            axes.plot(*figure.dots[name], "o", color=colour, markersize=7, mec="white", zorder=3)
        if name in figure.dashed:
            axes.plot(*figure.dashed[name], color=colour, linestyle="--", linewidth=0.9)
    if figure.diagonal:
        axes.plot(figure.diagonal, figure.diagonal, **_DIAGONAL)
    for name, level in figure.levels.items():
        axes.axhline(level, color="#666666", linewidth=0.8)
        axes.text(1, level, name, ha="right", va="bottom", transform=axes.get_yaxis_transform())
    axes.set(xlabel=figure.x_label, ylabel=figure.y_label, ylim=figure.y_range)
    if figure.at_risk:
        _numbers_at_risk(axes, figure, colours)


def _numbers_at_risk(axes: Axes, figure: Plot, colours: Mapping[str, Any]) -> None:
    axes.set_xlim(left=0)
    ticks = [x for x in MaxNLocator(5).tick_values(*axes.get_xlim()) if x <= axes.get_xlim()[1]]
    axes.set_xticks(ticks)
    place: Any = {"xycoords": axes.get_xaxis_transform(), "textcoords": "offset points"}
    axes.annotate("at risk", (0, 0), (-14, -44), ha="right", **place)
    for row, (name, times) in enumerate(figure.at_risk.items()):
        for x in ticks:
            count, down = str(np.sum(times >= x)), -44 - 11 * row
            axes.annotate(count, (x, 0), (0, down), ha="center", color=colours[name], **place)


@_drawing
def curve(axes: Axes, exhibit: Curve) -> None:
    """A component's own lines."""
    for values in exhibit.lines.values():
        axes.plot(range(1, len(values) + 1), values, marker="o" if len(values) <= 20 else "", ms=3)
    _legend(axes, list(exhibit.lines))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set(xlabel=exhibit.x_label, ylabel=exhibit.y_label)


@_drawing
def search_progress(axes: Axes, losses: Sequence[float | None], label: str) -> None:
    """Each trial's loss, and the best so far."""
    values, numbers = np.array(losses, float), range(1, len(losses) + 1)
    axes.plot(numbers, values, "o", ms=4)
    axes.plot(numbers, np.fmin.accumulate(values), drawstyle="steps-post")
    _legend(axes, ["trial", "best so far"])
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set(xlabel="trial", ylabel=label)


def outlines(outline: Array, truth: Array) -> Drawing:
    """A drawn outline on the true one, with no pixel of the scan."""

    def draw(axes: Axes) -> None:
        axes.imshow(overlaid(np.ones((*truth.shape, 3)), outline=outline, truth=truth))
        axes.set(xticks=[], yticks=[])
        axes.spines[:].set(visible=True, color="#cccccc")

    return Drawing(draw, (2.6, 2.6))


def jpeg(image: Array) -> bytes:
    """An image of values in [0, 1]."""
    colour = image * np.ones(3)
    file = io.BytesIO()
    Image.fromarray(np.round(colour * 255).astype(np.uint8)).save(file, "JPEG", quality=88)
    return file.getvalue()


def _legend(axes: Axes, names: Sequence[str]) -> None:
    if 0 < len(names) <= _MOST_IN_LEGEND:
        labels = [
            f" {shortened(name)}" for name in names
        ]  # matplotlib hides one that starts with _
        columns = 3 if max(map(len, labels)) < 12 else 2
        axes.legend(axes.lines, labels, loc="lower left", bbox_to_anchor=(0, 1), ncols=columns)


def shortened(name: str) -> str:
    """A name as a figure can show it."""
    printable = "".join(letter if letter.isprintable() else " " for letter in name)
    return printable if len(printable) <= 22 else printable[:21] + "…"
