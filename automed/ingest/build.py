"""Applying a plan: a sample for each image that a row or a folder lists. Nothing is guessed."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from automed.arrays import grouped
from automed.errors import AutomedError
from automed.ingest.infer.headings import identifies, rank
from automed.ingest.manifest import (
    SITE,
    CaseKey,
    EstimatedPatient,
    Finding,
    Manifest,
    Reason,
    Row,
    Sample,
    is_known,
    skipped,
)
from automed.ingest.part_names import part_named
from automed.ingest.plan import Plan, Table
from automed.ingest.rows import joint_columns, no_part
from automed.ingest.scan import excluded_findings, is_excluded
from automed.ingest.selection import selected
from automed.ingest.spelling import is_blank, place_of, whole
from automed.ingest.wording import counted
from automed.recipe.data import Data
from automed.text.numerals import with_unit
from automed.text.units import split_heading


def build(plan: Plan) -> Manifest:
    """The manifest that a plan's tables and folders list, with why each other file is left out."""
    root, data, tables = plan.index.root, plan.data, (*plan.tables, *plan.side_tables)
    sites = (heading for table in tables for heading in table.headings("site"))
    site_column = next(sites, SITE if plan.sites else None)
    if fault := next(filter(None, (table.sheet.fault for table in plan.tables)), None):
        raise AutomedError(fault)
    samples = [sample for table in plan.tables for sample in _samples_of(table, site_column)]
    samples += [Sample(path, root / path, label) for path, label in plan.unlisted.items()]
    for table in plan.side_tables:
        rows = _rows_by_image(table, samples, data, site_column=site_column)
        samples = [_completed(s, rows[s.path], data) if s.path in rows else s for s in samples]
    notes = [*(table.in_words() for table in tables), *plan.notes]
    manifest = Manifest(
        samples,
        plan.findings,
        notes=notes,
        root=root,
        data=data,
        guessed=plan.guessed,
        site_column=site_column,
    )
    manifest = _with_left_out(manifest, plan)
    samples = list(_with_parts_sites_and_masks(manifest.samples, plan))
    if plan.purpose.for_training:
        samples = _with_rows_as_patients(samples)
    return replace(manifest, samples=samples)


def _file(root: Path, path: str) -> Path:
    return Path(os.path.normpath(root / path)) if path.startswith("..") else root / path


def _samples_of(table: Table, site_column: str | None) -> Iterator[Sample]:
    """A sample for each image of each row. A row that finds none has one with no path."""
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
            column, cell = sheet.header[table.split], cells[table.split]
            fault = fault or no_part(title, number, column=column, cell=cell)
        is_a_case = len(images) > 1 and table.rows_are_cases
        row = Row(title, number, dict(zip(sheet.header, cells, strict=True)), fault, label_unit)
        for path, at in images or [("", -1)]:
            yield Sample(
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
                row=row,
            )


def _rows_by_image(
    table: Table, main: Sequence[Sample], data: Data, *, site_column: str | None
) -> dict[str, Sample]:
    """A side table's row for each of the samples. Of several, one that data.where keeps."""
    is_relied_on = table.patient is not None or table.split is not None
    if is_relied_on and table.sheet.fault:
        raise AutomedError(table.sheet.fault)
    labels = {sample.path: sample.label for sample in main}
    rows = (row for row in _samples_of(table, site_column) if row.path and row.path in labels)
    samples = _with_rows_as_patients([replace(row, label=labels[row.path]) for row in rows])
    where = {name: each for name, each in data.where.items() if place_of(name, table.sheet.header)}
    kept: dict[str, Sample] = {}
    for sample in selected(samples, data.model_copy(update={"where": where})):
        if is_relied_on and sample.row.fault:
            raise AutomedError(sample.row.fault)
        first = kept.setdefault(sample.path, sample)
        if first.part != sample.part:
            raise AutomedError(
                f"{sample.row}: {sample.path} is in two parts. If the table holds "
                "several splits, choose one with data.where."
            )
        if first is not sample:
            columns = joint_columns([first, sample], data)
            masks = tuple(dict.fromkeys(first.masks + sample.masks))
            kept[sample.path] = replace(first, columns=columns, masks=masks)
    return {sample.path: sample for sample in samples} | kept


def _completed(own: Sample, other: Sample, data: Data) -> Sample:
    columns = {
        n: c for n, c in other.columns.items() if n in data.variables or rank("label", n) is None
    }
    return replace(
        own,
        patient=max(own, other, key=lambda each: (is_known(each), bool(each.patient))).patient,
        part=own.part or other.part,
        columns={**columns, **own.columns},
        masks=own.masks or other.masks,
        masks_listed=own.masks_listed or other.masks_listed,
        case=own.case or (other.case if other.patient and not own.row.table else None),
        row=replace(own.row, cells={**other.row.cells, **own.row.cells}),
    )


def _with_rows_as_patients(samples: Sequence[Sample]) -> list[Sample]:
    """Where rows have several images and name no patient, each row stands in for one."""
    rows = grouped(
        ((s.row.table, s.row.number), s) for s in samples if s.row.table and not s.patient
    )
    if not any(len(own) > 1 and own[0].case for own in rows.values()):
        return list(samples)
    names: dict[str, str] = {}
    for own in rows.values():
        paths = [sample.path for sample in own]
        name = next((names[path] for path in paths if path in names), EstimatedPatient(paths[0]))
        names.update({path: names.get(path, name) for path in paths})
    return [replace(s, patient=s.patient or names.get(s.path)) for s in samples]


def _with_left_out(manifest: Manifest, plan: Plan) -> Manifest:
    listing, reasons, root = plan.index.listing, dict(plan.set_aside), manifest.root
    if unmatched := [s for s in manifest.samples if not (s.path or s.row.fault)]:
        rows = counted(len(unmatched), "row")
        message = f"Skipped {rows} of the table, for which there is no image."
        manifest = manifest.noting(Finding("skipped", message))
    listed = {sample.path for sample in manifest.samples}
    excluded = sorted(path for path in listed if is_excluded(path, plan.data.exclude))
    reasons |= dict.fromkeys(listing.excluded if listing else excluded, Reason.BY_NAME)
    if listing:
        reasons |= listing.reasons()
        unlabelled = [path for path in listing.images if path not in listed and path not in reasons]
        reasons |= dict.fromkeys(unlabelled, Reason.NO_LABEL)
        where = " that no table lists" if plan.tables else " outside the class folders"
        manifest = manifest.noting(*skipped(unlabelled, "image", where))
    else:
        manifest = manifest.noting(*excluded_findings(excluded))
    dropped = {*plan.set_aside, *excluded}
    kept = [s for s in manifest.samples if (s.path or s.row.fault) and s.path not in dropped]
    left_out = [replace(sample, excluded=Reason.NO_IMAGE) for sample in unmatched]
    left_out += [Sample(path, _file(root, path), excluded=why) for path, why in reasons.items()]
    return replace(manifest, samples=kept, left_out=left_out)


def _with_parts_sites_and_masks(samples: Sequence[Sample], plan: Plan) -> Sequence[Sample]:
    masks = grouped(
        (image, _file(plan.index.root, mask)) for mask, own in plan.masks.items() for image in own
    )
    if not (plan.parts or plan.sites or masks):
        return samples
    return [
        replace(
            s,
            part=s.part or plan.parts.get(s.path),
            masks=s.masks or tuple(masks.get(s.path, ())),
            columns={**s.columns, SITE: plan.sites[s.path]} if s.path in plan.sites else s.columns,
        )
        for s in samples
    ]
