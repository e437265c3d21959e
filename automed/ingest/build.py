"""The images that each row of a table lists."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from automed.ingest.dataset import CaseKey, Part, Sample
from automed.ingest.entries import Entry
from automed.ingest.infer.headings import identifies, rank
from automed.ingest.infer.joins import JoinedTable, Key
from automed.ingest.infer.label_columns import labels_of
from automed.ingest.matching import Locator, telling_patterns
from automed.ingest.names import (
    folder_of,
    is_blank,
    part_named,
    part_of_folder,
    quoted,
    some,
    whole,
)
from automed.numerals import is_number, with_unit
from automed.units import split_heading

_MOST_COPIES = 20
_MOST_NUMBERED_CLASSES = 20


def entries_of(table: JoinedTable, locator: Locator) -> list[Entry]:
    """An entry for each image of each row. A file that is named but absent has one too."""
    sheet, taken = table.sheet, table.taken
    others = {
        name: at
        for at, name in enumerate(sheet.header)
        if name and at not in taken and at not in table.variables and not identifies(name)
    } | {name: at for at, name in table.variables.items()}
    splits = [""] * len(sheet.rows) if table.split is None else sheet.column(table.split)
    parts = {cell: part_named(cell) for cell in set(splits)}
    rows = _Rows(table, locator, [parts[cell] for cell in splits])
    # A variable goes on under the recipe's name, so its cells take any other unit in the heading.
    units = {
        name: unit
        for at, name in table.variables.items()
        if (unit := split_heading(sheet.header[at])[1]) != split_heading(name)[1]
    }
    label_unit = split_heading(sheet.header[table.labels[0]])[1] if table.labels else None
    entries = []
    for n, ((number, cells), label) in enumerate(zip(sheet.rows, labels_of(table), strict=True)):
        images, fault = rows.images(n)
        if images == [("", "")] and table.labels and is_blank(label):  # a remark, or a row of units
            continue
        patient = None if table.patient is None else whole(cells[table.patient]) or None
        said = dict(zip(sheet.header, cells, strict=True))
        columns = {name: cells[at] for name, at in others.items()}
        columns |= {name: with_unit(columns[name], unit) for name, unit in units.items()}
        masks = tuple(rows.file(path) for at in table.masks for path in rows.masks(cells[at]))
        case = CaseKey("row", f"{sheet} {number}") if len(images) > 1 else None
        for path, view in images:
            sample = Sample(
                path,
                rows.file(path),
                label=label,
                patient=patient,
                part=parts[splits[n]],
                columns=columns,
                masks=masks,
                masks_listed=bool(masks),
                case=case,
                view=view,
            )
            fault = fault or rows.split_fault(n)
            entries.append(Entry(sample, str(sheet), number, said, fault, label_unit))
    if table.patient is None and len(table.keys) == 1 and _names_classes(entries):
        return [replace(entry, sample=replace(entry.sample, case=None)) for entry in entries]
    return entries


def listed_masks(tables: Sequence[JoinedTable], locator: Locator) -> set[str]:
    """The paths of the masks that some tables name."""
    entries = (entry for table in tables if table.masks for entry in entries_of(table, locator))
    masks = {locator.name(str(mask)) for entry in entries for mask in entry.sample.masks}
    return masks.union(*map(locator.images_in, masks))


def _names_classes(entries: Sequence[Entry]) -> bool:
    """Whether there is a row for each class, which names its folder. Measurements differ too."""
    rows = {(e.table, e.row): (e.sample.label, e.sample.part) for e in entries}
    labels = {label for label, _ in rows.values()}
    measured = all(map(is_number, labels)) and (
        len(labels) > _MOST_NUMBERED_CLASSES or not all(map(str.isdecimal, labels))
    )
    return len(set(rows.values())) == len(rows) > 1 and not measured


def with_rows_as_patients(entries: Sequence[Entry]) -> list[Entry] | None:
    """The images of one row are of one patient. None if no row has several without a patient."""
    rows: dict[tuple[str, int], list[Sample]] = {}
    for entry in entries:
        if entry.table and not entry.sample.patient:
            rows.setdefault((entry.table, entry.row), []).append(entry.sample)
    if not any(len(samples) > 1 and samples[0].case for samples in rows.values()):
        return None
    if _names_classes(entries):  # as a table with no labels of its own shows only now
        return None
    names: dict[str, str] = {}
    for samples in rows.values():
        paths = [sample.path for sample in samples]
        name = next((names[path] for path in paths if path in names), paths[0])
        names.update({path: names.get(path, name) for path in paths})
    return [
        replace(e, sample=replace(e.sample, patient=e.sample.patient or names.get(e.sample.path)))
        for e in entries
    ]


class _Rows:
    """What each row's cells name, with namesakes told apart by the rest of the row."""

    def __init__(self, table: JoinedTable, locator: Locator, parts: list[Part | None]) -> None:
        self._table, self._sheet, self._locator = table, table.sheet, locator
        self._given = parts
        of_sheet = self._sheet.part
        self._parts = [part or of_sheet for part in parts]
        self._found = {
            key: {
                cell: locator.targets(cell, key.way, self._sheet.file)
                for cell in set(self._sheet.column(key.at))
                if not is_blank(cell)
            }
            for key in table.keys
        }
        # Where parts reuse names, the image of another part must not stand in for a missing one.
        self._reused = any(
            len({part_of_folder(folder_of(path)) for path in paths} - {None}) > 1
            for found in self._found.values()
            for paths in found.values()
            if len(paths) > 1
        )

    def file(self, path: str) -> Path:
        """Where a path leads."""
        file = self._locator.root / path
        return Path(os.path.normpath(file)) if path.startswith("..") else file

    def images(self, n: int) -> tuple[list[tuple[str, str]], str]:
        """The path and view of each of the n-th row's images, and what is wrong with the row."""
        number, cells = self._sheet.rows[n]
        keys = [key for key in self._table.keys if not is_blank(cells[key.at])]
        if not keys:
            name = self._sheet.header[self._table.keys[0].at]
            return [("", "")], (
                f'{self._sheet} has a blank path (column "{name}") in row {number}. Fill it in, '
                "or remove the row."
            )
        paths, fault = [], ""
        for key in keys:
            found = self._targets(key, n)
            if len(found) > 1 and key.way not in ("id", "prefix") and not self._by_patient(key):
                found, fault = found[:1], self._ambiguity(cells[key.at], found)
            if key.way == "folder":
                found = [path for folder in found for path in self._locator.images_in(folder)]
            elif key.way == "id" and self._by_patient(key):
                found = [*found, *self._locator.without_ids(cells[key.at], found, self._sheet.file)]
            paths += [(path, key.view) for path in found or self._missing(key, cells[key.at])]
        return paths, fault

    def masks(self, cell: str) -> list[str]:
        """The paths of the masks in a cell, which may be missing."""
        written = [piece.strip() for piece in cell.replace("|", ";").split(";")]
        return [
            next(iter(self._locator.targets(piece, "path", self._sheet.file)), None)
            or self._locator.folder_at(piece, self._sheet.file)
            or self._locator.mask_named(piece)
            for piece in written
            if not is_blank(piece)
        ]

    def split_fault(self, n: int) -> str:
        """What is wrong with the n-th row's part."""
        if (at := self._table.split) is None or self._given[n]:
            return ""
        (number, cells), name = self._sheet.rows[n], self._sheet.header[at]
        if is_blank(cells[at]):
            start = f'{self._sheet} has a blank split (column "{name}") in row {number}'
        else:
            start = f'{self._sheet}, row {number}: the split "{cells[at]}" is no part'
        return (
            f"{start}. Write train, validation or test, keep only such rows with data.where, or "
            f'rename the column "{name}".'
        )

    def _by_patient(self, key: Key) -> bool:
        return key.at == self._table.patient and rank("path", self._sheet.header[key.at]) is None

    def _targets(self, key: Key, n: int) -> list[str]:
        cells, part = self._sheet.rows[n][1], self._parts[n]
        found = self._found[key][cells[key.at]]
        if len(found) > 1 and key.way == "file" and (at := self._table.patient) is not None:
            found = self._locator.within(cells[at], cells[key.at]) or found
        if (
            self._reused
            and part
            and not part_of_folder(folder_of(cells[key.at].replace("\\", "/")))
        ):
            own = (part, None) if part == "test" else ("train", "validation", None)
            found = [path for path in found if part_of_folder(folder_of(path)) in own]
        if len(found) > 1 and key.way not in ("id", "prefix") and not self._by_patient(key):
            return self._locator.likeliest(found, row=cells, part=part, table=self._sheet.file)
        return found

    def _missing(self, key: Key, cell: str) -> list[str]:
        """A path is reported as missing. A sheet of patients may list more than were imaged."""
        if key.way in ("id", "prefix") or (self._by_patient(key) and key.found):
            return []
        path = self._locator.as_written(cell)
        if "/" in path and (inside := self._locator.images_in(path)):
            return inside
        return [path]

    def _ambiguity(self, cell: str, paths: list[str]) -> str:
        advice = f", or keep the first with data.exclude = [{quoted(self._surplus)}]"
        return (
            f'"{cell}" in {self._sheet} could be any of {some(paths)}. Write more of the path'
            f"{advice if 0 < len(self._surplus) <= _MOST_COPIES else ', or set data.images'}."
        )

    @cached_property
    def _surplus(self) -> list[str]:
        """The patterns that would leave each row the first of its namesakes."""
        rows = [
            telling_patterns(found)
            for key in self._table.keys
            for n, (_, cells) in enumerate(self._sheet.rows)
            if not is_blank(cells[key.at]) and len(found := self._targets(key, n)) > 1
        ]
        return sorted({name for names in rows for name in names} - {names[0] for names in rows})
