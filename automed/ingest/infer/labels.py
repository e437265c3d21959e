"""A study given as a folder: its labels come from the tables in it, or from its class folders."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from automed.errors import AutomedError
from automed.imaging.readers.formats import IMAGE_SUFFIX
from automed.ingest.build import entries_of, listed_masks
from automed.ingest.dataset import Exclusion, Finding, Sample
from automed.ingest.entries import Entry
from automed.ingest.infer.class_folders import from_class_folders
from automed.ingest.infer.headings import FOLDERS, named, place_of, roles_in
from automed.ingest.infer.joins import JoinedTable
from automed.ingest.infer.label_columns import no_sure_labels, possible_labels, same_classes
from automed.ingest.infer.tables import (
    Reading,
    check_named_columns,
    joined_tables,
    not_joined,
    read_labels,
    tables_of_labels,
    tables_of_likely_labels,
)
from automed.ingest.matching import Locator
from automed.ingest.names import (
    counted,
    folded,
    folder_of,
    part_of_folder,
    quoted,
    some,
    words,
)
from automed.ingest.scan import Listing
from automed.ingest.side_tables import add_side_tables
from automed.ingest.tables.grids import NotATable, is_table
from automed.ingest.tables.sheets import Sheet, read_sheets
from automed.recipe.data import Data

_MOST_ALIKE_TABLES = 100
_PREDICTIONS = ["unlike_training", "error"]
_BATCH = re.compile(r"(.* )?(part|batch|chunk|disk|zip|images?|imgs?|folder|files)")
_BY_FOLDERS = f' To take the labels from the folders\' names, set it to "{FOLDERS}".'


def read_folder(listing: Listing, set_aside: set[str], data: Data) -> Reading:
    """What a folder lists. The images in `set_aside` make no class, and need no row."""
    sheets, unreadable = sheets_in(listing, data)
    check_named_columns(sheets, data)
    elsewhere = data.images not in (None, listing.root)
    locator = Locator(data.images or listing.root, data, None if elsewhere else listing)
    tables = joined_tables(sheets, locator, data)
    set_aside = set_aside | listed_masks(tables, locator)
    images = [path for path in listing.images if path not in set_aside]
    listing = replace(listing, images=images, set_aside=sorted(set_aside))
    asked = data.label_column == FOLDERS and not any(place_of(FOLDERS, s.header) for s in sheets)

    labelled = [] if asked else tables_of_labels(tables, data)
    if any(table.joins for table in labelled):
        labelled = [table for table in labelled if table.joins or table.sheet.part]
    joining = [table for table in tables if table.joins]
    if not labelled:
        try:
            reading = _by_folders(listing, joining, locator, asked)
            _check_no_labels_lost(reading, [s for s in sheets if not asked], joining, locator, data)
        except _NoClassFolders as error:
            if not (labelled := [] if asked else tables_of_likely_labels(joining)):
                raise _why_no_labels(error, sheets, joining, unreadable, locator, data) from None
    if labelled:
        reading = read_labels(labelled, locator, data)
        if not elsewhere:
            _add_unlisted(reading, listing, labelled)
    main = {table.sheet for table in labelled}
    rest = [table for table in joining if table.sheet not in main]
    side = add_side_tables(reading, rest, locator=locator, data=data)

    used = {table.sheet.file for table in (*labelled, *side)}
    found = [*unreadable, *(s.file.relative_to(listing.root).as_posix() for s in sheets)]
    idle = [p for p in dict.fromkeys(found) if listing.root / p not in used and p[-4:] != ".txt"]
    others = [p for p in listing.others if listing.root / p not in used and p not in idle]
    reading.findings[:0] = replace(listing, others=others).findings()
    if idle:
        message = (
            f"Not used: {counted(len(idle), 'table')} in which automed found no labels, patients "
            "or parts for these images. To use one, give it as the data."
        )
        reading.findings.append(Finding("skipped", message, tuple(idle)))
    return reading


class _NoClassFolders(AutomedError):
    """The folders' names cannot be the labels."""


def sheets_in(listing: Listing, data: Data) -> tuple[list[Sheet], dict[str, str]]:
    """The tables at any depth, but for notes on single images and runs' own, and why some fail."""
    paths = list(filter(is_table, listing.others))
    names = (path.rpartition("/")[2] for path in listing.images if paths)
    stems = {IMAGE_SUFFIX.sub("", name) for name in names}
    kinds = Counter(re.sub(r"\d+", "", path) for path in paths)
    runs = {folder_of(path) for path in listing.others if path.endswith("/results.json")}
    sheets, unreadable = [], {}
    for path in paths:
        file = listing.root / path
        one_of_many = kinds[re.sub(r"\d+", "", path)] > _MOST_ALIKE_TABLES
        if file.stem in stems or one_of_many or folder_of(path) in runs:
            continue
        try:
            sheets += read_sheets(file, path, data)
        except AutomedError as error:  # a table past a limit may well hold the labels
            if not (isinstance(error, NotATable) or path.lower().endswith(".txt")):
                raise
            unreadable[path] = str(error)
    return [sheet for sheet in sheets if sheet.header[-2:] != _PREDICTIONS], unreadable


