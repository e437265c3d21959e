"""A study's tables together: which of them name the images, and which give the labels."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from automed.errors import AutomedError, suggestion
from automed.ingest.build import entries_of, with_rows_as_patients
from automed.ingest.dataset import Exclusion, Finding, Part, Sample
from automed.ingest.entries import Entry
from automed.ingest.infer.headings import (
    FOLDERS,
    NAMED_ROLES,
    named,
    named_as_labels,
    place_of,
    rank,
)
from automed.ingest.infer.joins import JoinedTable, join
from automed.ingest.infer.label_columns import (
    labels_of,
    no_sure_labels,
    possible_labels,
    sure_labels,
)
from automed.ingest.matching import Locator
from automed.ingest.names import (
    counted,
    folded,
    folder_of,
    is_split,
    part_of_folder,
    quoted,
    some,
)
from automed.ingest.tables.sheets import Sheet
from automed.recipe.data import Data


@dataclass
class Reading:
    """What the data lists, with what was noticed and what to say of it."""

    entries: list[Entry] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    stands_in: bool = False
    """Whether the patients are only cases, lesions, studies or rows."""
    numbered: bool = False
    """Whether the images have no names but the numbers of their rows."""


def joined_tables(sheets: Sequence[Sheet], locator: Locator, data: Data) -> list[JoinedTable]:
    """The sheets that are meant to name images, directly or through another's patients."""
    tables = {sheet: join(sheet, locator, data) for sheet in sheets if sheet.rows}
    loose = [sheet for sheet, table in tables.items() if not (table and table.joins)]
    links = [t for t in tables.values() if t and t.joins and t.patient is not None]
    if loose and links:
        samples = (entry.sample for table in links for entry in entries_of(table, locator))
        locator.learn_patients((s.patient, s.path) for s in samples if s.patient and s.path)
        tables |= {sheet: join(sheet, locator, data) for sheet in loose}
    return [table for table in tables.values() if table]


def check_named_columns(sheets: Sequence[Sheet], data: Data) -> None:
    """Refuse a column that the recipe names and no table has."""
    header = [name for sheet in sheets for name in sheet.header if name]
    if not data.label_column and (leak := [n for n in data.variables if rank("label", n) == 0]):
        raise AutomedError(
            f'data.variables names "{leak[0]}", the label. Leave it out, or name another column '
            "of labels with data.label_column."
        )
    for role, name in [(each, name) for each in NAMED_ROLES for name in named(each, data)]:
        if not place_of(name, header) and (role, name) != ("label", FOLDERS):
            if not sheets:
                raise AutomedError(
                    f"data.{role}_column is set, but {data.source} holds no table. Give the "
                    "table itself as the data, with data.images for the images' folder."
                )
            unheaded = " It has no header." * all(sheet.headless for sheet in sheets)
            raise AutomedError(
                f'{some(sheets, 3)} has no column "{name}", which data.{role}_column names.'
                f"{unheaded} {suggestion(name, set(header))}"
            )


def tables_of_labels(tables: Sequence[JoinedTable], data: Data) -> list[JoinedTable]:
    """The tables that plainly give labels, without any form for a competition's answers."""
    labelled = [replace(t, labels=at) for t in tables if (at := sure_labels(t, data))]
    labelled = [replace(t, split=None) if t.split in t.labels else t for t in labelled]
    forms = [table for table in labelled if _is_form(table)]
    if len(forms) == len(labelled) > 1 and len({labels_of(table)[0] for table in forms} - {""}) > 1:
        return labelled  # a table for each class
    return [table for table in labelled if table not in forms]


def tables_of_likely_labels(tables: Sequence[JoinedTable]) -> list[JoinedTable]:
    """Where nothing else gives labels, the tables in which only one column could."""
    possible = {table: at for table in tables if (at := possible_labels(table))}
    if unsure := [table for table in possible if len(possible[table]) > 1]:
        raise no_sure_labels(unsure[0])
    return [replace(table, labels=tuple(at)) for table, at in possible.items()]


def _is_form(table: JoinedTable) -> bool:
    """A table of answers to fill in is called one, or is blank, or has one number throughout."""
    labels = set(labels_of(table))
    if "submission" in table.sheet.file.stem.lower() or labels == {""}:
        return True
    constant = len(labels) == 1 and bool(re.fullmatch(r"[\d.]+", labels.pop()))
    return constant and len(table.sheet.rows) > 1 and not table.sheet.part


def read_labels(tables: Sequence[JoinedTable], locator: Locator, data: Data) -> Reading:
    """The entries of one table of labels, or of several, such as one for each part."""
    reading = Reading(stands_in=any(table.stands_in for table in tables))
    parts = {table.sheet.part for table in tables} if len(tables) > 1 else {None}
    firsts: dict[str, tuple[JoinedTable, Sample]] = {}
    for table in tables:
        entries = checked_entries(table, locator)
        if leak := [name for at, name in table.variables.items() if at in table.labels]:
            raise AutomedError(f'data.variables names "{leak[0]}", the label. Leave it out.')
        if not table.joins:
            raise none_found(table, locator)
        if len(parts) > 1:  # beside a table for the test, one with no part is for training
            rest: Part | None = None if "train" in parts else "train"
            entries = [in_part(entry, table.sheet.part or rest) for entry in entries]
        for entry in entries if len(tables) > 1 else ():
            _check_agree(firsts.setdefault(entry.sample.path, (table, entry.sample)), table, entry)
        reading.entries += entries
        reading.notes.append(description(table))
        reading.findings += _remarks(table, entries, data)
    return reading


