"""report.html: one file that needs no network, and holds no scan, path or id."""

from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from automed.arrays import Array
from automed.cache.store import Cache
from automed.evaluation.results import Results
from automed.ingest.wording import some
from automed.report import (
    caveats,
    checklists,
    cohort,
    comparisons,
    curves,
    exhibits,
    sites,
    summary,
)
from automed.report.content import Content, Example, TrainingRecord
from automed.report.figures import Drawing
from automed.report.files import Files, Heading, Item, headed
from automed.report.methods import methods
from automed.report.panels import overlaid
from automed.report.scans import SCANS_FILE, write_scans
from automed.report.sections import SYNTHETIC, Grid, templates
from automed.targets import notation
from automed.targets.tasks import read_target

LABELS_FILE = "labels_to_review.csv"
_MOST_ROWS_NAMED = 12


def write_report(folder: Path, content: Content, cache: Cache) -> None:
    """Write report.html, and beside it its figures, its tables and any page of scans."""
    results, files = content.results, Files(folder, content.results["synthetic"], cache)
    chapters = {
        ("data", "Data"): _data(results),
        ("results", "Results"): _results(content),
        ("comparisons", "Comparisons"): _comparisons(results),
        ("making", "How the model was made"): _training(content),
    }
    chapters = {title: list(map(files.save, items)) for title, items in chapters.items() if items}
    items = [item for each in chapters.values() for item in each]
    places = dict(list(chapters)) | {
        each.anchor: each.heading for each in items if isinstance(each, Heading)
    }
    guidelines = checklists.of_report(places, pictures=content.pictures, results=results)
    files.save([cohort.flow_table(results), *(each.grid() for each in guidelines)])
    doubted = [[str(case.row), case.verdict] for case in content.doubted]
    page = templates().get_template("report.html")
    html = page.render(
        title=results["title"],
        results=results,
        synthetic=SYNTHETIC,
        stricter=summary.under_stricter_groups(results),
        beside_the_score=[*summary.at_other_sites(results), summary.after_review(results)],
        notation=notation,
        presenter=summary.presenter_of(results),
        caveats=caveats.of_results(results),
        foremost=caveats.foremost(results),
        finding_rows=[some(sorted(rows), _MOST_ROWS_NAMED) for rows in content.finding_rows],
        chapters=chapters,
        mistakes=content.mistakes,
        scans_file=SCANS_FILE,
        pictures=content.pictures,
        doubted=Grid("The first of them", ["row", "label and answer"], doubted),
        labels_file=LABELS_FILE,
        methods=methods(content),
        guidelines=guidelines,
    )
    (folder / "report.html").write_text(html, "utf-8")
    if content.pictures:
        write_scans(folder, content)


def _data(results: Results) -> list[Item]:
    return [
        *headed("Flow of cases", "flow", cohort.flow_diagram(results)),
        *headed("Characteristics", "characteristics", cohort.characteristics(results)),
        *headed("Scanners", "scanners", cohort.scanners(results)),
        *headed("Shortcuts", "shortcuts", summary.shortcuts(results)),
    ]


def _results(content: Content) -> list[Item]:
    results, presenter = content.results, summary.presenter_of(content.results)
    discrimination, calibration = _curves(content)
    items: list[Item] = [
        *comparisons.adaptation(results),
        summary.metrics(results),
        presenter.remark(results),
        presenter.afterword(results),
        *presenter.details(results),
        f"Curves are drawn for the {curves.MOST_CURVES} most common."
        * (len(results["test"]["calibration_lines"]) > curves.MOST_CURVES),
        discrimination,
        *_outlines(content),
    ]
    if lines := summary.calibration(results):
        about = presenter.about_calibration
        items += [Heading("Calibration", "calibration"), about, lines, calibration]
    return [
        *items,
        *sites.of_report(results),
        *headed("Subgroups", "subgroups", summary.subsets(results)),
        *headed("Folds", "folds", summary.folds(results)),
        *headed("Seeds", "seeds", *comparisons.seeds(results)),
    ]


def _outlines(content: Content) -> list[Item]:
    names = ("worst", "median", "best")[not content.mistakes :]
    cases = zip(names, [*content.mistakes[:1], *content.successes], strict=False)
    drawn: list[Item] = [_outline(name, case) for name, case in cases if case.truth is not None]
    return ["The true outline is blue, and the model's is orange.", drawn] if drawn else []


def _outline(name: str, case: Example) -> Drawing:
    """A drawn outline on the true one, with no pixel of the scan."""
    assert case.truth is not None
    draw = partial(_draw_outline, outline=case.outline, truth=case.truth)
    return Drawing(f"{name} outline", f"The {name}. {case.caption}", draw, (2.6, 2.6))


def _draw_outline(axes: Axes, outline: Array | None, truth: Array) -> None:
    axes.imshow(overlaid(np.ones((*truth.shape, 3)), outline=outline, truth=truth))
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set(visible=True, color="#cccccc")


def _curves(content: Content) -> tuple[list[Item], list[Item]]:
    """The figures of discrimination, and those of calibration."""
    results, predictions = content.results, content.predictions
    target = read_target(results)
    binaries = curves.most_common(target.scorer.binary(predictions))
    ranking = curves.discrimination(binaries, predictions, results)
    own = target.presenter.figures(predictions)
    return (
        [*ranking, *(each for each in own if each.name != "calibration")],
        [*(f for f in own if f.name == "calibration"), *curves.calibration(binaries, results)],
    )


def _comparisons(results: Results) -> list[Item]:
    readers, variants = comparisons.readers(results), comparisons.variants(results)
    if not (readers or variants):
        return []
    matched = any("matched_sensitivity" in each["model"] for each in results["readers"].values())
    return [
        "Each difference is paired, on the same cases, and its 95% interval stands by itself. The "
        "p-values are corrected for all comparisons here, and a difference is called better or "
        "worse only where that leaves p under 0.05.",
        *readers,
        "To see who is the more skilled, read the sensitivity with as many calls, for which the "
        "model calls as many cases positive as the reader did. AUC is not compared, since a scale "
        "of few steps lowers a reader's." * matched,
        *variants,
    ]


def _training(content: Content) -> list[Item]:
    results, training = content.results, content.origin
    if not isinstance(training, TrainingRecord):
        return []
    return [
        summary.development(results),
        summary.search(results),
        *_learning(results),
        *(exhibits.of_search(training.trials, read_target(results)) if training.trials else ()),
        *exhibits.of_components(training),
    ]


def _learning(results: Results) -> list[Item]:
    if not results["development"]:
        return []
    if not (curve := results.get("learning_curve")):
        return [
            "There is no learning curve: it takes 20 development groups, and a network that was "
            "not trained on their labels."
        ]
    return [
        Heading("Would more patients help?", "learning"),
        curves.learning_in_words(curve),
        "The curve is that of a quick stand-in for the model, on the same image features, so read "
        "its slope and not its height.",
        curves.learning(curve),
    ]