def _by_folders(
    listing: Listing, tables: Sequence[JoinedTable], locator: Locator, asked: bool
) -> Reading:
    """Labels from the class folders, unless a table that names the images may hold others."""
    try:
        if not listing.images:
            left = "".join(f" {finding.message}" for finding in listing.findings())
            raise AutomedError(f"{listing.root} holds no images.{left}")
        dataset = from_class_folders(listing)
    except AutomedError as error:
        raise _NoClassFolders(str(error)) from None
    reading = Reading([Entry(s) for s in dataset.samples], [*dataset.findings], [*dataset.notes])
    if asked or not tables:
        return reading
    labels = {sample.path: sample.label for sample in dataset.samples}
    rivals: dict[str, list[tuple[str, str]]] = {}  # by column, each row's folder and value
    for table in tables:
        rows = [e for e in entries_of(table, locator) if e.sample.path in labels]
        names = [table.sheet.header[at] for at in possible_labels(table)]
        if not _are_classes(labels, rows if names or table.patient is not None else ()):
            raise _NoClassFolders(f"The folders {quoted(dataset.classes, 3)} are no classes.")
        for name in names:
            rivals.setdefault(name, []).extend((labels[e.sample.path], e.cells[name]) for e in rows)
    across = [pairs for pairs in rivals.values() if len({folder for folder, _ in pairs}) > 1]
    if across and not any(same_classes(*zip(*pairs, strict=True)) for pairs in across):
        raise no_sure_labels(next(filter(possible_labels, tables)), _BY_FOLDERS)
    message = (
        "The labels are the folders' names, since the table that names the images has no other "
        "column of labels. If it has, name it with data.label_column."
    )
    reading.findings.append(Finding("columns", message, tuple(t.sheet.name for t in tables)))
    return reading


def _are_classes(labels: dict[str, str], rows: Sequence[Entry]) -> bool:
    """One folder is none, nor are an archive's numbered parts, nor a folder for each patient."""
    classes = set(labels.values())
    if len(classes) < 2 or all(_BATCH.fullmatch(words(name)) for name in classes):
        return False
    members = Counter(
        name for name, _ in {(labels[e.sample.path], e.sample.patient or e.row) for e in rows}
    )
    return len(members) <= 2 or 2 * list(members.values()).count(1) <= len(members)


def _loose_labels(
    sheets: Sequence[Sheet], tables: Sequence[JoinedTable], data: Data
) -> list[Sheet]:
    """Sheets of patients' labels that reach no image."""
    joined = {table.sheet for table in tables}
    return [
        s for s in sheets if s not in joined and {"patient", "label"} <= roles_in(s.header, data)
    ]


def _check_no_labels_lost(
    reading: Reading,
    sheets: Sequence[Sheet],
    tables: Sequence[JoinedTable],
    locator: Locator,
    data: Data,
) -> None:
    """Beside a sheet of patients, about as many folders as rows are those patients' folders."""
    folders = len({entry.sample.label for entry in reading.entries})
    if folders == 1 and (loose := _loose_labels(sheets, tables, data)):
        raise not_joined(loose[0], locator)
    joined = {table.sheet for table in tables}
    for sheet in (each for each in sheets if each not in joined):
        of_patients = "patient" in roles_in(sheet.header, data)
        if of_patients and folders > 2 and 2 * folders > len(sheet.rows):
            raise not_joined(sheet, locator)
    for sheet in sheets:
        if sheet.fault and {"path", "label"} <= roles_in(sheet.header, data):
            raise AutomedError(sheet.fault)
    if lost := [s for s in sheets for name in named("label", data) if place_of(name, s.header)]:
        raise not_joined(lost[0], locator)


def _why_no_labels(
    error: AutomedError,
    sheets: Sequence[Sheet],
    tables: Sequence[JoinedTable],
    unreadable: dict[str, str],
    locator: Locator,
    data: Data,
) -> AutomedError:
    if loose := _loose_labels(sheets, tables, data):
        return not_joined(loose[0], locator)
    reasons = [str(error), *unreadable.values(), *(sheet.fault for sheet in sheets if sheet.fault)]
    if tables:
        reasons.append(str(no_sure_labels(tables[0], _BY_FOLDERS * ("no classes" in str(error)))))
    return AutomedError(" ".join(reasons))


def _add_unlisted(reading: Reading, listing: Listing, tables: Sequence[JoinedTable]) -> None:
    """Count the images that no table lists. A part that has class folders instead is read."""
    listed = {entry.sample.path for entry in reading.entries}
    classes = {folded(label) for label in {entry.sample.label for entry in reading.entries}}

    def class_folder(path: str) -> str | None:
        return next((name for name in path.split("/")[:-1] if folded(name) in classes), None)

    unlisted = {path: class_folder(path) for path in listing.images if path not in listed}
    classed = {path: label for path, label in unlisted.items() if label}
    parts, tabled = ({part_of_folder(folder_of(p)) for p in each} for each in (classed, listed))
    partless = not any(entry.sample.part for entry in reading.entries)
    if classed and partless and None not in parts | tabled and parts.isdisjoint(tabled):
        reading.entries += [Entry(Sample(p, listing.root / p, name)) for p, name in classed.items()]
        reading.notes.append("The other images' labels come from the names of their folders.")
    elif classed and 2 * sum(bool(class_folder(p)) for p in listing.images) > len(listing.images):
        raise AutomedError(
            f"{listing.root} has class folders, and also {some([t.sheet.name for t in tables])}, "
            f"which leaves out some of their images ({some(list(classed), 3)}). To go by the "
            "table, give it as the data. To go by the folders, set "
            f'data.label_column = "{FOLDERS}".'
        )
    else:
        classed = {}
    if skipped := tuple(path for path in unlisted if path not in classed):
        message = f"Skipped {counted(len(skipped), 'image')} that no table of labels lists."
        left_out = Exclusion("without a label", skipped)
        reading.findings.append(Finding("skipped", message, skipped, left_out=left_out))
