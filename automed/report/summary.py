"""results.json as tables and sentences."""

from collections.abc import Mapping, Sequence
from math import isnan
from typing import Any

from automed.progress import duration
from automed.report.sections import Grid, Section

Results = Mapping[str, Any]

NAMES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "sensitivity": "sensitivity",
    "specificity": "specificity",
    "precision": "precision (PPV)",
    "npv": "NPV",
    "f1": "F1",
    "mcc": "MCC",
    "false_positive_rate": "false-positive rate",
    "auc": "AUC",
    "brier": "Brier score",
    "calibration_error": "calibration error",
}
_MEANINGS = {
    "accuracy": "cases called right",
    "balanced_accuracy": "the same, with each class counting equally",
    "sensitivity": "of positive cases, those found",
    "specificity": "of negative cases, those cleared",
    "precision": "of positive calls, those right",
    "npv": "of negative calls, those right",
    "f1": "sensitivity and precision in one figure",
    "mcc": "agreement with the truth: 0 is chance, 1 is perfect",
    "false_positive_rate": "of negative cases, those called positive",
    "auc": "how often a positive case ranks above a negative one",
    "brier": "squared error of the probabilities: 0 is perfect",
    "calibration_error": "mean gap between confidence and being right",
}
_PLAIN_NUMBERS = ("mcc", "auc", "brier", "calibration_error")
SYNTHETIC = "Synthetic data: automed drew these scans, so the scores say nothing of medicine."


def number(value: float | None, metric: str, sign: str = "") -> str:
    """A metric's value: a percentage, or three decimals."""
    if value is None or isnan(value):
        return "–"
    return f"{value:{sign}.3f}" if metric in _PLAIN_NUMBERS else f"{100 * value:{sign}.1f}%"


def interval(scores: Results, metric: str, sign: str = "") -> str:
    """A metric's value with its interval."""
    value, low, high = (number(scores[metric][k], metric, sign) for k in ("value", "low", "high"))
    return value if value == "–" else f"{value} ({low.rstrip('%')} to {high.rstrip('%')})"