def group_rows(reading: Reading) -> None:
    """Keep the images of one row together, and say so where patients are only stood in for."""
    if grouped := with_rows_as_patients(reading.entries):
        reading.stands_in |= not any(entry.sample.patient for entry in reading.entries)
        reading.entries = grouped
        reading.notes.append("The images of one row are kept together.")
    if reading.stands_in:
        message = (
            "The table names no patients. Where nothing else does, its cases, lesions, studies or "
            "rows stand in, and one person with several may fall on both sides of the split."
        )
        reading.findings.append(Finding("stand_in", message))


def with_parts_of_folders(samples: Sequence[Sample]) -> list[Sample]:
    """Where no table gives a split but the images lie in train and test folders, those."""
    if partless := [sample.path for sample in samples if not sample.part]:
        if given := sorted({sample.part for sample in samples if sample.part}):
            raise AutomedError(
                f"The tables give a split, but leave out {some(partless)}. Add them, or keep the "
                f"rest with data.where = {{ split = [{quoted(given)}] }}."
            )
        parts = [part_of_folder(folder_of(sample.path)) for sample in samples]
        placed = list(zip(samples, parts, strict=True))
        # A missing image has no folder. It is reported or skipped, whichever part it is in.
        if is_split(parts) and not any(os.path.exists(s.file) for s, part in placed if not part):  # noqa: PTH110
            return [replace(sample, part=part or "train") for sample, part in placed]
    return list(samples)


def none_found(table: JoinedTable, locator: Locator) -> AutomedError:
    """The refusal of a table none of whose images is found: the folder is wrong, not the files."""
    cells = list(filter(None, table.sheet.column(table.keys[0].at)))
    return AutomedError(
        f"None of the images in {table.sheet} is under {locator.root}; they are all missing: "
        f"{some(cells, 3)}. Set data.images to their folder, or data.path_column to the column "
        "that names them."
    )


def not_joined(sheet: Sheet, locator: Locator) -> AutomedError:
    """The refusal of a table that shares nothing with the images."""
    if sheet.fault or not sheet.rows:
        empty = f"{sheet} has no rows below its header. List one image to a row."
        return AutomedError(sheet.fault or empty)
    return AutomedError(
        f"No column of {sheet} names a file, a folder or a DICOM patient under {locator.root}. "
        "Set data.images to the images' folder, or data.patient_pattern to find the table's "
        f"patients in their paths. The columns are {quoted(filter(None, sheet.header))}."
    )


def checked_entries(table: JoinedTable, locator: Locator) -> list[Entry]:
    """The entries of a table that is relied on, and so must not be damaged."""
    if table.sheet.fault:
        raise AutomedError(table.sheet.fault)
    return entries_of(table, locator)


def in_part(entry: Entry, part: Part | None) -> Entry:
    """The entry in a part, unless it has one."""
    return replace(entry, sample=replace(entry.sample, part=entry.sample.part or part))


def _check_agree(first: tuple[JoinedTable, Sample], table: JoinedTable, entry: Entry) -> None:
    (earlier, old), new = first, entry.sample
    parts_differ = old.part and new.part and old.part != new.part
    if earlier is not table and (folded(old.label) != folded(new.label) or parts_differ):
        raise AutomedError(
            f"There are several tables of labels, and {earlier.sheet.name} and {table.sheet.name} "
            f"differ on {new.path}. Leave one out, as with data.exclude = "
            f"[{quoted([table.sheet.name])}], or name its column with data.label_column."
        )


def description(table: JoinedTable) -> str:
    """A sentence that names the table, and its columns by role."""
    roles: dict[str, Iterable[int | None]] = {
        "images": (key.at for key in table.keys),
        "labels": table.labels,
        "patients": [table.patient],
        "parts": [table.split],
        "masks": table.masks,
    }
    header = table.sheet.header
    names = {role: [header[at] for at in ats if at is not None] for role, ats in roles.items()}
    said = [f"{role} from {quoted(each, 8)}" for role, each in names.items() if each]
    unheaded = ", which has no header" * table.sheet.headless
    return f"Read {table.sheet.name}{unheaded}: {'; '.join(said)}."


def _remarks(table: JoinedTable, entries: Sequence[Entry], data: Data) -> list[Finding]:
    header, findings = table.sheet.header, []
    rivals = [name for name in header if named_as_labels(name)]
    if not data.label_column and len(rivals) > 1 and header[table.labels[0]] in rivals:
        message = (
            f'The labels come from the column "{header[table.labels[0]]}", of {some(rivals)}. '
            "data.label_column chooses another."
        )
        findings.append(Finding("columns", message))
    if idle := len(table.sheet.rows) - len({entry.row for entry in entries}):
        message = f"Skipped {counted(idle, 'row')} of the table, for which there is no image."
        rows = [f"{table.sheet.name}#{number}" for number in range(idle)]
        findings.append(Finding("skipped", message, left_out=Exclusion("without an image", rows)))
    return findings
