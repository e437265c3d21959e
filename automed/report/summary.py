"""results.json as tables and sentences."""

from collections.abc import Iterator, Mapping
from typing import Any

from automed.ingest.wording import counted
from automed.plugin.prose import listed
from automed.process.progress import duration
from automed.report import caveats, comparisons
from automed.report.sections import SYNTHETIC, Grid, Section
from automed.targets.notation import METRICS, interval, number
from automed.targets.presenter import Presenter, Results, metric_rows, score_table
from automed.targets.tasks import read_target


def presenter_of(results: Results) -> Presenter:
    """The presenter of some results' target."""
    return read_target(results).presenter


def of_run(results: Results) -> list[Section]:
    """The closing summary of a run: what the report's first screen says."""
    presenter, test = presenter_of(results), results["test"]
    columns = {"": test}
    if results["split"] != "sites" and "site_left_out" in test:
        columns = {"test cases": test, "each site left out": test["site_left_out"]}
    rows = metric_rows(columns.values(), presenter.leading)
    is_adapted = "adaptation" in results
    lines, more = caveats.foremost(results)
    bullets = [each.line for each in lines] + [f"And {more} more, in the report."] * bool(more)
    sections: list[Section | None] = [
        results["title"],
        SYNTHETIC if results["synthetic"] else None,
        under_stricter_groups(results),
        comparisons.adaptation_outcome(results),
        comparisons.before_and_after(results)
        if is_adapted
        else Grid(_scores_title(results), ["", *columns], rows),
        *at_other_sites(results),
        after_review(results),
        " ".join(filter(None, [presenter.remark(results), presenter.afterword(results)])),
        *comparisons.variants(results, in_brief=True) * (not is_adapted),
        *comparisons.readers(results, in_brief=True),
        *comparisons.seeds(results, in_brief=True),
        "\n".join(f"- {each}" for each in bullets),
        " ".join(filter(None, [search(results), times(results)])),
    ]
    return [each for each in sections if each]


def under_stricter_groups(results: Results) -> str | None:
    """The lower score, where the estimate of the patients may flatter the model."""
    found = results.get("stricter_groups")
    if not (found and found["in_doubt"]):
        return None
    metric = found["metric"]
    return (
        f"The patients are in doubt. Under a stricter grouping ({found['groups']} groups), a plain "
        f"model's {METRICS[metric].name} is {number(found['stricter'], metric)}, against "
        f"{number(found['usual'], metric)} under this run's. The scores below may be that much too "
        "good. Supply the patients' ids to settle it."
    )


def at_other_sites(results: Results) -> Iterator[str]:
    """The warning of a shift and, where the site predicts the outcome, the score within sites."""
    within, metric = results["test"].get("within_sites"), read_target(results).scorer.curve_metric
    for finding in results["findings"]:
        if finding["kind"] == "site_outcome" and within and within[metric]["value"] is not None:
            yield (
                f"The site alone predicts the outcome. Within sites, {METRICS[metric].name} is "
                f"{interval(within, metric)}."
            )
        elif finding["kind"] in ("site_outcome", "shift"):
            yield finding["message"]


def after_review(results: Results) -> str | None:
    """The changes of a review, and the score on the labels as they were."""
    if not (review := results.get("review")):
        return None
    said = (
        f"A review changed the labels of {counted(review['changed'], 'case')}, "
        f"{review['changed_in_test']} of them in the test, and excluded "
        f"{counted(review['excluded'], 'case')}. Correcting only a model's mistakes flatters it."
    )
    if scores := review["original_labels"]:
        each = (f"{METRICS[m].name} is {interval(scores, m)}" for m in presenter_of(results).brief)
        said += f" On the original labels, {listed(each)}."
    else:
        said += " The original labels cannot be scored, since one of them is no longer a class."
    return said + " No score has the excluded cases." * bool(review["excluded"])


def metrics(results: Results) -> Grid:
    """Every test metric, with its meaning."""
    rows = [
        [METRICS[metric].name, interval(results["test"], metric), meaning]
        for metric, meaning in presenter_of(results).meanings.items()
    ]
    return Grid(_scores_title(results), ["metric", "value", "meaning"], rows, "scores")