def of_run(results: Results) -> list[Section]:
    """The closing summary of a run."""
    sections: list[Section | None] = [
        results["title"],
        SYNTHETIC if results["synthetic"] else None,
        metrics(results),
        about_rates(results),
        confusion(results),
        per_class(results) if results["positive"] is None else None,
        subsets(results),
        at_prevalence(results),
        folds(results),
        variants(results),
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
    rows = [[NAMES[m], interval(test, m), *[_MEANINGS[m]] * explained] for m in NAMES]
    return Grid(title, [""] * len(rows[0]), rows)


def about_rates(results: Results) -> str:
    """Which class the rates are about."""
    if results["positive"] is None:
        return "Sensitivity, specificity, precision, NPV, F1 and AUC are means over the classes."
    words = f'The positive class is "{results["positive"]}".'
    if (threshold := results["calibration"]["threshold"]) is not None:
        words += f" The saved model calls it from a probability of {threshold:.3g}"
        if own := [f"{fold['calibration']['threshold']:.3g}" for fold in results["folds"]]:
            words += f", and the folds' models, whose calls are scored here, from {', '.join(own)}"
        words += ". A model's threshold is set on its own development cases."
    return words


def confusion(results: Results) -> Grid:
    """The confusion matrix."""
    classes, matrix = results["classes"], results["test"]["confusion"]
    rows = [[name, *map(str, row)] for name, row in zip(classes, matrix, strict=True)]
    return Grid("Confusion matrix: true class down, predicted across", ["", *classes], rows)


def per_class(results: Results) -> Grid:
    """Each class against the rest."""
    shown = ("sensitivity", "specificity", "precision", "auc")
    rows = [
        [name, str(scores["n"]), *(interval(scores, metric) for metric in shown)]
        for name, scores in results["test"]["per_class"].items()
    ]
    return Grid("Per class", ["class", "cases", *(NAMES[metric] for metric in shown)], rows)


def subsets(results: Results) -> Grid | None:
    """Scores per patient, without look-alikes, and by the table's columns."""
    test, shown = results["test"], ("accuracy", "balanced_accuracy", "auc")
    named = {
        "per patient": test.get("per_patient"),
        "no look-alike in training": test.get("without_look_alikes"),
    }
    for column, levels in test["by"].items():
        named |= {f"{column}: {level}": scores for level, scores in levels.items()}
    rows = [
        [name, str(scores["n"]), *(interval(scores, metric) for metric in shown)]
        for name, scores in named.items()
        if scores
    ]
    header = ["", "n", *(NAMES[metric] for metric in shown)]
    return Grid("Other views of the test set", header, rows) if rows else None


def at_prevalence(results: Results) -> str | None:
    """Predictive values at the user's prevalence."""
    if not (at := results["test"].get("at_prevalence")):
        return None
    return (
        f"At a prevalence of {100 * at['prevalence']:g}%, PPV is {interval(at, 'ppv')} and NPV is "
        f"{interval(at, 'npv')}."
    )


def folds(results: Results) -> Grid | None:
    """Each outer fold's own test."""
    shown = ("accuracy", "balanced_accuracy", "auc")
    rows = [
        [
            fold["site"] or str(fold["fold"]),
            str(fold["test"]["n"]),
            *(number(fold["test"][metric]["value"], metric) for metric in shown),
            *([str(fold["search"]["best"])] if "search" in fold else []),
        ]
        for fold in results["folds"]
    ]
    header = ["left out", "n", *(NAMES[m] for m in shown), *["trial"] * ("search" in results)]
    return Grid("The outer folds", header, rows) if rows else None


def variants(results: Results) -> Grid | None:
    """Each variant beside the recipe, with the paired difference."""
    rows = [
        [
            name,
            str(each["development"]["selected"]),
            interval(each["test"], "accuracy"),
            number(each["test"]["auc"]["value"], "auc"),
            _verdict(each["difference"]) if "difference" in each else "",
            duration(each["fitting_seconds"]),
        ]
        for name, each in (("(the recipe)", results), *results["variants"].items())
        if results["variants"]
    ]
    header = ["variant", "features", "test accuracy", "AUC", "accuracy less the recipe's", "time"]
    return Grid("Variants, on the same test cases", header, rows) if rows else None


def development(results: Results) -> str | None:
    """The scores that were used for choosing."""
    if not (scores := results.get("development")):
        return None
    words = (
        f"The saved model's development scores, used for choosing and so optimistic: accuracy "
        f"{number(scores['accuracy'], 'accuracy')}, balanced accuracy "
        f"{number(scores['balanced_accuracy'], 'accuracy')}, on {scores['n']} cases in "
        f"{scores['folds']} folds."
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
    rows = [
        [each["name"], interval(each, "balanced_accuracy"), number(each["chance"], "accuracy")]
        for each in results["shortcuts"]
    ]
    header = ["from", "balanced accuracy", "chance"]
    return Grid("Telling the label without seeing disease", header, rows) if rows else None


def of_audit(results: Results) -> list[Section]:
    """An audit."""
    parts = ", ".join(f"{count} {part}" for part, count in results["parts"].items())
    patients = f"{results['patients']} patients" if results["patients"] else "unknown patients"
    sections: list[Section | None] = [
        SYNTHETIC if results["synthetic"] else None,
        f"{results['images']} images of {patients}."
        + (f" Their own split: {parts}." * bool(parts)),
        *results["notes"],
        Grid("Classes", ["class", "images"], [[n, str(c)] for n, c in results["counts"].items()]),
        shortcuts(results),
        *(findings(results, with_files=True) or ["No findings."]),
    ]
    return [each for each in sections if each]


def of_comparison(
    runs: Sequence[tuple[str, Results]], differences: Sequence[Results | None]
) -> list[Section]:
    """Runs side by side, and the paired differences that there are."""
    shown, first = ("accuracy", "balanced_accuracy", "auc"), runs[0][0]
    header = [NAMES[metric] for metric in shown]
    rows = [[n, str(r["test"]["n"]), *(interval(r["test"], m) for m in shown)] for n, r in runs]
    sections: list[Section] = [SYNTHETIC] * any(results["synthetic"] for _, results in runs)
    sections.append(Grid("Test scores, with 95% intervals", ["run", "n", *header], rows))
    later = [(name, each) for (name, _), each in zip(runs[1:], differences, strict=True)]
    if paired := [[name, *(_verdict(each, m) for m in shown)] for name, each in later if each]:
        sections.append(
            Grid(f"Paired differences: each run less {first}", ["run", *header], paired)
        )
    return sections + [
        f"{name} and {first} have different test cases, so they are not compared as pairs."
        for name, each in later
        if not each
    ]


def _verdict(difference: Results, metric: str = "accuracy") -> str:
    low, high = difference[metric]["low"], difference[metric]["high"]
    if low is None or isnan(low):
        return "–"
    word = "better" if low > 0 else "worse" if high < 0 else "unclear"
    return f"{interval(difference, metric, '+')}, {word}"
