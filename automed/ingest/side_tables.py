"""What tables without labels add: patients, parts and columns."""

from collections.abc import Sequence
from dataclasses import replace

from automed.errors import AutomedError
from automed.ingest.build import entries_of, with_rows_as_patients
from automed.ingest.entries import Entry, joint_columns
from automed.ingest.infer.headings import asked_for, place_of, place_of_measure, rank
from automed.ingest.infer.joins import JoinedTable
from automed.ingest.infer.tables import Reading, checked_entries, description, in_part
from automed.ingest.matching import Locator
from automed.ingest.names import is_split, some
from automed.ingest.selection import selected
from automed.recipe.data import Data

_FEWEST_PATIENTS = 10  # fewer rows of many images each describe classes or sites


def add_side_tables(
    reading: Reading, tables: Sequence[JoinedTable], *, locator: Locator, data: Data
) -> list[JoinedTable]:
    """Complete the entries from these tables. Returns those that added something."""
    used, lists = [], {}
    labels = {entry.sample.path: entry.sample.label for entry in reading.entries}
    for table in tables:
        rows = _rows(table, labels, locator=locator, data=data)
        if table.sheet.part:
            lists[table] = rows
        has_patients = any(row.sample.patient for row in rows.values())
        asked = any(place_of_measure(name, table.sheet.header) for name in asked_for(data))
        tells = has_patients or asked or table.split is not None
        if not rows or not (tells or len(rows) >= 0.9 * len(labels)):  # as boxes on some images
            continue
        stands_in = table.stands_in or table.patient is None
        unknown = not any(entry.sample.patient for entry in reading.entries)
        better = has_patients and (unknown or (reading.stands_in and not stands_in))
        reading.entries = [
            _completed(entry, row, better, data) if (row := rows.get(entry.sample.path)) else entry
            for entry in reading.entries
        ]
        reading.stands_in = stands_in if better else reading.stands_in
        reading.notes.append(description(table))
        used.append(table)
    parts = {path: table.sheet.part for table, rows in lists.items() for path in rows}
    each_once = len(parts) == len(labels) == sum(map(len, lists.values()))
    if each_once and is_split(parts.values()) and not any(e.sample.part for e in reading.entries):
        reading.entries = [in_part(entry, parts[entry.sample.path]) for entry in reading.entries]
        reading.notes.append(f"The parts come from {some([t.sheet.name for t in lists])}.")
        used += lists
    return used


def _rows(
    table: JoinedTable, labels: dict[str, str], *, locator: Locator, data: Data
) -> dict[str, Entry]:
    """The row for each of the labelled images. Of several, one that data.where keeps."""
    relied_on = table.patient is not None or table.split is not None
    entries = [
        replace(entry, sample=replace(entry.sample, label=labels[entry.sample.path]))
        for entry in (checked_entries if relied_on else entries_of)(table, locator)
        if entry.sample.path in labels
    ]
    if table.patient is None and len(table.sheet.rows) >= _FEWEST_PATIENTS:
        entries = with_rows_as_patients(entries) or entries
    where = {name: each for name, each in data.where.items() if place_of(name, table.sheet.header)}
    kept: dict[str, Entry] = {}
    for entry in selected(entries, data.model_copy(update={"where": where})):
        if relied_on and entry.fault:
            raise AutomedError(entry.fault)
        if kept.setdefault(entry.sample.path, entry).sample.part != entry.sample.part:
            raise AutomedError(
                f"{entry.table}, row {entry.row}: {entry.sample.path} is in two parts. If the "
                "table holds several splits, choose one with data.where."
            )
        if (first := kept[entry.sample.path]) is not entry:
            columns = joint_columns([first.sample, entry.sample], data)
            masks = tuple(dict.fromkeys(first.sample.masks + entry.sample.masks))
            sample = replace(first.sample, columns=columns, masks=masks)
            kept[sample.path] = replace(first, sample=sample)
    return {entry.sample.path: entry for entry in entries} | kept


def _completed(entry: Entry, row: Entry, better_patient: bool, data: Data) -> Entry:
    own, other = entry.sample, row.sample
    columns = {
        name: cell
        for name, cell in other.columns.items()
        if name in data.variables or rank("label", name) is None
    }
    sample = replace(
        own,
        patient=(better_patient and other.patient) or own.patient or other.patient,
        part=own.part or other.part,
        columns={**columns, **own.columns},
        masks=own.masks or other.masks,
        masks_listed=own.masks_listed or other.masks_listed,
        case=own.case or (other.case if other.patient and not entry.table else None),
    )
    return replace(entry, sample=sample, cells={**row.cells, **entry.cells})
