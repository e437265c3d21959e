"""The report's figures, as SVG and PDF."""

import io
import sys
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import MaxNLocator

from automed.targets.presenter import Matrix, Plot

_VERSION = 1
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
    "points": {"marker": "o", "linestyle": "", "markersize": 3.5, "alpha": 0.5, "mew": 0},
}
_MOST_IN_LEGEND, _MOST_NAMED = 10, 30
_MOST_POINTS = 2000
"""More are drawn as one picture, which keeps the file small."""


@dataclass(frozen=True)
class Drawing:
    """A figure that is yet to be drawn."""

    name: str
    caption: str
    draw: partial[None]
    """A function of the axes, with all that it draws as keyword arguments."""
    inches: tuple[float, float] = (4.2, 3.4)

    @classmethod
    def of(cls, figure: Matrix | Plot) -> "Drawing":
        """The drawing of a matrix or a plot."""
        draw: Any = _matrix if isinstance(figure, Matrix) else _plot
        return cls(figure.name, figure.caption, partial(draw, figure=figure))

    @property
    def identity(self) -> str:
        """All that decides how the figure looks, as text for the cache's key."""
        code = _VERSION, matplotlib.__version__, self.draw.func.__name__
        with np.printoptions(threshold=sys.maxsize, floatmode="unique"):
            return repr([code, self.draw.keywords, self.inches])


def rendered(drawing: Drawing, stamp: str = "") -> dict[str, bytes]:
    """The figure's files, by their suffix. A `stamp` goes into its corner."""
    files = {}
    style = matplotlib.style.context(["default", _STYLE])  # whatever a notebook has set
    with style, warnings.catch_warnings(action="ignore"):  # of missing glyphs
        figure = Figure(drawing.inches, layout="constrained")
        drawing.draw(figure.add_subplot())
        figure.text(0.005, 0.005, stamp, size=6)
        for suffix, date in (("svg", "Date"), ("pdf", "CreationDate")):
            file = io.BytesIO()
            figure.savefig(file, format=suffix, dpi=200, metadata={date: None, "Creator": None})
            figure.set_layout_engine(None)  # once is enough, and it takes half of the time
            files[suffix] = file.getvalue()
    return files


def _matrix(axes: Axes, figure: Matrix) -> None:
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


def _plot(axes: Axes, figure: Plot) -> None:
    for name, (x, y) in figure.series.items():
        many = len(x) > _MOST_POINTS and figure.style == "points"
        [line] = axes.plot(x, y, **_SERIES[figure.style], rasterized=many)
        if name in figure.bands:
            axes.fill_between(*figure.bands[name], color=line.get_color(), alpha=0.14, linewidth=0)
    colours = {name: line.get_color() for name, line in zip(figure.series, axes.lines, strict=True)}
    others = {name: dot for name, dot in figure.dots.items() if name not in colours}
    for dot in others.values():
        axes.plot(*dot, "D", markersize=6, zorder=4)
    legend(axes, [name for name in (*figure.series, *others) if name])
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
    if figure.counts_steps:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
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


def legend(axes: Axes, names: Sequence[str]) -> None:
    """Name the first lines of the axes, above them."""
    if 0 < len(names) <= _MOST_IN_LEGEND:
        labels = [f" {shortened(name)}" for name in names]  # matplotlib hides a leading _
        columns = 3 if max(map(len, labels)) < 12 else 2
        axes.legend(axes.lines, labels, loc="lower left", bbox_to_anchor=(0, 1), ncols=columns)


def shortened(name: str) -> str:
    """A name as a figure can show it."""
    printable = "".join(letter if letter.isprintable() else " " for letter in name)
    return printable if len(printable) <= 22 else printable[:21] + "…"
