"""The way in: tell what kind of source was given, and take it through the same checks."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from automed.data.dataset import Dataset, Sample
from automed.data.grouping import EstimatedPatient
from automed.data.sources.classes import class_findings, with_one_spelling, with_usable_parts
from automed.data.sources.columns import ROLES, named, place_of, roles_in
from automed.data.sources.downloads import SETS, fetch
from automed.data.sources.folders import read_folder
from automed.data.sources.label_columns import no_sure_labels, sure_labels
from automed.data.sources.labels import Entry, selected, settled
from automed.data.sources.listing import (
    OTHER_IMAGE_SUFFIX,
    excluded_findings,
    is_excluded,
    list_folder,
)
from automed.data.sources.locating import Locator
from automed.data.sources.medmnist import from_medmnist
from automed.data.sources.names import folded
from automed.data.sources.patients import with_known_patients, with_patients
from automed.data.sources.rows import entries_of
from automed.data.sources.screening import Screening, masks_near, suspicions, with_masks
from automed.data.sources.sheets import Sheet, read_sheets
from automed.data.sources.side_tables import add_side_tables
from automed.data.sources.studies import (
    Reading,
    check_named_columns,
    group_rows,
    joined_tables,
    none_found,
    not_joined,
    read_labels,
    tables_of_likely_labels,
    with_parts_of_folders,
)
from automed.data.sources.tables import is_table
from automed.errors import AutomedError
from automed.progress import note
from automed.recipe.data import Data

_KINDS = "a folder of images, a table (CSV, TSV, Excel, ODS, Parquet) or a MedMNIST .npz file"


def find_dataset(data: Data, *, spare_labels: bool = False) -> Dataset:
    """The labelled samples of any source but the demo. Broken and missing images are among them.

    With `spare_labels`, data.labels may name labels that the data lacks, as a model's may.
    """
    source = data.source if isinstance(data.source, Path) else fetch(data.source)
    reading = _from_source(source.absolute(), data)
    found = settled(reading.entries, data, spare_labels)
    if not found.samples:
        raise AutomedError(
            f"No image is left in {source}. Check it, and data.exclude, data.where and data.labels."
        )
    samples = list(found.samples)
    if reading.entries[0].table:
        samples.sort(key=lambda sample: sample.path)
    samples, spelling = with_one_spelling(with_parts_of_folders(samples))
    samples, parts = with_usable_parts(samples)
    stand_ins = {folded(s.patient) for s in samples if s.patient and reading.stands_in}
    samples, patients = with_patients(samples, data, reading.stands_in)
    samples = [_as_estimate(sample, stand_ins) for sample in samples] if stand_ins else samples
    checks = (*class_findings(samples), *suspicions(samples))
    findings = (*reading.findings, *found.findings, *spelling, *parts, *patients, *checks)
    return Dataset(tuple(samples), findings, notes=(*reading.notes, *found.notes))


def find_unlabelled(paths: Sequence[Path], data: Data | None = None) -> list[Sample]:
    """The images in files, folders and tables, each once, in the order given."""
    data = data or Data()
    samples = {s.path: s for path in paths for s in _unlabelled(Path(path), data)}
    return list(samples.values())


def _as_estimate(sample: Sample, stand_ins: set[str]) -> Sample:
    """A row or a lesion may be less than a patient, so paths and likeness may still join it."""
    if sample.patient and folded(sample.patient) in stand_ins:
        return replace(sample, patient=EstimatedPatient(sample.patient))
    return sample


def _from_source(source: Path, data: Data) -> Reading:
    if not source.exists():
        raise AutomedError(
            f"{source} does not exist. Give {_KINDS}, or one of: demo, {', '.join(SETS)}."
        )
    if data.images and not data.images.is_dir():
        raise AutomedError(f"data.images names {data.images}, which is not a folder.")
    if source.is_dir():
        return _from_folder(source, data)
    if source.suffix.lower() == ".npz":
        return _from_arrays(source)
    if not is_table(source.name):
        raise AutomedError(f"{source} is not {_KINDS}. If it is an archive, unpack it first.")
    return _from_table(source, data)


def _from_arrays(file: Path) -> Reading:
    notes = [f"Labels and parts come from the arrays of {file.name}."]
    return Reading([Entry(sample) for sample in from_medmnist(file)], notes=notes)


def _from_folder(folder: Path, data: Data) -> Reading:
    listing = list_folder(folder, data.exclude)
    arrays = [path for path in listing.others if path.lower().endswith(".npz")]
    if len(arrays) == 1 and not listing.images:
        return _from_arrays(folder / arrays[0])
    screening = Screening.of(folder, listing.images)
    reading = read_folder(listing, screening.set_aside, data)
    if data.images not in (None, folder) and reading.entries and reading.entries[0].table:
        return _screened_rows(reading, data.images or folder, data)
    reading.entries = [e for e in reading.entries if not is_excluded(e.sample.path, data.exclude)]
    return _screened(reading, screening, screening.masks)


def _from_table(file: Path, data: Data) -> Reading:
    locator = Locator(data.images or file.parent, data)
    own = read_sheets(file, file.name, data)
    tables = joined_tables(own, locator, data)
    sheets = list(own)
    known = any(t.joins and t.patient is not None and not t.stands_in for t in tables)
    if others := _sheets_beside(file, own, data, patients=not known):
        sheets += others
        tables = joined_tables(sheets, locator, data)
    check_named_columns(sheets, data)
    if not (given := [table for table in tables if table.sheet in own]):
        raise not_joined(max(own, key=lambda sheet: len(sheet.rows)), locator)
    if not (joining := [table for table in given if table.joins]):
        raise AutomedError(given[0].sheet.fault or str(none_found(given[0], locator)))
    labelled = [replace(t, labels=at) for t in joining if (at := sure_labels(t, data))]
    if not (labelled or data.label_column):
        labelled = tables_of_likely_labels(joining)
    if not labelled:
        advice = " If the labels lie in its folders or in another table, give the whole folder."
        raise AutomedError(joining[0].sheet.fault or str(no_sure_labels(joining[0], advice)))
    reading = read_labels(labelled, locator, data)
    main = {table.sheet for table in labelled}
    # The user chose this table, so one beside it gives a split only if asked to.
    side = [
        table if table.sheet in own or data.split_column else replace(table, split=None)
        for table in tables
        if table.joins and table.sheet not in main
    ]
    add_side_tables(reading, side, locator=locator, data=data)
    return _screened_rows(reading, locator.root, data)


def _sheets_beside(file: Path, own: Sequence[Sheet], data: Data, patients: bool) -> list[Sheet]:
    """The tables in the same folder that hold `patients`, or a column that the recipe asks for."""
    header = [name for sheet in own for name in sheet.header]
    asked = [data.patient_column, data.split_column, *data.where]
    lacking = [name for name in asked if name and not place_of(name, header)]
    if not (patients or lacking):
        return []
    sheets = []
    for folder in dict.fromkeys((file.parent, data.images or file.parent)):
        for other in sorted(folder.glob("[!.~]*")):
            if is_table(other.name) and other != file and not is_excluded(other.name, data.exclude):
                try:
                    sheets += read_sheets(other, other.name, data)
                except AutomedError:  # nobody asked for it
                    continue
    return [
        sheet
        for sheet in sheets
        if (patients and "patient" in roles_in(sheet.header, data))
        or any(place_of(name, sheet.header) for name in lacking)
    ]


def _screened_rows(reading: Reading, root: Path, data: Data) -> Reading:
    """Screen the images of a table whose folder was not listed."""
    paths = list(dict.fromkeys(entry.sample.path for entry in reading.entries))
    if excluded := {path for path in paths if is_excluded(path, data.exclude)}:
        reading.findings += excluded_findings(sorted(excluded))
        reading.entries = [e for e in reading.entries if e.sample.path not in excluded]
        paths = [path for path in paths if path not in excluded]
    screening = Screening.of(root, paths)
    given = any(entry.sample.masks for entry in reading.entries)
    return _screened(reading, screening, {} if given else masks_near(root, paths) | screening.masks)


def _screened(reading: Reading, screening: Screening, masks: dict[str, list[str]]) -> Reading:
    listed = {entry.sample.path for entry in reading.entries}
    if listed <= (set_aside := screening.set_aside):  # a table of nothing else means them
        set_aside = set()
    else:
        reading.findings += screening.findings()
    kept = [entry for entry in reading.entries if entry.sample.path not in set_aside]
    if masks:
        samples = with_masks([entry.sample for entry in kept], screening.root, masks)
        kept = [replace(entry, sample=sample) for entry, sample in zip(kept, samples, strict=True)]
    reading.entries = kept
    group_rows(reading)
    return reading


def _unlabelled(path: Path, data: Data) -> list[Sample]:
    file = path.expanduser().absolute()
    if file.is_dir():
        found = _unlabelled_folder(file, data)
    elif file.is_file() and file.suffix.lower() == ".npz":
        found = from_medmnist(file, labelled=False)
    elif file.is_file() and is_table(file.name):
        found = _unlabelled_table(file, data)
        path = data.images or path.parent
    else:
        return with_known_patients([Sample(path.as_posix(), file)], data)
    if not found:
        raise AutomedError(f"{file} holds no images that automed reads.")
    found = with_known_patients(found, data)  # from paths as relative as the labelled ones'
    return [replace(sample, path=(path / sample.path).as_posix()) for sample in found]


def _unlabelled_folder(folder: Path, data: Data) -> list[Sample]:
    listing = list_folder(folder, data.exclude)
    screening = Screening.of(folder, listing.images)
    for finding in screening.findings():
        note(finding.message)
    set_aside = screening.set_aside
    foreign = filter(OTHER_IMAGE_SUFFIX.search, listing.others)  # each will get its error
    names = [name for name in (*listing.images, *foreign) if name not in set_aside]
    return with_masks([Sample(name, folder / name) for name in names], folder, screening.masks)


def _unlabelled_table(file: Path, data: Data) -> list[Sample]:
    sheets = read_sheets(file, file.name, data)
    header = [name for sheet in sheets for name in sheet.header]
    # The recipe's names describe the table of labels, which this may not be.
    gone = [role for role in ROLES if not place_of(named(role, data) or "?", header)]
    data = data.model_copy(update={f"{role}_column": None for role in gone})
    locator = Locator(data.images or file.parent, data)
    if not (tables := joined_tables(sheets, locator, data)):
        raise not_joined(sheets[0], locator)
    tables = [table for table in tables if table.joins] or tables
    listed = [e for table in tables for e in entries_of(replace(table, split=None), locator)]
    entries = selected(listed, data)
    for fault in (*(table.sheet.fault for table in tables), *(entry.fault for entry in entries)):
        if fault:
            raise AutomedError(fault)
    return [e.sample for e in entries if not is_excluded(e.sample.path, data.exclude)]
