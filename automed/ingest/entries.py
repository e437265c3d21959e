"""Images as the data lists them, and one sample for each that is listed twice."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from automed.errors import AutomedError, suggestion
from automed.ingest.label_lists import as_list, names_in
from automed.ingest.manifest import Finding, Manifest, Sample, Setting, is_known
from automed.ingest.spelling import cell_key, folded, is_blank, place_of
from automed.ingest.wording import as_setting
from automed.numerals import is_gap
from automed.recipe.data import Data

_ADD_A_TABLE = "Give a table of the images or patients that has it, or put one in their folder."


@dataclass(frozen=True, slots=True)
class Entry:
    """An image as one row or one folder lists it, before any is dropped."""

    sample: Sample
    table: str = ""
    row: int = 0
    cells: Mapping[str, str] = field(default_factory=dict)
    """All that the tables say of it, by column."""
    fault: str = ""
    """What is wrong with its row, which matters only if the row is kept."""
    label_unit: str | None = None
    """The unit in the heading of its label, which matters only for a measurement."""

    def with_sample(self, **changes: Any) -> "Entry":
        """The same row, with some of its sample's fields changed."""
        return replace(self, sample=replace(self.sample, **changes))

    def cell(self, column: str) -> str | None:
        """What the tables say in a column, however it is spelt. None if they have no such one."""
        if column in self.cells:
            return self.cells[column]
        header = list(self.cells)
        return next((self.cells[header[at]] for at in place_of(column, header)), None)


@dataclass
class Reading:
    """What some sources list, before it is validated. The fields are as in a `Manifest`."""

    root: Path
    data: Data
    entries: list[Entry] = field(default_factory=list)
    left_out: list[Sample] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    guessed: Mapping[str, Setting] = field(default_factory=dict)
    site_column: str | None = None
    is_final: bool = False
    applied: Sequence[str] = ()
    """The settings that a manifest's rows have been through already."""
    numbered: bool = False
    synthetic: bool = False
    shown_root: Path | None = None
    """What predictions put before the paths of a table in memory."""

    def leave_out(self, samples: Iterable[Sample], reason: str) -> None:
        """Note why some files or rows are no samples."""
        self.left_out += [replace(sample, excluded=reason) for sample in samples]

    def as_manifest(self, samples: Sequence[Sample]) -> Manifest:
        """It, with the samples that its entries came to."""
        guesses = (
            f"Guessed {as_setting(k, value)}: {why}." for k, (value, why) in self.guessed.items()
        )
        return Manifest(
            tuple(samples),
            tuple(self.findings),
            synthetic=self.synthetic,
            notes=(*self.notes, *guesses),
            views=self.data.views,
            numbered=self.numbered,
            left_out=tuple(self.left_out),
            root=self.root,
            data=self.data,
            guessed=self.guessed,
            site_column=self.site_column,
            is_final=self.is_final,
        )


def no_part(table: str, row: int, column: str, cell: str) -> str:
    """What is wrong with a row whose split names no part."""
    if is_blank(cell):
        start = f'{table} has a blank split (column "{column}") in row {row}'
    else:
        start = f'{table}, row {row}: the split "{cell}" is no part'
    return (
        f"{start}. Write train, validation or test, keep only such rows with data.where, or rename "
        f'the column "{column}".'
    )


def each_once(entries: Sequence[Entry], data: Data, crops: bool) -> tuple[list[Sample], list[str]]:
    """A sample for each image, and the paths that one table repeats.

    An image is several samples where its rows make it part of several cases: beside other views
    or, if the model `crops`, with other masks.
    """
    firsts: dict[tuple[str, str], Entry] = {}
    repeated = []
    for entry in _told_apart(entries, crops):
        name = entry.sample.path, entry.sample.occurrence
        if (first := firsts.setdefault(name, entry)) is entry:
            continue
        _check_repeat(first, entry, data)
        old, new = first.sample, entry.sample
        merged = replace(
            old,
            label=_joint_label(old.label, new.label, data),
            patient=old.patient or new.patient,
            part=old.part or new.part,
            columns=joint_columns([old, new], data),
            masks=tuple(dict.fromkeys(old.masks + new.masks)),
        )
        firsts[name] = replace(first, sample=merged)
        if first.table == entry.table:
            repeated.append(old.path)
    return [entry.sample for entry in firsts.values()], repeated


