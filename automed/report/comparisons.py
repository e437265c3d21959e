"""Variants, readers, seeds, adaptations and runs side by side."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from automed.plugin.prose import listed
from automed.process.progress import duration
from automed.report.sections import SYNTHETIC, Grid, Section
from automed.targets.notation import METRICS, interval, number
from automed.targets.presenter import Results, metric_rows, score_table
from automed.targets.resampling import columns_of
from automed.targets.tasks import read_target

_P, _SIGNIFICANT = "p (Holm)", 0.05
_OF_THE_LESION = {"measurements_only": "size, shape and intensity", "size_only": "size"}
_SOURCES = {"images_only": "variables to the images", "variables_only": "images to the variables"}
_ADAPTED = {
    "unchanged": "left as it was",
    "recalibrated": "calibrated anew",
    "refitted": "given a new head, which also takes its old answer",
}


def variants(results: Results, in_brief: bool = False) -> list[Section]:
    """Each variant beside the recipe, with the paired differences: a table for each metric."""
    if not (others := results["variants"]):
        return []
    shown = results["compared"]
    has_sources = _SOURCES.keys() <= others.keys()
    own = "the adapted model" if "adaptation" in results else "the recipe"
    named = {f"({own}{': both' * has_sources})": results, **others}

    def table(metric: str, title: str = "Variants, on the same test cases") -> Grid:
        header = ["variant", METRICS[metric].name, f"less {own}'s", _P]
        rows = [
            [name, _score(v["test"], metric, in_brief), *_tested(v.get("difference", {}), metric)]
            for name, v in named.items()
        ]
        return Grid(title, header, rows, f"variants_{metric}")

    gains = [_gain(others[n], f"Adding the {s}", shown) for n, s in _SOURCES.items() if has_sources]
    for name, what in _OF_THE_LESION.items():
        if measured := others.get(name):
            cases = f"on the {measured['test']['n']:,} test cases with a mask"
            gains.append(_gain(measured, f"Over the lesion's {what}, {cases}", shown))
    if in_brief:
        return [table(shown[0]), "\n".join(gains)]
    tables = [table(shown[0]), table(shown[1], f"The same, by {METRICS[shown[1]].name}")]
    return [*tables, *gains, _costs(named)] if "development" in results else [*tables]


def _costs(named: Mapping[str, Results]) -> Grid:
    rows = [[name, _features(own), duration(own["fitting_seconds"])] for name, own in named.items()]
    header = ["variant", "image features", "time"]
    return Grid("Costs, less steps shared with earlier rows", header, rows, "variants_costs")


def readers(results: Results, in_brief: bool = False) -> list[Grid]:
    """The model beside each reader, on the test cases that the reader called."""
    tables = []
    for column, found in results.get("readers", {}).items():
        rows = [
            [
                METRICS[metric].name,
                *(_score(found[side], metric, in_brief) for side in ("model", "reader")),
                *_tested(found["difference"], metric),
            ]
            for metric in found["model"]
            if metric in METRICS and (metric in found["difference"] or not in_brief)
        ]
        cut = f", positive from {found['cut']}" if found["cut"] else ""
        title = f'The model and the reader "{column}"{cut}, on {found["reader"]["n"]} cases'
        header = ["", "model", "reader", "difference", _P]
        tables.append(Grid(title, header, rows, f"reader {column}"))
    return tables


def of_runs(
    runs: Sequence[tuple[str, Results]],
    differences: Sequence[Results | None],
    shared: Sequence[int],
) -> list[Section]:
    """Runs side by side, in a table for each task, and the paired differences that there are."""
    sections: list[Section] = [SYNTHETIC] * any(results["synthetic"] for _, results in runs)
    briefs = [read_target(results).presenter.brief for _, results in runs]
    for shown in dict.fromkeys(briefs):
        rows = [(name, own["test"]) for at, (name, own) in enumerate(runs) if briefs[at] == shown]
        title = "Test scores, with 95% intervals"
        sections.append(score_table(title, ("run", "n"), rows, metrics=shown))
    (first, results), shown = runs[0], briefs[0]
    later = list(zip((name for name, _ in runs[1:]), differences, briefs[1:], strict=True))
    paired = [
        [name * (not at), METRICS[m].name, *_tested(each, m)]
        for name, each, _ in later
        if each
        for at, m in enumerate(results["compared"])
    ]
    if paired:
        header = ["run", "", "difference", _P]
        sections.append(Grid(f"Paired differences: each run less {first}", header, paired))
    for (name, each, brief), (_, own), count in zip(later, runs[1:], shared, strict=True):
        common = f"{name} and {first} share {count} test cases with the same label"
        if brief != shown:
            sections.append(f"{name} and {first} have different tasks, so they are not compared.")
        elif not each:
            sections.append(f"{common}, which are too few, so they are not compared as pairs.")
        elif count < max(own["test"]["n"], results["test"]["n"]):
            sections.append(f"{common}. The differences are on those alone.")
    return sections


def _score(scores: Results, metric: str, in_brief: bool) -> str:
    """A score. `in_brief` omits its interval, as 80 columns have room only for the difference's."""
    return number(scores[metric]["value"], metric) if in_brief else interval(scores, metric)


