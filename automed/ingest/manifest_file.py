"""A manifest as a table that people correct in a spreadsheet, and read back with no guess."""

import json
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from automed.errors import AutomedError
from automed.files.drafts import replacing
from automed.ingest.label_lists import NO_LABELS, names_in
from automed.ingest.manifest import (
    ISSUER,
    SITE,
    CaseKey,
    EstimatedPatient,
    Manifest,
    Reason,
    Row,
    Sample,
)
from automed.ingest.part_names import part_named
from automed.ingest.rows import no_part
from automed.ingest.scan import is_excluded
from automed.ingest.spelling import cell_key, folded, is_blank, place_of_measure, whole
from automed.ingest.tables.sheets import UNNAMED, Sheet
from automed.ingest.wording import as_setting, counted, quoted
from automed.recipe.data import Data
from automed.text.spreadsheets import as_csv, as_typed, kept_as_typed

MANIFEST_FILE = "manifest.csv"
COLUMNS = ("path", "case", "label", "patient", SITE, "split", "view", "mask", "excluded")
_NOTES = ("original_label", "root", "estimated_patient", "settings_applied")
ORIGINAL, ROOT, _ESTIMATE, _APPLIED = _NOTES
_RESERVED = (*COLUMNS, *_NOTES)
_IDS = ("path", "case", "patient", SITE, "view", "mask", _ESTIMATE)
_OWN = " (own)"
"""Follows the heading of a user's column that is called as one of the manifest's."""


def is_manifest(sheet: Sheet) -> bool:
    """Whether a table has a manifest's columns, or all but two that may well be blank."""
    lacking = set(COLUMNS) - {name.casefold() for name in sheet.header}
    return len(lacking) <= 2 and lacking.isdisjoint(("path", "case", "excluded"))


def write_manifest(
    file: Path, manifest: Manifest, cases: Sequence[str], *, is_draft: bool = False
) -> None:
    """A row for each file of each sample, whose case is named in `cases`, then those left out."""
    root = manifest.root
    own = dict.fromkeys(n for s in (*manifest.samples, *manifest.left_out) for n in s.columns)
    if manifest.site_column == SITE:
        own.pop(SITE, None)
    start = "." if file.resolve().parent == root.resolve() else str(root)
    columns = manifest.data.label_column
    listed = [as_setting("label_column", columns)] * isinstance(columns, tuple)
    applied = "; ".join([*_applied(manifest.data).values(), *listed])

    def written(masks: Sequence[Path]) -> str:
        paths = (m.relative_to(root) if m.is_relative_to(root) else m for m in masks)
        return ";".join(path.as_posix() for path in paths)

    def rows(sample: Sample, case: str) -> Iterator[dict[str, str]]:
        site = sample.columns.get(manifest.site_column or "", "")
        patient = (sample.patient or "").removesuffix(f"{ISSUER}{site}")
        blank = NO_LABELS * (not (is_draft or sample.excluded))
        cells = {
            "case": case,
            "label": "" if manifest.data.segments else sample.label or blank,
            "patient": patient,
            SITE: site,
            "split": sample.part or "",
            "view": sample.view,
            "excluded": sample.excluded,
            ORIGINAL: sample.original_label,
            ROOT: start,
            _ESTIMATE: patient * isinstance(sample.patient, EstimatedPatient),
            _APPLIED: applied,
        } | {_heading(name): sample.columns.get(name, "") for name in own}
        by_file = sample.masks_by_file or [sample.masks] * len(sample.listed)
        texts = {masks: written(masks) for masks in set(by_file)}
        for path, masks in zip(sample.listed, by_file, strict=True):
            yield {"path": path, "mask": texts[masks]} | cells

    every = [*zip(manifest.samples, cases, strict=True), *((s, "") for s in manifest.unused)]
    table = [row for sample, case in every for row in rows(sample, case)]
    header = [*COLUMNS, *(n for n in _NOTES if any(row[n] for row in table)), *map(_heading, own)]
    body = [
        {name: kept_as_typed(row[name], is_id=name in _IDS) for name in header} for row in table
    ]
    unpadded = _without_zeros(row["patient"] for row in table)
    for row in body:  # so that 7 beside 007 reads as meant
        row["patient"] = "'" * (row["patient"] in unpadded) + row["patient"]
    text = as_csv([[kept_as_typed(n, is_id=True) for n in header], *map(dict.values, body)])
    # Excel takes UTF-8 for UTF-8 only after a byte-order mark.
    with replacing(file) as draft:
        draft.write_bytes(text.encode("ascii" if text.isascii() else "utf-8-sig", errors="replace"))


