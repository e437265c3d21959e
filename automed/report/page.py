"""report.html: one file that needs no network."""

import base64
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from automed.evaluation.results import Results
from automed.plugin.exhibits import Curve, Exhibit, Pictures, Table, pack
from automed.report import comparisons, figures, summary
from automed.report.content import Content, Example, Making
from automed.report.methods import methods
from automed.report.sections import Grid, templates
from automed.targets import notation
from automed.targets.base import Target
from automed.targets.presentation import Matrix, Presenter
from automed.targets.tasks import read_target

_MOST_ROWS_NAMED = 12
_LEADERS = 20
_HEADINGS = {
    "duplicates": "Some images are copies",
    "image_split": "Patients lie on both sides of the split",
    "imbalance": "The classes are uneven",
    "label_conflict": "Copies have different labels",
    "look_alikes": "Some images look alike",
    "shortcut": "There is a shortcut to the label",
    "split_overlap": "Training and test data overlap",
    "task": "The labels may have an order",
    "unknown_patients": "Patients are unknown",
    "unlike_training": "Some images are unlike the training data",
}


@dataclass(frozen=True)
class _Plate:
    """A figure or a picture, with the address that holds it."""

    caption: str
    source: str


def write_report(folder: Path, content: Content) -> None:
    """Write report.html, and each figure as SVG under figures/."""
    results, target = content.results, read_target(content.results)
    making = content.origin if isinstance(content.origin, Making) else None
    plates = _Plates(folder / "figures", results["synthetic"])
    findings = [
        {
            "heading": _HEADINGS.get(each["kind"], each["kind"].replace("_", " ").capitalize()),
            "message": each["message"],
            "rows": _rows_in_words(rows),
        }
        for each, rows in zip(results["findings"], content.finding_rows, strict=True)
        if each["kind"] != "synthetic"
    ]
    page = templates().get_template("report.html")
    html = page.render(
        results=results,
        summary=summary,
        findings=findings,
        notation=notation,
        target=target,
        presenter=target.presenter,
        variants=comparisons.variants(results),
        parts=_parts(results, target.presenter),
        curves=_curves(content, plates),
        exhibits=_exhibits(making, content.pictures, plates) if making else {},
        search=_search(making.trials, target, plates) if making and making.trials else None,
        mistakes=[(case, _case_plates(case)) for case in content.mistakes],
        successes=[(case, _case_plates(case)) for case in content.successes],
        pictures=content.pictures,
        methods=methods(content),
    )
    (folder / "report.html").write_text(html, "utf-8")


class _Plates:
    """Saves figures as it places them."""

    def __init__(self, folder: Path, synthetic: bool) -> None:
        self.folder, self.synthetic = folder, synthetic
        folder.mkdir()

    def add(self, name: str, caption: str, svg: bytes) -> _Plate:
        svg = figures.stamped(svg) if self.synthetic else svg
        stem = re.sub("[^a-z0-9]+", "_", name.lower()).strip("_")[:80] or "figure"
        taken = len(list(self.folder.glob(f"{stem}*.svg")))
        (self.folder / (f"{stem}-{taken + 1}.svg" if taken else f"{stem}.svg")).write_bytes(svg)
        return _Plate(caption, _address("svg+xml", svg))


def _address(kind: str, image: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(image).decode()}"


def _rows_in_words(rows: Sequence[int]) -> str:
    more = f" and {len(rows) - _MOST_ROWS_NAMED} more" * (len(rows) > _MOST_ROWS_NAMED)
    return ", ".join(map(str, sorted(rows)[:_MOST_ROWS_NAMED])) + more


def _parts(results: Results, presenter: Presenter) -> Grid:
    parts = results["data"]["parts"]
    rows = [[name, *(str(part[name]) for part in parts.values())] for name in results["classes"]]
    rows.append(["all", *map(str, results["data"]["sizes"].values())])
    return Grid("Cases in each part", [presenter.noun, *parts], rows)


def _curves(content: Content, plates: _Plates) -> list[_Plate]:
    return [
        plates.add(
            each.name,
            each.caption,
            figures.matrix(each) if isinstance(each, Matrix) else figures.plot(each),
        )
        for each in summary.presenter_of(content.results).figures(content.predictions)
    ]


def _exhibits(making: Making, pictures: bool, plates: _Plates) -> dict[str, list[Grid | _Plate]]:
    """By variant. What a variant shares with the recipe is shown once."""
    placed: dict[str, list[Grid | _Plate]] = {}
    seen = set()
    for variant, exhibits in making.exhibits.items():
        for exhibit in exhibits:
            withheld = isinstance(exhibit, Pictures) and not pictures
            if not withheld and (identity := str(pack([exhibit]))) not in seen:
                seen.add(identity)
                placed.setdefault(variant, []).append(_placed(exhibit, variant, plates))
    return placed


def _placed(exhibit: Exhibit, variant: str, plates: _Plates) -> Grid | _Plate:
    if isinstance(exhibit, Table):
        header = list(dict.fromkeys(name for row in exhibit.rows for name in row))
        return Grid(
            exhibit.title, header, [[_cell(r.get(n)) for n in header] for r in exhibit.rows]
        )
    if isinstance(exhibit, Curve):
        return plates.add(f"{variant} {exhibit.title}", exhibit.title, figures.curve(exhibit))
    sheet = np.vstack([np.hstack(list(strip)) for strip in exhibit.strips.values()])
    caption = f"{exhibit.title}. From the top: {', '.join(exhibit.strips)}."
    return _Plate(caption, _address("jpeg", figures.jpeg(sheet)))


def _cell(value: object) -> str:
    if value is None or isinstance(value, bool | np.bool_):
        return "yes" if value else ""
    return (
        f"{value:.4g}"
        if isinstance(value, Real) and not isinstance(value, Integral)
        else str(value)
    )


def _search(trials: pa.Table, target: Target, plates: _Plates) -> dict[str, Any]:
    rows = trials.to_pylist()
    metric = notation.METRICS[rows[0]["metric"]]
    label = metric.name if metric.lower_is_better else f"1 − {metric.name}"
    as_loss = partial(target.as_loss, rows[0]["metric"])
    done = sorted(
        (row for row in rows if row["status"] == "done"),
        key=lambda row: (not row["best"], -row["rows"], as_loss(row["score"])),
    )
    leaders = [
        [
            f"{row['trial']}{' (chosen)' * row['best']}",
            *(_cell(row[name]) for name in ("score", "rows")),
            f"{row['seconds']:.0f}",
            row["summary"],
        ]
        for row in done[:_LEADERS]
    ]
    most = max(row["rows"] for row in rows)
    caption = f"The search's progress, in the trials that scored {most} development cases."
    losses = [as_loss(row["score"]) if row["rows"] == most else None for row in rows]
    header = ["trial", metric.name, "rows", "seconds", "settings"]
    return {
        "plate": plates.add("search", caption, figures.search_progress(losses, label)),
        "leaders": Grid("Leaderboard, on development cases", header, leaders),
        "failed": len(rows) - len(done),
    }


def _case_plates(case: Example) -> list[_Plate]:
    if (picture := case.picture) is None:
        return []
    versions = {"the image": None, "where the model looked": case.heat}
    return [
        _Plate(c, _address("jpeg", figures.jpeg(picture / 255, h))) for c, h in versions.items()
    ]