def _tested(differences: Results, metric: str) -> tuple[str, str]:
    """A difference with its interval, and its p-value. Blanks, if the metric was not compared."""
    if metric not in differences:
        return "", ""
    return interval(differences, metric, "+"), _significance(differences, metric)


def _features(variant: Results) -> str:
    """How many features the models that were tested selected."""
    counts = {each["development"].get("selected", 0) for each in variant["folds"] or [variant]}
    return " to ".join(map(str, sorted({min(counts), max(counts)})))


def _gain(alone: Results, subject: str, shown: Sequence[str]) -> str:
    """A sentence on the recipe's gain over a variant."""
    changes = []
    for metric in shown:
        found = alone["difference"][metric]
        value, high, low = 0.0 - columns_of([found])[:, 0]
        if not np.isnan(value):
            turned = {"value": value, "low": low, "high": high}
            change = interval({metric: turned}, metric, "+")
            changes.append(f"{METRICS[metric].name} {change}, {_P} {_p(found.get('p_holm'))}")
    return f"{subject}: {'; '.join(changes)}."


def _significance(difference: Results, metric: str) -> str:
    """The corrected p-value and, where it is under 0.05, which way the difference goes."""
    p = difference[metric].get("p_holm")
    if p is None or p >= _SIGNIFICANT:
        return _p(p)
    is_worse = (difference[metric]["value"] > 0) == METRICS[metric].lower_is_better
    return f"{_p(p)}, {'worse' if is_worse else 'better'}"


def _p(value: float | None) -> str:
    return "–" if value is None else f"{value:.{3 if value < 2 * _SIGNIFICANT else 2}f}"


def seeds(results: Results, in_brief: bool = False) -> list[Section]:
    """The spread of the test scores and, in full, each seed's. Nothing where there was one seed."""
    named = {"(the recipe)": results, **results["variants"]}
    repeated = {name: each["seeds"] for name, each in named.items() if "seeds" in each}
    if not repeated:
        return []
    headline = read_target(results).scorer.headline
    rows = [
        [name, METRICS[m].name, str(len(own["runs"]))]
        + [number(own["spread"][m][key], m) for key in ("mean", "sd", "min", "max")]
        for name, own in repeated.items()
        for m in (headline[:1] if in_brief and len(repeated) > 1 else headline)
    ]
    header = ["", "metric", "seeds", "mean", "SD", "lowest", "highest"]
    sections: list[Section] = [
        Grid("Test scores over seeds, on one split", header, rows, "seeds_spread"),
        "All other scores, and the saved model, are of the first seed.",
    ]
    if in_brief:
        return sections
    chief = headline[0]
    each_seed = [
        [name, str(run["seed"]), number(run["development"][chief], chief)]
        + [number(run["test"][metric], metric) for metric in headline]
        for name, own in repeated.items()
        for run in own["runs"]
    ]
    names = [METRICS[metric].name for metric in headline]
    header = ["", "seed", f"development {names[0]}", *names]
    return [*sections, Grid("Each seed's scores", header, each_seed, "seeds")]


def adaptation(results: Results) -> list[Grid | str]:
    """The way of adapting and its gain, if this run adapted a model."""
    return (
        [adaptation_outcome(results), before_and_after(results)] if "adaptation" in results else []
    )


def adaptation_outcome(results: Results) -> str:
    """Sentences on how the model was adapted, if this run adapted one."""
    if not (adapted := results.get("adaptation")):
        return ""
    folds = listed(f"{way} in {n}" for way, n in Counter(adapted["in_folds"]).most_common())
    return (
        f"On {adapted['cases']} local cases, the model was {_ADAPTED[adapted['way']]}. The "
        f"scores are of cases that took no part in their fold's choice, which was {folds}."
    )


def before_and_after(results: Results) -> Grid:
    """The parent's scores beside the adapted model's."""
    both = results["variants"]["before"]["test"], results["test"]
    rows = metric_rows(both, read_target(results).presenter.leading)
    for own in zip(*(each.get("horizons", ()) for each in both), strict=True):
        rows += [
            [f"{METRICS[m].name} at {own[0]['time']:g}", *(interval(each, m) for each in own)]
            for m in ("brier", "observed_to_expected")
        ]
    title = f"Test scores on {both[1]['n']} cases in {both[1]['groups']} groups, with 95% intervals"
    return Grid(title, ["", "before", "after"], rows, "adaptation")