def read_manifest(sheet: Sheet, data: Data, remembered: Collection[str]) -> Manifest:
    """The study that a manifest's file lists. Its cells replace the settings that name columns."""
    if sheet.fault:
        raise AutomedError(sheet.fault)
    header = [n.casefold() if n.casefold() in _RESERVED else as_typed(n) for n in sheet.header]
    rows = [(n, dict(zip(header, map(as_typed, cells), strict=True))) for n, cells in sheet.rows]
    if "patient" in header:
        _check_zeros_kept(sheet, sheet.values(header.index("patient")))
    others = (name for name in header if name not in _RESERVED and not name.startswith(UNNAMED))
    own = {name.removesuffix(_OWN): name for name in others}
    own |= {
        v: own.pop(list(own)[at])
        for v in data.variables
        for at in place_of_measure(v, list(own))[:1]
    }
    root = data.images or _root(sheet, {cells.get(ROOT, "") for _, cells in rows} - {""})
    site_column = _site_column([cells for _, cells in rows], own)
    own |= {site_column: SITE} if site_column else {}
    asked = None if "label_column" in remembered else data.label_column
    label = own.get(asked, "label") if isinstance(asked, str) and asked != "label" else "label"
    used = [cells for _, cells in rows if not _exclusion(cells)]
    views = tuple(dict.fromkeys(filter(None, (cells.get("view") for cells in used))))
    if data.views and not set(views) <= set(data.views):
        raise AutomedError(
            f"{sheet} has the views {quoted(views)}, where {quoted(data.views)} are needed. Give "
            'them those names in its column "view".'
        )
    has_case_column = not data.case_column or place_of_measure(data.case, list(own))
    notes = {cells.get(_APPLIED, "") for cells in used}
    applied = [key for key, said in _applied(data).items() if any(said in n for n in notes)]
    settled = {
        "path_column": data.views or views or None,
        "label_column": _label_order(notes, {cells.get(label, "") for cells in used}),
        "case": data.case if has_case_column else "auto",
    }
    title, samples = str(sheet), []
    for number, cells in rows:
        columns = {name: cells[heading] for name, heading in own.items()}
        row = Row(title, number, cells | columns, _fault(title, number, cells))
        heading = "label" if cells.get(ORIGINAL) else label  # a review has the last word
        sample = _sample(cells, root, label=cells.get(heading, ""), columns=columns, row=row)
        if not sample.excluded and is_excluded(sample.path, data.exclude):
            sample = replace(sample, excluded=Reason.BY_NAME)
        samples.append(sample)
    excluded = f" It excludes {counted(len(rows) - len(used), 'row')}." * (len(used) < len(rows))
    return Manifest(
        [sample for sample in samples if not sample.excluded],
        notes=[f"Read {sheet.name} as a manifest, so nothing is guessed.{excluded}"],
        left_out=[sample for sample in samples if sample.excluded],
        root=root,
        data=data.model_copy(update=settled),
        site_column=site_column,
        is_final=True,
        applied=[*applied, "label_column"],
    )


def _without_zeros(ids: Iterable[str]) -> dict[str, str]:
    """The ids with leading zeros, by what a spreadsheet makes of them."""
    return {str(int(each)): each for each in ids if re.fullmatch(r"0\d{1,30}", each, re.ASCII)}