def check_variables(entries: Sequence[Entry], data: Data) -> None:
    """Refuse data that lacks a column of data.variables."""
    for name in data.variables if entries else ():
        if not any(name in entry.sample.columns for entry in entries):
            header = {column for entry in entries for column in entry.cells}
            raise AutomedError(
                f'The variable "{name}" is needed, but the data has no such column. '
                + (suggestion(name, header) if header else _ADD_A_TABLE)
            )


def joint_columns(samples: Sequence[Sample], data: Data) -> dict[str, str]:
    """The columns of rows that become one sample. A variable must have one value in them all."""
    columns: dict[str, str] = {}
    for sample in samples:
        for name, cell in sample.columns.items():
            if is_gap(known := columns.setdefault(name, cell)):
                columns[name] = cell
            elif name in data.variables and not is_gap(cell) and cell_key(cell) != cell_key(known):
                raise AutomedError(
                    f'The variable "{name}" has several values for {sample.path}: {known}, {cell}. '
                    "Give all its rows the same, or choose rows with data.where."
                )
    return columns


def _told_apart(entries: Sequence[Entry], crops: bool) -> Sequence[Entry]:
    """The entries, with an `occurrence` wherever rows mean different things by one image."""
    in_manifest = any(e.sample.case and e.sample.case.kind == "manifest" for e in entries)
    if not (crops or in_manifest or any(entry.sample.view for entry in entries)):
        return entries
    rows = defaultdict(list)
    for entry in entries:
        rows[entry.table, entry.row].append(entry.sample.path)
    others = {row: tuple(paths) for row, paths in rows.items()}

    def meaning(entry: Entry) -> tuple[tuple[str, ...], tuple[str, ...]]:
        masks = tuple(sorted(map(str, entry.sample.masks))) if crops else ()
        if (case := entry.sample.case) and case.kind == "manifest":
            return masks, (case.name,)
        return masks, others[entry.table, entry.row] if entry.sample.view else ()

    meanings = defaultdict(set)
    for entry in entries:
        meanings[entry.sample.path].add(meaning(entry))

    def named(entry: Entry) -> Entry:
        every = sorted(meanings[entry.sample.path])
        if len(every) == 1:
            return entry
        names = ["+".join(m.replace("\\", "/").rpartition("/")[2] for m in e[0]) for e in every]
        place = every.index(meaning(entry))
        name = names[place] if all(names) and len(set(names)) == len(names) else str(place + 1)
        return entry.with_sample(occurrence=name)

    return list(map(named, entries))


def _joint_label(one: str, other: str, data: Data) -> str:
    if one == other or data.task != "multi_label":
        return one
    return as_list([*names_in(one), *names_in(other)])


def _check_repeat(first: Entry, again: Entry, data: Data) -> None:
    old, new = first.sample, again.sample
    start = f"{again.table}, row {again.row}: {old.path}"
    adds_up = data.task == "multi_label" and not isinstance(data.label_column, tuple)
    if folded(old.label) != folded(new.label) and not adds_up:
        way_out = (
            'If they are two lesions, set preprocess.crop = "mask".'
            if old.masks != new.masks
            else 'If it has both, set data.task = "multi_label".'
        )
        raise AutomedError(
            f'{start} has two labels, "{old.label}" and "{new.label}". {way_out} Else data.labels '
            "can merge or drop labels, and data.where can choose rows."
        )
    if old.part and new.part and old.part != new.part:
        raise AutomedError(f"{start} is in two parts, {old.part} and {new.part}. Keep one.")
    if is_known(old) and is_known(new) and folded(old.patient or "") != folded(new.patient or ""):
        raise AutomedError(f"{start} is listed for two patients. Keep one row.")
