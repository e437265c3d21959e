"""report.html: one file that needs no network."""

import base64
import re
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from automed.evaluation.results import Results
from automed.plugin.exhibits import Curve, Exhibit, Pictures, Table, pack
from automed.report import figures, summary
from automed.report.content import Content, Making
from automed.report.methods import methods
from automed.report.sections import Grid, templates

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
    results = content.results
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
        parts=_parts(results),
        curves=_curves(content, plates),
        exhibits=_exhibits(making, content.pictures, plates) if making else {},
        search=_search(making.trials, plates) if making and making.trials else None,
        cases=[(case, _case_plates(case.picture, case.heat)) for case in content.examples],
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


def _parts(results: Results) -> Grid:
    parts = results["data"]["parts"]
    rows = [[name, *(str(part[name]) for part in parts.values())] for name in results["classes"]]
    rows.append(["all", *(str(sum(part.values())) for part in parts.values())])
    return Grid("Cases in each part", ["class", *parts], rows)


def _curves(content: Content, plates: _Plates) -> list[_Plate]:
    results, predictions = content.results, content.predictions
    classes, positive = results["classes"], results["calibration"]["positive"]
    shown = range(len(classes)) if positive is None else [positive]
    named = {
        k: classes[k]
        for k in shown
        if 0 < np.sum(predictions.labels == k) < len(predictions.labels)
    }
    return [
        plates.add(name, caption, svg)
        for name, caption, svg in (
            (
                "confusion",
                "Confusion matrix. Right answers lie on the diagonal.",
                figures.confusion(results["test"]["confusion"], classes),
            ),
            (
                "roc",
                "ROC curve. The nearer the top left, the better; the dotted line is chance.",
                figures.roc(predictions, named),
            ),
            (
                "precision_recall",
                "Precision against sensitivity, at this test set's mix of classes.",
                figures.precision_recall(predictions, named),
            ),
            (
                "calibration",
                "Calibration. On the dotted line, a stated 80% comes true 80% of the time.",
                figures.calibration(predictions, positive),
            ),
        )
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


def _search(trials: pa.Table, plates: _Plates) -> dict[str, Any]:
    rows = trials.to_pylist()
    metric = rows[0]["metric"].replace("_", " ")
    label = metric if metric == "log loss" else f"1 − {metric}"
    sign = 1 if metric == "log loss" else -1
    done = sorted(
        (row for row in rows if row["status"] == "done"),
        key=lambda row: (not row["best"], -row["rows"], sign * row["score"]),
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
    losses = [(sign < 0) + sign * row["score"] if row["rows"] == most else None for row in rows]
    header = ["trial", metric, "rows", "seconds", "settings"]
    return {
        "plate": plates.add("search", caption, figures.search_progress(losses, label)),
        "leaders": Grid("Leaderboard, on development cases", header, leaders),
        "failed": len(rows) - len(done),
    }


def _case_plates(picture: Any, heat: Any) -> list[_Plate]:
    if picture is None:
        return []
    versions = {"the image": None, "where the model looked": heat}
    return [
        _Plate(c, _address("jpeg", figures.jpeg(picture / 255, h))) for c, h in versions.items()
    ]
