"""Who was studied: the flow from files to test cases, and the table of characteristics."""

import textwrap
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.patches import FancyBboxPatch

from automed.evaluation.characteristics import Characteristic
from automed.ingest.wording import counted
from automed.report.figures import Drawing
from automed.report.sections import Grid
from automed.targets.notation import amount
from automed.targets.presenter import Results

_LINE, _GAP = 0.17, 0.3
"""The heights in inches of a line of text, and of the space between two boxes."""
_WIDTH, _STEM = 4.2, 0.6
_LETTERS = {False: 56, True: 42}
"""How many fit in a box, and in one of exclusions."""
_INDENT = 3 * "\N{NO-BREAK SPACE}"
_PARTS = {"train": "for training", "validation": "for validation", "test": "for testing"}


class Stage(NamedTuple):
    """A box of the flow diagram."""

    lines: list[str]
    is_exclusion: bool = False


def of_patients(results: Results) -> str:
    """The words after a count of images or cases that say how many patients they are from."""
    data = results["data"]
    patients, unknown = counted(data["patients"], "patient"), data.get("cases_without_patient")
    if data["patients"] and unknown:
        return f" ({patients}, and {counted(unknown, 'case')} with no patient id)"
    return f" of {patients}" * bool(data["patients"])


def _flow(results: Results) -> list[Stage]:
    """The flow from the files that were found to the cases that were tested."""
    data, stages = results["data"], []
    if excluded := data["excluded"]:
        found = data["images"] + sum(excluded.values())
        reasons = [f"{count:,} {reason}" for reason, count in excluded.items()]
        stages += [Stage([f"{found:,} files or rows found"]), Stage(["Left out:", *reasons], True)]
    read = "read" if excluded else "found and read"
    stages.append(Stage([f"{counted(data['images'], 'image')} {read}"]))
    cases = counted(data["cases"], "case") + of_patients(results)
    stages.append(Stage([f"{cases}, in {counted(data['groups'], 'group')}"]))
    if dropped := data["sizes"].get("dropped"):
        side = "the model's training data" if results["split"] == "external" else "a test case"
        why = f"{counted(dropped, 'case')} sharing a patient or an image with {side}"
        stages.append(Stage(["Left out:", why], True))
    if folds := results["folds"]:
        sizes = ", ".join(f"{fold['test']['n']:,}" for fold in folds[:8]) + ", …" * (len(folds) > 8)
        how = f"{len(folds)} folds, each tested by a model of the rest"
        stages.append(Stage([how, f"({sizes} cases)"]))
    elif results["split"] != "external":
        sizes = data["sizes"]
        stages.append(Stage([f"{sizes[p]:,} {use}" for p, use in _PARTS.items() if p in sizes]))
    cases, groups = counted(results["test"]["n"], "case"), results["test"]["groups"]
    return [*stages, Stage([f"{cases} tested, in {counted(groups, 'group')}"])]


def flow_table(results: Results) -> Grid:
    """The flow diagram as text, for a diagram of one's own."""
    rows = [[str(at), line] for at, stage in enumerate(_flow(results), 1) for line in stage.lines]
    return Grid("Flow", ["box", "text"], rows)


def flow_diagram(results: Results) -> Drawing:
    """Boxes down a stem, with the exclusions to its side."""
    stages = [
        Stage([part for line in lines for part in textwrap.wrap(line, _LETTERS[aside])], aside)
        for lines, aside in _flow(results)
    ]
    height = sum(_LINE * len(stage.lines) + _GAP for stage in stages)
    caption = (
        "From the files found to the cases tested. A group is what a split keeps together: a "
        "patient's images, an image's copies or, where patients are unknown, look-alikes."
    )
    return Drawing("flow", caption, partial(_draw, stages=stages, height=height), (_WIDTH, height))


def _draw(axes: Axes, stages: Sequence[Stage], height: float) -> None:
    axes.set(xlim=(0, _WIDTH), ylim=(height, 0))
    axes.set_axis_off()
    arrow = {"arrowstyle": "-|>", "color": "#566270", "shrinkA": 0, "shrinkB": 0, "linewidth": 0.9}
    top, above = _GAP / 2, None
    for lines, is_exclusion in stages:
        tall, left = _LINE * len(lines), _STEM + 0.45 if is_exclusion else 0.1
        wide, middle = _WIDTH - 0.1 - left, top + tall / 2
        colour = "#fdf3e7" if is_exclusion else "#eef4f8"
        style = "round,pad=0.06,rounding_size=0.05"
        box = FancyBboxPatch((left, top), wide, tall, style, fc=colour, ec="#8a96a3", lw=0.7)
        axes.add_patch(box)
        axes.text(left + 0.04, middle, "\n".join(lines), va="center", linespacing=1.3)
        if is_exclusion:
            axes.annotate("", (left - 0.06, middle), (_STEM, middle), arrowprops=arrow)
        else:
            if above is not None:
                axes.annotate("", (_STEM, top - 0.06), (_STEM, above + 0.06), arrowprops=arrow)
            above = top + tall
        top += tall + _GAP


def characteristics(results: Results) -> Grid:
    """The labels, and the columns that may be shown, by part."""
    found = results["data"]["characteristics"]
    sizes = found[0]["n"]
    rows = [["cases", *(f"{n:,}" for n in sizes.values())]]
    if patients := results["data"]["patients_by_part"]:
        rows.append(["patients", *(f"{n:,}" for n in patients.values())])
    rows += [row for each in found for row in _rows(each, with_unit=patients not in ({}, sizes))]
    return Grid("Count (%), or median (quartiles)", ["", *sizes], rows, "characteristics")


def by_site(results: Results) -> Grid:
    """The table of characteristics, by site."""
    found = results["data"]["characteristics_by_site"]
    sizes = found[0]["n"]
    others = [each for each in found if each["counts"].keys() != each["n"].keys()]
    rows = [row for each in others for row in _rows(each, with_unit=each["n"] != sizes)]
    rows.insert(0, ["cases", *(f"{n:,}" for n in sizes.values())])
    return Grid("Count (%), or median (quartiles)", ["", *sizes], rows, "characteristics_by_site")


def scanners(results: Results) -> Grid | None:
    """The table of the scanners that the DICOM headers name, by part."""
    if not (found := results["data"]["scanners"]):
        return None
    rows = [[name, *_shares(found, name)] for name in found["counts"]]
    return Grid("Cases (%), by their DICOM headers", ["", *found["n"]], rows, "scanners")


def _rows(found: Characteristic, with_unit: bool) -> Iterator[list[str]]:
    name = found["name"] + f", of {found['unit']}" * with_unit
    quartiles = found.get("quartiles", {})
    yield [name, *(_median(quartiles[part]) if part in quartiles else "" for part in found["n"])]
    for level in found["counts"]:
        yield [_INDENT + level, *_shares(found, level)]


def _median(quartiles: Sequence[float]) -> str:
    low, median, high = (amount(each, max(map(abs, quartiles))) for each in quartiles)
    return f"{median} ({low} to {high})"


def _shares(found: Characteristic, level: str) -> list[str]:
    counts = found["counts"][level]
    return [f"{counts[part]:,} ({counts[part] / max(n, 1):.0%})" for part, n in found["n"].items()]