def _check_zeros_kept(sheet: Sheet, cells: Sequence[str]) -> None:
    """A patient who lost their zeros in one row would be two, perhaps on both sides of a split."""
    padded = _without_zeros(map(as_typed, cells))
    if bare := next((cell for cell in map(whole, cells) if cell in padded), None):
        raise AutomedError(
            f"{sheet} has the patients {padded[bare]} and {bare}, and a spreadsheet may have taken "
            f"the zeros off. In place of {bare}, type '{padded[bare]} for the same patient, or "
            f"'{bare} for another."
        )


def _fault(table: str, number: int, cells: Mapping[str, str]) -> str:
    if cells.get("split") and not part_named(cells["split"]):
        return no_part(table, number, column="split", cell=cells["split"])
    return "" if cells["path"] else f"{table} has a blank path in row {number}. Fill it in."


def _exclusion(cells: Mapping[str, str]) -> str:
    return "" if cell_key(cells["excluded"]) in ("", "0", "no", "false") else cells["excluded"]


def _heading(name: str) -> str:
    return name + _OWN * (name.casefold() in _RESERVED)


def _applied(data: Data) -> dict[str, str]:
    """The settings that would change the rows again if they were applied twice."""
    given = {key: dict(sorted(getattr(data, key).items())) for key in ("labels", "where")}
    return {key: as_setting(key, value) for key, value in given.items() if value}


def _label_order(notes: set[str], labels: set[str]) -> tuple[str, ...] | None:
    """The yes-or-no columns that the labels came from, while the rows have no other label."""
    listed = re.search(r"data\.label_column = (\[.*\])$", max(notes, default=""))
    with suppress(ValueError):
        columns = tuple(map(str, json.loads(listed[1] if listed else "")))
        named = {folded(name).removesuffix("?") for label in labels for name in names_in(label)}
        return columns if named <= {folded(name).removesuffix("?") for name in columns} else None
    return None


def _root(sheet: Sheet, given: set[str]) -> Path:
    if len(given) > 1:
        raise AutomedError(
            f'{sheet} has several folders in its column "{ROOT}". Keep one, and give the other '
            "images their whole paths."
        )
    root = Path(os.path.normpath(sheet.file.parent / min(given, default="")))
    if not root.exists():
        raise AutomedError(
            f"The paths in {sheet} start from {root}, which is not there. Set data.images to the "
            "folder that they now start from."
        )
    return root


def _site_column(rows: Sequence[Mapping[str, str]], own: Mapping[str, str]) -> str | None:
    """The sites keep the heading of the user's column, for as long as the two agree."""
    if not any(cells.get(SITE) for cells in rows):
        return None
    return next((n for n, h in own.items() if all(c[h] == c[SITE] for c in rows)), SITE)


def _sample(
    cells: Mapping[str, str], root: Path, *, label: str, columns: Mapping[str, str], row: Row
) -> Sample:
    path, patient = cells["path"].replace("\\", "/"), cells.get("patient", "")
    array, _, place = path.rpartition("/")
    item = (array, int(place)) if root.suffix.lower() == ".npz" and place.isdecimal() else None
    written = cells.get("mask", "").replace("\\", "/")
    masks = [written] if ";" in written and os.path.exists(root / written) else written.split(";")  # noqa: PTH110
    kind = EstimatedPatient if folded(patient) == folded(cells.get(_ESTIMATE, "")) else str
    return Sample(
        path,
        root if item else Path(os.path.normpath(root / path)),
        item=item,
        label=whole(label),
        patient=None if is_blank(patient) else kind(patient),
        part=part_named(cells.get("split", "")),
        columns=columns,
        masks=tuple(Path(os.path.normpath(root / m.strip())) for m in masks if m.strip()),
        masks_listed=True,
        case=CaseKey("manifest", cells["case"]) if cells["case"] else None,
        view=cells.get("view", ""),
        excluded=_exclusion(cells),
        original_label=whole(cells.get(ORIGINAL, "")),
        row=row,
    )
