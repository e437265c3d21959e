"""Variants and runs side by side, with their paired differences."""

from collections.abc import Sequence
from math import isnan

from automed.progress import duration
from automed.report.sections import SYNTHETIC, Grid, Section
from automed.targets.notation import METRICS, interval, number
from automed.targets.presentation import Results
from automed.targets.tasks import read_target

_SOURCES = {"images_only": "variables to the images", "variables_only": "images to the variables"}


def variants(results: Results) -> list[Section]:
    """Each variant beside the recipe, with the paired differences: a table for each metric."""
    if not (others := results["variants"]):
        return []
    if results["format"] == 1:
        return [_variants_of_format_1(results)]
    headline = read_target(results).headline
    shown = [headline[0], "auc" if "auc" in headline[1:] else headline[1]]
    has_sources = _SOURCES.keys() <= others.keys()
    named = {"(the recipe: both)" if has_sources else "(the recipe)": results, **others}
    chief, second = (["variant", METRICS[metric].name, "less the recipe's"] for metric in shown)
    rows = [
        [name, *_beside(each, shown[0]), _features(each), duration(each["fitting_seconds"])]
        for name, each in named.items()
    ]
    more = [[name, *_beside(each, shown[1])] for name, each in named.items()]
    return [
        Grid("Variants, on the same test cases", [*chief, "image features", "time"], rows),
        Grid(f"The same, by {second[1]}", second, more),
        *(_gain(others[name], added, shown) for name, added in _SOURCES.items() if has_sources),
    ]


def of_runs(
    runs: Sequence[tuple[str, Results]], differences: Sequence[Results | None]
) -> list[Section]:
    """Runs side by side, in a table for each task, and the paired differences that there are."""
    sections: list[Section] = [SYNTHETIC] * any(results["synthetic"] for _, results in runs)
    briefs = [read_target(results).presenter.brief for _, results in runs]
    for shown in dict.fromkeys(briefs):
        rows = [
            [name, str(results["test"]["n"]), *(interval(results["test"], m) for m in shown)]
            for (name, results), brief in zip(runs, briefs, strict=True)
            if brief == shown
        ]
        header = ["run", "n", *(METRICS[metric].name for metric in shown)]
        sections.append(Grid("Test scores, with 95% intervals", header, rows))
    (first, _), shown = runs[0], briefs[0]
    later = list(zip((name for name, _ in runs[1:]), differences, briefs[1:], strict=True))
    if paired := [[name, *(_verdict(each, m) for m in shown)] for name, each, _ in later if each]:
        header = ["run", *(METRICS[metric].name for metric in shown)]
        sections.append(Grid(f"Paired differences: each run less {first}", header, paired))
    return sections + [
        f"{name} and {first} have different {'test cases' if brief == shown else 'tasks'}, so they "
        "are not compared as pairs."
        for name, each, brief in later
        if not each
    ]


def _beside(variant: Results, metric: str) -> tuple[str, str]:
    difference = _verdict(variant["difference"], metric) if "difference" in variant else ""
    return interval(variant["test"], metric), difference


def _features(variant: Results) -> str:
    """How many the models that were tested selected."""
    counts = {each["development"]["selected"] for each in variant["folds"] or [variant]}
    return " to ".join(map(str, sorted({min(counts), max(counts)})))


def _gain(alone: Results, added: str, shown: Sequence[str]) -> str:
    """What one source adds, from the variant that lacks it."""
    changes = []
    for metric in shown:
        value, low, high = (alone["difference"][metric][key] for key in ("value", "low", "high"))
        if value is not None and not isnan(value):
            gain = {metric: {"value": 0.0 - value, "low": 0.0 - high, "high": 0.0 - low}}
            changes.append(f"{METRICS[metric].name} {_verdict(gain, metric)}")
    return f"Adding the {added}: {'; '.join(changes)}."


def _variants_of_format_1(results: Results) -> Grid:
    rows = [
        [
            name,
            str(each["development"]["selected"]),
            interval(each["test"], "accuracy"),
            number(each["test"]["auc"]["value"], "auc"),
            _beside(each, "accuracy")[1],
            duration(each["fitting_seconds"]),
        ]
        for name, each in (("(the recipe)", results), *results["variants"].items())
    ]
    header = ["variant", "features", "test accuracy", "AUC", "accuracy less the recipe's", "time"]
    return Grid("Variants, on the same test cases", header, rows)


def _verdict(difference: Results, metric: str) -> str:
    low, high = difference[metric]["low"], difference[metric]["high"]
    if low is None or isnan(low):
        return "–"
    words = interval(difference, metric, "+")
    if not METRICS[metric].is_ranked:
        return words
    if low <= 0 <= high:
        return f"{words}, unclear"
    return f"{words}, {'worse' if (low > 0) == METRICS[metric].lower_is_better else 'better'}"
