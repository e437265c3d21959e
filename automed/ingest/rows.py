"""Rows that list one image twice, and what is wrong with a row."""

from collections.abc import Sequence
from dataclasses import replace

from automed.arrays import grouped
from automed.errors import AutomedError, suggestion
from automed.ingest.label_lists import as_list, names_in
from automed.ingest.manifest import NO_ROW, Finding, Sample, is_known
from automed.ingest.spelling import cell_key, folded, is_blank
from automed.ingest.wording import counted
from automed.recipe.data import Data
from automed.text.numerals import is_gap

_ADD_A_TABLE = "Give a table of the images or patients that has it, or put one in their folder."


def no_part(table: str, row: int, *, column: str, cell: str) -> str:
    """The message for a row whose split names no part."""
    if is_blank(cell):
        start = f'{table} has a blank split (column "{column}") in row {row}'
    else:
        start = f'{table}, row {row}: the split "{cell}" is no part'
    return (
        f"{start}. Write train, validation or test, keep only such rows with data.where, or rename "
        f'the column "{column}".'
    )


def deduplicated(
    samples: Sequence[Sample], data: Data, crops: bool
) -> tuple[list[Sample], list[Finding]]:
    """A sample for each image, without its row, and any that one table repeats.

    An image is several samples where its rows make it part of several cases: beside other views
    or, if the model `crops`, with other masks.
    """
    firsts: dict[tuple[str, str], Sample] = {}
    repeated = []
    for sample in _with_occurrences(samples, crops):
        name = sample.path, sample.occurrence
        if (first := firsts.setdefault(name, sample)) is sample:
            continue
        _check_repeat(first, sample, data)
        firsts[name] = replace(
            first,
            label=_joint_label(first.label, sample.label, data),
            patient=first.patient or sample.patient,
            part=first.part or sample.part,
            columns=joint_columns([first, sample], data),
            masks=tuple(dict.fromkeys(first.masks + sample.masks)),
        )
        if first.row.table == sample.row.table:
            repeated.append(first.path)
    message = f"Counted once: {counted(len(repeated), 'repeated row')} of the table."
    findings = [Finding("repeated_rows", message, tuple(sorted(set(repeated))))] * bool(repeated)
    return [s if s.row is NO_ROW else replace(s, row=NO_ROW) for s in firsts.values()], findings


def check_variables(samples: Sequence[Sample], data: Data) -> None:
    """Refuse data that lacks a column of data.variables."""
    for name in data.variables if samples else ():
        if not any(name in sample.columns for sample in samples):
            header = {column for sample in samples for column in sample.row.cells}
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


def _with_occurrences(samples: Sequence[Sample], crops: bool) -> Sequence[Sample]:
    """The samples, with an `occurrence` wherever rows mean different things by one image."""
    in_manifest = any(s.case and s.case.kind == "manifest" for s in samples)
    if not (crops or in_manifest or any(sample.view for sample in samples)):
        return samples
    rows = grouped(((s.row.table, s.row.number), s.path) for s in samples)
    others = {row: tuple(paths) for row, paths in rows.items()}

    def meaning(sample: Sample) -> tuple[tuple[str, ...], tuple[str, ...]]:
        masks = tuple(sorted(map(str, sample.masks))) if crops else ()
        if (case := sample.case) and case.kind == "manifest":
            return masks, (case.name,)
        return masks, others[sample.row.table, sample.row.number] if sample.view else ()

    meanings = grouped((sample.path, meaning(sample)) for sample in samples)

    def named(sample: Sample) -> Sample:
        every = sorted(set(meanings[sample.path]))
        if len(every) == 1:
            return sample
        names = ["+".join(m.replace("\\", "/").rpartition("/")[2] for m in e[0]) for e in every]
        place = every.index(meaning(sample))
        name = names[place] if all(names) and len(set(names)) == len(names) else str(place + 1)
        return replace(sample, occurrence=name)

    return list(map(named, samples))


def _joint_label(one: str, other: str, data: Data) -> str:
    if one == other or data.task != "multi_label":
        return one
    return as_list([*names_in(one), *names_in(other)])


def _check_repeat(old: Sample, new: Sample, data: Data) -> None:
    start = f"{new.row}: {old.path}"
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