def _scores_title(results: Results) -> str:
    test, folds = results["test"], f", in {len(results['folds'])} folds" * bool(results["folds"])
    return f"Test scores on {test['n']} cases in {test['groups']} groups{folds}, with 95% intervals"


def calibration(results: Results) -> Grid | None:
    """The calibration slope and intercept of each thing that is predicted."""
    lines = results["test"]["calibration_lines"]
    rows = [
        [name, interval(line, "slope"), interval(line, "intercept")] for name, line in lines.items()
    ]
    header = [presenter_of(results).noun, "slope", "intercept"]
    return Grid("Slope and intercept", header, rows, "calibration") if rows else None


def subsets(results: Results) -> Grid | None:
    """Scores per patient, without look-alikes, and by the table's columns."""
    test, shown = results["test"], presenter_of(results).of_subgroups
    named = {
        "per patient": test.get("per_patient"),
        "no look-alike in training": test.get("without_look_alikes"),
    }
    named = {name: own for name, own in named.items() if own and own["n"] != test["n"]}
    for column, levels in test["by"].items():
        named |= {f"{column}: {level}": scores for level, scores in levels.items()}
    title, rows = "Test scores, with 95% intervals", [row for row in named.items() if row[1]]
    return score_table(title, ("", "n"), rows, metrics=shown, name="subgroups") if rows else None


def folds(results: Results) -> Grid | None:
    """Each outer fold's own test."""
    shown = presenter_of(results).brief
    rows = [
        [
            fold["site"] or "fold " * (results["split"] == "sites") + str(fold["fold"]),
            str(fold["test"]["n"]),
            *(number(fold["test"][metric]["value"], metric) for metric in shown),
            *([_chosen(fold["search"])] if "search" in fold else []),
        ]
        for fold in results["folds"]
    ]
    trials = ["trials"] if "search" in results else []
    header = ["left out", "n", *(METRICS[m].name for m in shown), *trials]
    return Grid("Each outer fold's own test", header, rows, "folds") if rows else None


def _chosen(found: Mapping[str, Any]) -> str:
    return ", ".join(map(str, found.get("members", [found["best"]])))


def development(results: Results) -> str | None:
    """The scores that were used for choosing."""
    if not (scores := results.get("development")):
        return None
    shown = read_target(results).scorer.headline[:2]
    named = ", ".join(f"{METRICS[m].name} {number(scores[m], m)}" for m in shown)
    return (
        f"The saved model's development scores, used for choosing and so optimistic: {named}, on "
        f"{scores['n']} cases in {scores['folds']} folds."
    )


def search(results: Results) -> str | None:
    """The search's choice."""
    if not (found := results.get("search")):
        return None
    stopped = ", which was stopped early," * found["interrupted"]
    chose = f"chose trial {found['best']} of {found['trials']}: {found['settings']}"
    if len(members := found.get("members", ())) > 1:
        chose = f"averaged trials {listed(map(str, members))} of its {found['trials']}"
    said = f"The search{stopped} {chose}."
    if rate := found.get("images_per_second"):
        said += f" The model predicts about {rate:g} images a second on the machine that made it."
    return said


def findings(results: Results) -> list[str]:
    """A paragraph for each finding, with some of its files."""
    paragraphs = []
    for each in results["findings"]:
        files = each["files"]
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
    return Grid("Telling the label without seeing disease", header, rows, "shortcuts")


def of_audit(results: Results) -> list[Section]:
    """The summary of an audit."""
    parts = ", ".join(f"{count} {part}" for part, count in results["parts"].items())
    patients = f" of {results['patients'] or 'unknown'} patients"
    if results["patients"] and (unknown := results["images_without_patient"]):
        patients = f": {results['images'] - unknown}{patients} and {unknown} of unknown ones"
    counts = [[name, str(count)] for name, count in results["counts"].items()]
    sections: list[Section | None] = [
        SYNTHETIC if results["synthetic"] else None,
        f"{results['images']} images{patients}"
        + (f", in {results['cases']} cases." if results["cases"] != results["images"] else ".")
        + (f" Their own split: {parts}." * bool(parts)),
        *results["notes"],
        Grid("Labels", ["label", "images"], counts) if counts else None,
        shortcuts(results),
        *(findings(results) or ["No findings."]),
    ]
    return [each for each in sections if each]
