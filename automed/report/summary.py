"""results.json as tables and sentences."""

from automed.progress import duration
from automed.report import comparisons
from automed.report.sections import SYNTHETIC as SYNTHETIC
from automed.report.sections import Grid, Section
from automed.targets.notation import METRICS, interval, number
from automed.targets.presentation import Presenter, Results
from automed.targets.tasks import read_target


def presenter_of(results: Results) -> Presenter:
    """What puts these results' target into words."""
    return read_target(results).presenter


def of_run(results: Results) -> list[Section]:
    """The closing summary of a run."""
    sections: list[Section | None] = [
        results["title"],
        SYNTHETIC if results["synthetic"] else None,
        metrics(results),
        *details(results),
        subsets(results),
        presenter_of(results).afterword(results),
        folds(results),
        *comparisons.variants(results),
        development(results),
        *findings(results),
        times(results),
    ]
    return [each for each in sections if each]


def metrics(results: Results, explained: bool = False) -> Grid:
    """Every test metric."""
    test = results["test"]
    pooled = f", pooled over {len(results['folds'])} folds" * bool(results["folds"])
    title = (
        f"Test scores on {test['n']} cases in {test['groups']} groups{pooled}, with 95% intervals"
    )
    rows = [
        [METRICS[metric].name, interval(test, metric), *[meaning] * explained]
        for metric, meaning in presenter_of(results).meanings.items()
    ]
    return Grid(title, [""] * len(rows[0]), rows)


def details(results: Results, with_figures: bool = False) -> list[Section]:
    """The target's own sentences and tables."""
    own = presenter_of(results).details(results, with_figures)
    return [each if isinstance(each, str) else Grid(*each) for each in own]


def subsets(results: Results) -> Grid | None:
    """Scores per patient, without look-alikes, and by the table's columns."""
    test, shown = results["test"], presenter_of(results).brief
    named = {
        "per patient": test.get("per_patient"),
        "no look-alike in training": test.get("without_look_alikes"),
    }
    named = {name: own for name, own in named.items() if own and own["n"] != test["n"]}
    for column, levels in test["by"].items():
        named |= {f"{column}: {level}": scores for level, scores in levels.items()}
    rows = [
        [name, str(scores["n"]), *(interval(scores, metric) for metric in shown)]
        for name, scores in named.items()
        if scores
    ]
    header = ["", "n", *(METRICS[metric].name for metric in shown)]
    return Grid("Other views of the test set", header, rows) if rows else None


def folds(results: Results) -> Grid | None:
    """Each outer fold's own test."""
    shown = presenter_of(results).brief
    rows = [
        [
            fold["site"] or str(fold["fold"]),
            str(fold["test"]["n"]),
            *(number(fold["test"][metric]["value"], metric) for metric in shown),
            *([str(fold["search"]["best"])] if "search" in fold else []),
        ]
        for fold in results["folds"]
    ]
    header = [
        "left out",
        "n",
        *(METRICS[m].name for m in shown),
        *["trial"] * ("search" in results),
    ]
    return Grid("The outer folds", header, rows) if rows else None


def development(results: Results) -> str | None:
    """The scores that were used for choosing."""
    if not (scores := results.get("development")):
        return None
    shown = read_target(results).headline[:2]
    named = ", ".join(
        f"{METRICS[metric].name} {number(scores[metric], metric)}" for metric in shown
    )
    words = (
        f"The saved model's development scores, used for choosing and so optimistic: {named}, on "
        f"{scores['n']} cases in {scores['folds']} folds."
    )
    if search := results.get("search"):
        stopped = ", which was stopped early," * search["interrupted"]
        words += (
            f" The search{stopped} chose trial {search['best']} of {search['trials']}: "
            f"{search['settings']}."
        )
    return words


def findings(results: Results, with_files: bool = False) -> list[str]:
    """A paragraph for each finding."""
    paragraphs = []
    for each in results["findings"]:
        files = each["files"] if with_files else []
        more = f"\n  and {len(files) - 4} more; --json lists all" if len(files) > 4 else ""
        listed = "".join(f"\n  {file}" for file in files[:4]) + more
        if each["kind"] != "synthetic":
            paragraphs.append(f"{each['kind']}: {each['message']}{listed}")
    return paragraphs


def times(results: Results) -> str:
    """Where the time went."""
    seconds = dict(results["seconds"])
    total = duration(seconds.pop("total"))
    steps = ", ".join(f"{name} {duration(each)}" for name, each in seconds.items() if each >= 1)
    return f"Time: {total} ({steps})." if steps else f"Time: {total}."


def shortcuts(results: Results) -> Grid | None:
    """How well each possible shortcut predicts the label."""
    if not (measured := results["shortcuts"]):
        return None
    metric = next(name for name in measured[0] if name in METRICS)
    rows = [[m["name"], interval(m, metric), number(m["chance"], metric)] for m in measured]
    header = ["from", METRICS[metric].name, "chance"]
    if "about" in measured[0]:
        header.append("best told")
        rows = [[*row, each["about"]] for row, each in zip(rows, measured, strict=True)]
    return Grid("Telling the label without seeing disease", header, rows)


def of_audit(results: Results) -> list[Section]:
    """An audit."""
    parts = ", ".join(f"{count} {part}" for part, count in results["parts"].items())
    patients = f"{results['patients']} patients" if results["patients"] else "unknown patients"
    counts = [[name, str(count)] for name, count in results["counts"].items()]
    sections: list[Section | None] = [
        SYNTHETIC if results["synthetic"] else None,
        f"{results['images']} images of {patients}"
        + (f", in {results['cases']} cases." if results["cases"] != results["images"] else ".")
        + (f" Their own split: {parts}." * bool(parts)),
        *results["notes"],
        Grid("Labels", ["label", "images"], counts) if counts else None,
        shortcuts(results),
        *(findings(results, with_files=True) or ["No findings."]),
    ]
    return [each for each in sections if each]
