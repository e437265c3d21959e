"""Images that need no labels: files, folders and tables to predict for."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from automed.errors import AutomedError
from automed.ingest.build import entries_of, listed_masks
from automed.ingest.cases import check_views, with_cases_of_table, with_one_patient_each
from automed.ingest.dataset import Sample
from automed.ingest.entries import Entry, check_variables, each_once
from automed.ingest.infer.headings import NAMED_ROLES, asked_for, named, place_of
from automed.ingest.infer.joins import JoinedTable
from automed.ingest.infer.labels import sheets_in
from automed.ingest.infer.masks import Screening, masks_near, with_masks
from automed.ingest.infer.tables import Reading, joined_tables, not_joined
from automed.ingest.lesions import with_a_sample_for_each_lesion, with_distinct_paths
from automed.ingest.matching import Locator
from automed.ingest.medmnist import from_medmnist
from automed.ingest.names import counted
from automed.ingest.patients import with_known_patients
from automed.ingest.scan import OTHER_IMAGE_SUFFIX, is_excluded, list_folder
from automed.ingest.selection import selected, what_is_kept
from automed.ingest.series import with_series
from automed.ingest.side_tables import add_side_tables
from automed.ingest.tables.grids import is_table
from automed.ingest.tables.sheets import Sheet, read_sheets, sheets_beside
from automed.progress import note
from automed.recipe.data import Data


def find_unlabelled(
    paths: Sequence[Path], data: Data | None = None, *, crops: bool = False, rows: bool = False
) -> list[Sample]:
    """The images and series in files, folders and tables, each once, in the order given.

    Args:
        paths: The files, folders and tables.
        data: How to read them. It may name columns and series that they lack, as a model's may.
        crops: Whether the model looks at what masks mark, so that each lesion is a sample.
        rows: Whether the images of a table's row are one case.
    """
    data = (data or Data()).model_copy(update={"label_column": None})
    listed = [entry for path in paths for entry in _entries(Path(path), data, crops, rows)]
    entries = selected(listed, data, spare=True)
    if len(entries) < len(listed):
        note(what_is_kept(listed, entries))
    if fault := next((entry.fault for entry in entries if entry.fault), None):
        raise AutomedError(fault)
    if not entries:
        raise AutomedError("No image is left. Check the paths, data.exclude and data.where.")
    check_views(entries, data)
    check_variables(entries, data)
    if data.case_column and all(entry.cell(data.case) is None for entry in entries):
        data = data.model_copy(update={"case": "auto"})
    if not rows:
        entries = [replace(entry, sample=replace(entry.sample, case=None)) for entry in entries]
    samples, _ = each_once(with_cases_of_table(entries, data), data, crops)
    samples, _ = with_series(with_one_patient_each(samples), data, crops)
    return with_distinct_paths(with_a_sample_for_each_lesion(samples) if crops else samples)


def _entries(path: Path, data: Data, crops: bool, rows: bool) -> list[Entry]:
    file = path.expanduser().absolute()
    if file.is_dir():
        found = _in_folder(file, data, reads_tables=crops or rows or bool(asked_for(data)))
    elif file.is_file() and file.suffix.lower() == ".npz":
        found = [Entry(sample) for sample in from_medmnist(file, labelled=False)]
    elif file.is_file() and is_table(file.name):
        own = read_sheets(file, file.name, data)
        found = _in_table(file, own, data, crops)
        path = own[0].staged.shown_root if own[0].staged else data.images or path.parent
    else:
        masks = masks_near(file.parent, [file.name]) if crops else {}
        if file.name in masks:
            return []
        [sample] = with_masks([Sample(file.name, file)], file.parent, masks)
        return list(map(Entry, with_known_patients([replace(sample, path=path.as_posix())], data)))
    if not found:
        raise AutomedError(f"{file} holds no images that automed reads.")
    # The patients come from paths as relative as the labelled ones'.
    samples = with_known_patients([entry.sample for entry in found], data)
    return [
        replace(entry, sample=replace(sample, path=(path / sample.path).as_posix(), part=None))
        for entry, sample in zip(found, samples, strict=True)
    ]


def _in_folder(folder: Path, data: Data, reads_tables: bool) -> list[Entry]:
    listing = list_folder(folder, data.exclude)
    screening = Screening.of(folder, listing.images)
    for finding in screening.findings():
        note(finding.message)
    sheets = sheets_in(listing, data)[0] if reads_tables else []
    data = _for_sheets(sheets, data)
    locator = Locator(folder, data, listing)
    tables = [table for table in _joined(sheets, locator, data) if table.joins]
    set_aside = screening.set_aside | listed_masks(tables, locator)
    foreign = filter(OTHER_IMAGE_SUFFIX.search, listing.others)  # each will get its error
    names = dict.fromkeys(n for n in (*listing.images, *foreign) if n not in set_aside)
    # Only rows can say that images are views of one case, or that one has two lesions.
    main = [t for t in tables if t.keys[0].view or t.keys[1:]] or [t for t in tables if t.masks]
    entries = [e for table in main for e in entries_of(table, locator) if e.sample.path in names]
    unlisted = names.keys() - {entry.sample.path for entry in entries}
    if not (data.views and entries):
        entries += [Entry(Sample(name, folder / name)) for name in names if name in unlisted]
    elif unlisted:
        note(f"Skipped {counted(len(unlisted), 'image')} that no table lists as a view.")
    reading = Reading(entries)
    add_side_tables(reading, [t for t in tables if t not in main], locator=locator, data=data)
    return _with_masks(reading.entries, folder, screening.masks)


def _in_table(file: Path, own: Sequence[Sheet], data: Data, crops: bool) -> list[Entry]:
    sheets = [*own, *sheets_beside(file, own, data, patients=data.case == "patient")]
    data = _for_sheets(sheets, data)
    locator = Locator(own[0].staged.root if own[0].staged else data.images or file.parent, data)
    tables = _joined(sheets, locator, data)
    if not (given := [table for table in tables if table.sheet in own]):
        raise not_joined(own[0], locator)
    given = [table for table in given if table.joins] or given
    if fault := next((table.sheet.fault for table in given if table.sheet.fault), None):
        raise AutomedError(fault)
    reading = Reading([entry for table in given for entry in entries_of(table, locator)])
    side = [table for table in tables if table.joins and table.sheet not in own]
    add_side_tables(reading, side, locator=locator, data=data)
    entries = [e for e in reading.entries if not is_excluded(e.sample.path, data.exclude)]
    paths = list(dict.fromkeys(entry.sample.path for entry in entries))
    screening = Screening.of(locator.root, paths)
    if not set(paths) <= (set_aside := screening.set_aside | listed_masks(given, locator)):
        entries = [entry for entry in entries if entry.sample.path not in set_aside]
    near = masks_near(locator.root, paths) if crops and not any(t.masks for t in given) else {}
    return _with_masks(entries, locator.root, near | screening.masks)


def _for_sheets(sheets: Sequence[Sheet], data: Data) -> Data:
    """The settings name columns of the table of labels, which these may not be."""
    header = [name for sheet in sheets for name in sheet.header]
    gone = [r for r in NAMED_ROLES if not any(place_of(name, header) for name in named(r, data))]
    if "path" not in gone and (lacking := [v for v in data.views if not place_of(v, header)]):
        note(f'No table has the column "{lacking[0]}", so every case lacks that view.')
    return data.model_copy(update={f"{role}_column": None for role in gone})


def _joined(sheets: Sequence[Sheet], locator: Locator, data: Data) -> list[JoinedTable]:
    """A split means nothing here, so a gap in it is no fault."""
    return [replace(table, split=None) for table in joined_tables(sheets, locator, data)]


def _with_masks(entries: Sequence[Entry], root: Path, masks: dict[str, list[str]]) -> list[Entry]:
    samples = with_masks([entry.sample for entry in entries], root, masks)
    return [replace(entry, sample=sample) for entry, sample in zip(entries, samples, strict=True)]
