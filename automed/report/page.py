"""report.html: one file that needs no network, and holds no scan, path or id."""

from collections.abc import Sequence
from pathlib import Path

from automed.evaluation.results import Results
from automed.report import (
    adaptation,
    caveats,
    checklists,
    cohort,
    comparisons,
    curves,
    exhibits,
    figures,
    seeds,
    sites,
    summary,
)
from automed.report.content import Content, TrainingRecord
from automed.report.files import Captioned, Files, Heading, Item
from automed.report.methods import methods
from automed.report.scans import SCANS_FILE, write_scans
from automed.report.sections import SYNTHETIC, Grid, templates
from automed.targets import notation
from automed.targets.exhibits import Matrix, Plot
from automed.targets.tasks import read_target

LABELS_FILE = "labels_to_review.csv"
_MOST_ROWS_NAMED = 12


def write_report(folder: Path, content: Content) -> None:
    """Write report.html, and beside it its figures, its tables and any page of scans."""
    results, files = content.results, Files(folder, content.results["synthetic"])
    chapters = {
        ("data", "Data"): _data(results, files),
        ("results", "Results"): _results(content, files),
        ("comparisons", "Comparisons"): _comparisons(results),
        ("making", "How the model was made"): _training(content, files),
    }
    chapters = {title: items for title, items in chapters.items() if items}
    items = [item for each in chapters.values() for item in each]
    places = dict(list(chapters)) | {
        each.anchor: each.heading for each in items if isinstance(each, Heading)
    }
    guidelines = checklists.of_report(places, pictures=content.pictures, results=results)
    files.tables([*items, *(each.grid() for each in guidelines)])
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
        finding_rows=list(map(_rows_in_words, content.finding_rows)),
        chapters=chapters,
        mistakes=content.mistakes,
        scans_file=SCANS_FILE,
        pictures=content.pictures,
        doubted=Grid(
            "The first of them",
            ["row", "label and answer"],
            [[str(case.row), case.verdict] for case in content.doubted],
        ),
        labels_file=LABELS_FILE,
        methods=methods(content),
        guidelines=guidelines,
    )
    (folder / "report.html").write_text(html, "utf-8")
    if content.pictures:
        write_scans(folder, content)


def _data(results: Results, files: Files) -> list[Item]:
    stages = cohort.flow(results)
    files.tables([cohort.flow_table(stages)])
    caption = (
        "From the files found to the cases tested. A group is what a split keeps together: a "
        "patient's images, an image's copies or, where patients are unknown, look-alikes."
    )
    return [
        Heading("Flow of cases", "flow"),
        files.figure("flow", caption, cohort.flow_diagram(stages)),
        Heading("Characteristics", "characteristics"),
        cohort.characteristics(results),
        *_headed(Heading("Scanners", "scanners"), cohort.scanners(results)),
        *_headed(Heading("Shortcuts", "shortcuts"), summary.shortcuts(results)),
    ]


def _results(content: Content, files: Files) -> list[Item]:
    results, presenter = content.results, summary.presenter_of(content.results)
    discrimination, calibration = _curves(content, files)
    items: list[Item] = [
        *adaptation.of_report(results),
        summary.metrics(results),
        presenter.remark(results),
        presenter.afterword(results),
        *presenter.details(results),
        f"Curves are drawn for the {curves.MOST_CURVES} most common."
        * (len(results["test"]["calibration_lines"]) > curves.MOST_CURVES),
        discrimination,
        *_outlines(content, files),
    ]
    if lines := summary.calibration(results):
        about = presenter.about_calibration
        items += [Heading("Calibration", "calibration"), about, lines, calibration]
    return [
        *items,
        *sites.of_report(results, files),
        *_headed(Heading("Subgroups", "subgroups"), summary.subsets(results)),
        *_headed(Heading("Folds", "folds"), summary.folds(results)),
        *([Heading("Seeds", "seeds"), *spread] if (spread := seeds.spread(results)) else ()),
    ]


def _outlines(content: Content, files: Files) -> list[Item]:
    names = ("worst", "median", "best")
    cases = [*content.mistakes[:1], *content.successes]
    drawn: list[Grid | Captioned] = [
        files.figure(
            f"{name} outline", f"The {name}. {c.caption}", figures.outlines(c.outline, c.truth)
        )
        for name, c in zip(names[not content.mistakes :], cases, strict=False)
        if c.outline is not None and c.truth is not None
    ]
    return ["The true outline is blue, and the model's is orange.", drawn] if drawn else []


def _curves(
    content: Content, files: Files
) -> tuple[list[Grid | Captioned], list[Grid | Captioned]]:
    """The figures of discrimination, and those of calibration."""

    def placed(figure: Matrix | Plot) -> Captioned:
        if isinstance(figure, Plot):
            return files.figure(figure.name, figure.caption, figures.plot(figure))
        rows = [[n, *map(str, row)] for n, row in zip(figure.names, figure.counts, strict=True)]
        files.tables([Grid(figure.name, ["true down, predicted across", *figure.names], rows)])
        return files.figure(figure.name, figure.caption, figures.matrix(figure))

    presenter, predictions = summary.presenter_of(content.results), content.predictions
    binaries = curves.most_common(presenter.target.scorer.binary(predictions))
    ranking = curves.discrimination(binaries, predictions, content.results)
    own = presenter.figures(predictions)
    of_calibration = [each for each in own if each.name == "calibration"]
    return (
        [*map(placed, (*ranking, *(each for each in own if each.name != "calibration")))],
        [*map(placed, (*of_calibration, *curves.calibration(binaries, content.results)))],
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


def _training(content: Content, files: Files) -> list[Item]:
    results, training = content.results, content.origin
    if not isinstance(training, TrainingRecord):
        return []
    return [
        summary.development(results),
        summary.search(results),
        *_learning(results, files),
        *(
            exhibits.of_search(training.trials, read_target(results), files)
            if training.trials
            else ()
        ),
        *exhibits.of_components(training, files),
    ]


def _learning(results: Results, files: Files) -> list[Item]:
    if not results["development"]:
        return []
    if not (curve := results.get("learning_curve")):
        return [
            "There is no learning curve: it takes 20 development groups, and a network that was "
            "not trained on their labels."
        ]
    plot = curves.learning(curve)
    return [
        Heading("Would more patients help?", "learning"),
        curves.learning_in_words(curve),
        "The curve is that of a quick stand-in for the model, on the same image features, so read "
        "its slope and not its height.",
        files.figure(plot.name, plot.caption, figures.plot(plot)),
    ]


def _headed(heading: Heading, table: Grid | None) -> list[Item]:
    return [heading, table] if table else []


def _rows_in_words(rows: Sequence[int]) -> str:
    more = f" and {len(rows) - _MOST_ROWS_NAMED} more" * (len(rows) > _MOST_ROWS_NAMED)
    return ", ".join(map(str, sorted(rows)[:_MOST_ROWS_NAMED])) + more
