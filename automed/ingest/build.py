"""Applying a plan: an entry for each image that a row or a folder lists. Nothing is guessed."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from automed.errors import AutomedError
from automed.ingest.entries import Entry, Reading, joint_columns, no_part
from automed.ingest.infer.headings import identifies, rank
from automed.ingest.infer.part_names import part_named
from automed.ingest.manifest import (
    SITE,
    CaseKey,
    EstimatedPatient,
    Finding,
    Reason,
    Sample,
    is_known,
)
from automed.ingest.plan import Plan, Purpose, Table
from automed.ingest.scan import excluded_findings, is_excluded
from automed.ingest.selection import selected
from automed.ingest.spelling import is_blank, place_of, whole
from automed.ingest.wording import counted
from automed.numerals import with_unit
from automed.recipe.data import Data
from automed.units import split_heading


def build(plan: Plan, purpose: Purpose) -> Reading:
    """What the plan's tables and folders list, and every other file with why it is left out."""
    root, data, tables = plan.index.root, plan.data, (*plan.tables, *plan.side_tables)
    reading = Reading(root, data, findings=[*plan.findings], guessed=plan.guessed)
    reading.notes = [*(table.in_words() for table in tables), *plan.notes]
    sites = [table.sheet.header[table.site] for table in tables if table.site is not None]
    reading.site_column = next(iter(sites), SITE if plan.sites else None)
    for table in plan.tables:
        if table.sheet.fault:
            raise AutomedError(table.sheet.fault)
        own = list(_entries(table, reading.site_column))
        reading.entries += [entry for entry in own if entry.sample.path or entry.fault]
        if idle := [entry.sample for entry in own if not (entry.sample.path or entry.fault)]:
            message = (
                f"Skipped {counted(len(idle), 'row')} of the table, for which there is no image."
            )
            reading.findings.append(Finding("skipped", message))
            reading.leave_out(idle, Reason.NO_IMAGE)
    reading.entries += [Entry(Sample(p, root / p, label)) for p, label in plan.unlisted.items()]
    for table in plan.side_tables:
        rows = _rows_by_image(table, reading, data)
        reading.entries = [_completed(e, rows.get(e.sample.path), data) for e in reading.entries]
    _leave_out_the_rest(reading, plan)
    masks: dict[str, list[Path]] = {}
    for mask, images in plan.masks.items():
        for image in images:
            masks.setdefault(image, []).append(_file(root, mask))
    if plan.parts or plan.sites or masks:
        reading.entries = [_with_what_names_tell(e, plan, masks) for e in reading.entries]
    if purpose.labelled or purpose.is_draft:
        reading.entries = _with_rows_as_patients(reading.entries)
    return reading


def _file(root: Path, path: str) -> Path:
    return Path(os.path.normpath(root / path)) if path.startswith("..") else root / path


def _entries(table: Table, site_column: str | None) -> Iterator[Entry]:
    """An entry for each image of each row. A row that finds none has one with no path."""
    sheet, root, taken = table.sheet, table.join.index.root, table.taken
    others = {
        site_column if at == table.site and site_column else name: at
        for at, name in enumerate(sheet.header)
        if at == table.site
        or not (at in taken or at in table.variables or identifies(name) or sheet.is_unnamed(at))
    } | {name: at for at, name in table.variables.items()}
    # A variable goes on under the recipe's name, so its cells take any other unit in the heading.
    units = {
        name: unit
        for at, name in table.variables.items()
        if (unit := split_heading(sheet.header[at])[1]) != split_heading(name)[1]
    }
    label_unit = split_heading(sheet.header[table.labels[0]])[1] if table.labels else None
    kind, title = EstimatedPatient if table.stands_in else str, str(sheet)
    for (number, cells), label, (images, fault) in zip(
        sheet.rows, table.row_labels(), table.join.rows, strict=True
    ):
        if images and not images[0][0] and table.labels and is_blank(label):  # a remark, or units
            continue
        patient = "" if table.patient is None else whole(cells[table.patient])
        columns = {name: cells[at] for name, at in others.items()}
        columns |= {name: with_unit(columns[name], unit) for name, unit in units.items()}
        masks = tuple(_file(root, path) for path in table.mask_paths(cells))
        part = None if table.split is None else part_named(cells[table.split])
        if table.split is not None and images and not part:
            fault = fault or no_part(title, number, sheet.header[table.split], cells[table.split])
        is_a_case = len(images) > 1 and table.rows_are_cases
        said = dict(zip(sheet.header, cells, strict=True))
        for path, at in images or [("", -1)]:
            sample = Sample(
                path,
                _file(root, path),
                label=label,
                patient=kind(patient) if patient else None,
                part=part,
                columns=columns,
                masks=masks,
                masks_listed=bool(masks),
                case=CaseKey("row", f"{title} {number}") if is_a_case else None,
                view=table.views.get(at, ""),
            )
            yield Entry(sample, title, number, said, fault, label_unit)


