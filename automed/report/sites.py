"""The report's text, tables and figures on several hospitals."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from automed.report import cohort
from automed.report.figures import Drawing, shortened
from automed.report.files import Heading, Item
from automed.report.sections import Grid
from automed.targets.notation import METRICS
from automed.targets.presenter import Results, metric_rows
from automed.targets.resampling import columns_of
from automed.targets.tasks import read_target

_SITES_IN_A_TABLE = 4
_WAYS = {
    "sites": ("within_sites", "test cases"),
    "sites_left_out": ("site_left_out", "site left out"),
}
"""For each kind of score by site, its mean's key among the test scores, and its name."""


def of_report(results: Results) -> list[Item]:
    """The cohort and the scores by site, with a forest plot."""
    if not results["data"]["characteristics_by_site"]:
        return []
    metric = read_target(results).scorer.curve_metric
    ways = {key: way for key, way in _WAYS.items() if results[key]}
    if results["split"] == "sites":
        del ways["sites"]
    rows = {
        name: {site: own[metric] for site, own in results[key].items()}
        | ({"mean ": results["test"][mean][metric]} if mean in results["test"] else {})
        for key, (mean, name) in ways.items()
    }
    return [
        Heading("Sites", "sites"),
        cohort.by_site(results),
        "A site that is left out is judged by a model that was made anew from the other sites' "
        "development cases. That is the nearest thing to a new hospital, though such a model has "
        "fewer cases than the saved one." * ("sites_left_out" in ways),
        _forest(rows, METRICS[metric].name) if rows else None,
        *(table for key, (_, name) in ways.items() for table in _tables(results, key, name)),
        removal(results),
    ]


def removal(results: Results) -> str:
    """Whether the site was removed from the features."""
    if (axes := results.get("development", {}).get("site_axes")) is None:
        return ""
    tried = "The directions in which the sites' features differ were"
    if axes:
        return f"{tried} removed, since left-out sites gained by that on development cases."
    return f"{tried} kept, since no gain from their removal was shown at left-out sites."


def _tables(results: Results, key: str, name: str) -> Iterator[Grid]:
    metrics, sites = read_target(results).presenter.meanings, list(results[key])
    for start in range(0, len(sites), _SITES_IN_A_TABLE):
        some = sites[start : start + _SITES_IN_A_TABLE]
        scores = [results[key][site] for site in some]
        rows = [["cases", *(str(own["n"]) for own in scores)], *metric_rows(scores, metrics)]
        yield Grid(f"Scores by site: {name}", ["", *some], rows, key)


def _forest(ways: dict[str, dict[str, Results]], label: str) -> Drawing:
    sites = sorted({site for own in ways.values() for site in own}, key=lambda s: (s == "mean ", s))
    about = "with 95% intervals. The last row is their mean, weighted by their cases."
    draw = partial(_draw_forest, ways=ways, sites=sites, label=label)
    return Drawing("forest", f"{label} by site, {about}", draw, (4.6, 1.1 + 0.34 * len(sites)))


def _draw_forest(
    axes: Axes, *, ways: dict[str, dict[str, Results]], sites: list[str], label: str
) -> None:
    for number, (name, own) in enumerate(ways.items()):
        value, low, high = columns_of(own.values())
        rows = np.array(list(map(sites.index, own))) + 0.26 * (number - (len(ways) - 1) / 2)
        axes.errorbar(value, rows, xerr=[value - low, high - value], fmt="s", ms=4, label=name)
    axes.set_yticks(range(len(sites)), list(map(shortened, sites)))
    axes.set(xlabel=label, ylim=(len(sites) - 0.5, -0.5))
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2)