def _rows_by_image(table: Table, reading: Reading, data: Data) -> dict[str, Entry]:
    """A side table's row for each of the samples. Of several, one that data.where keeps."""
    is_relied_on = table.patient is not None or table.split is not None
    if is_relied_on and table.sheet.fault:
        raise AutomedError(table.sheet.fault)
    labels = {entry.sample.path: entry.sample.label for entry in reading.entries}
    entries = _with_rows_as_patients([
        entry.with_sample(label=labels[entry.sample.path])
        for entry in _entries(table, reading.site_column)
        if entry.sample.path and entry.sample.path in labels
    ])  # fmt: skip
    where = {name: each for name, each in data.where.items() if place_of(name, table.sheet.header)}
    kept: dict[str, Entry] = {}
    for entry in selected(entries, data.model_copy(update={"where": where})):
        if is_relied_on and entry.fault:
            raise AutomedError(entry.fault)
        new, first = entry.sample, kept.setdefault(entry.sample.path, entry)
        if first.sample.part != new.part:
            raise AutomedError(
                f"{entry.table}, row {entry.row}: {new.path} is in two parts. If the table holds "
                "several splits, choose one with data.where."
            )
        if first is not entry:
            masks = tuple(dict.fromkeys(first.sample.masks + new.masks))
            kept[new.path] = first.with_sample(
                columns=joint_columns([first.sample, new], data), masks=masks
            )
    return {entry.sample.path: entry for entry in entries} | kept


def _completed(entry: Entry, row: Entry | None, data: Data) -> Entry:
    if row is None:
        return entry
    own, other = entry.sample, row.sample
    columns = {
        n: c for n, c in other.columns.items() if n in data.variables or rank("label", n) is None
    }
    return replace(entry, cells={**row.cells, **entry.cells}).with_sample(
        patient=max(own, other, key=lambda each: (is_known(each), bool(each.patient))).patient,
        part=own.part or other.part,
        columns={**columns, **own.columns},
        masks=own.masks or other.masks,
        masks_listed=own.masks_listed or other.masks_listed,
        case=own.case or (other.case if other.patient and not entry.table else None),
    )


def _with_rows_as_patients(entries: Sequence[Entry]) -> list[Entry]:
    """Where rows have several images and name no patient, each row stands in for one."""
    rows: dict[tuple[str, int], list[Sample]] = {}
    for entry in entries:
        if entry.table and not entry.sample.patient:
            rows.setdefault((entry.table, entry.row), []).append(entry.sample)
    if not any(len(samples) > 1 and samples[0].case for samples in rows.values()):
        return list(entries)
    names: dict[str, str] = {}
    for samples in rows.values():
        paths = [sample.path for sample in samples]
        name = next((names[path] for path in paths if path in names), EstimatedPatient(paths[0]))
        names.update({path: names.get(path, name) for path in paths})
    return [e.with_sample(patient=e.sample.patient or names.get(e.sample.path)) for e in entries]


def _leave_out_the_rest(reading: Reading, plan: Plan) -> None:
    listing, reasons = plan.index.listing, dict(plan.set_aside)
    listed = {entry.sample.path for entry in reading.entries}
    excluded = sorted(path for path in listed if is_excluded(path, plan.data.exclude))
    reasons |= dict.fromkeys(listing.excluded if listing else excluded, Reason.BY_NAME)
    if listing:
        reasons |= listing.reasons()
        unlabelled = [path for path in listing.images if path not in listed and path not in reasons]
        reasons |= dict.fromkeys(unlabelled, Reason.NO_LABEL)
        if unlabelled:
            where = "that no table lists" if plan.tables else "outside the class folders"
            message = f"Skipped {counted(len(unlabelled), 'image')} {where}."
            reading.findings.append(Finding("skipped", message, tuple(unlabelled)))
    else:
        reading.findings += excluded_findings(excluded)
    dropped = {*plan.set_aside, *excluded}
    reading.entries = [entry for entry in reading.entries if entry.sample.path not in dropped]
    reading.left_out += [Sample(p, _file(reading.root, p), excluded=r) for p, r in reasons.items()]


def _with_what_names_tell(entry: Entry, plan: Plan, masks: Mapping[str, Sequence[Path]]) -> Entry:
    sample, path = entry.sample, entry.sample.path
    return entry.with_sample(
        part=sample.part or plan.parts.get(path),
        masks=sample.masks or tuple(masks.get(path, ())),
        columns={**sample.columns, SITE: plan.sites[path]}
        if path in plan.sites
        else sample.columns,
    )
