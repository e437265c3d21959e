"""Samples from the rows of label tables."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from automed.data.dataset import Dataset, Finding, Part, Sample
from automed.data.sources.columns import (
    find_column,
    identifies,
    named,
    plain,
    rank,
    stands_in_for_patient,
)
from automed.data.sources.listing import excluded_findings, is_excluded
from automed.data.sources.locating import Locator
from automed.data.sources.names import (
    counted,
    folded,
    is_blank,
    is_split,
    part_mentioned,
    part_named,
    some,
)
from automed.data.sources.tables import Sheet
from automed.errors import AutomedError
from automed.recipe.data import Data

ONE_LABEL = "automed does not handle multi-label data yet: give each image one label."


@dataclass(frozen=True)
class _Places:
    """Where a table keeps what."""

    path: int
    label: int | None
    patient: int | None
    split: int | None


def from_tables(tables: Sequence[Sheet], locator: Locator, data: Data) -> Dataset:
    """The samples of one table, or of one table for each part."""
    samples: dict[str, Sample] = {}
    repeated, excluded, findings = [], [], []
    for table in tables:
        places = _places(table, data, labelled=True)
        findings += _rival_labels(table, places, data) + _stand_in(table, places, data)
        whole = part_mentioned(table.file.stem) if len(tables) > 1 else None
        for number, sample in _samples(table, places, locator):
            if is_excluded(sample.path, data.exclude):
                excluded.append(sample.path)
                continue
            sample = replace(sample, part=sample.part or whole)
            if (first := samples.setdefault(sample.path, sample)) is not sample:
                _check_repeat(f"{table.file}, row {number}", first, sample)
                samples[sample.path] = replace(first, patient=first.patient or sample.patient)
                repeated.append(sample.path)
    if repeated:
        message = f"Counted once: {counted(len(repeated), 'repeated row')} of the table."
        findings.append(Finding("repeated_rows", message, tuple(sorted(set(repeated)))))
    found = _with_parts_of_folders([samples[path] for path in sorted(samples)])
    _check_one_label(tables[0], {sample.label for sample in found})
    return Dataset(tuple(found), (*findings, *excluded_findings(excluded)))


def unlabelled_rows(
    table: Sheet, locator: Locator, data: Data, split: bool = False
) -> list[Sample]:
    """A sample for each file in a table, in its order. With `split`, also its part."""
    places = _places(table, data, labelled=False)
    rows = _samples(table, places if split else replace(places, split=None), locator)
    return [sample for _, sample in rows if not is_excluded(sample.path, data.exclude)]


def check_some_exist(dataset: Dataset, table: Sheet, locator: Locator) -> None:
    """Refuse a table none of whose images is found: the folder is wrong, not the files."""
    if dataset.samples and not any(os.path.exists(s.file) for s in dataset.samples):  # noqa: PTH110
        raise AutomedError(
            f"None of the images in {table.file} is under {locator.root}; they are all missing: "
            f"{some([sample.path for sample in dataset.samples], 3)}. Set data.images to their "
            "folder, or data.path_column to the column of paths."
        )


def _places(table: Sheet, data: Data, labelled: bool) -> _Places:
    file, header = str(table.file), table.header
    if not header:
        raise AutomedError(f'{file} has no header. Start it with a row such as "path,label".')
    if not table.rows:
        raise AutomedError(f"{file} has no rows below its header. List one image to a row.")
    if not labelled:  # the recipe's names describe the table of labels, which this may not be
        keys = set(map(plain, header))
        gone = [r for r in ("path", "patient", "split") if plain(named(r, data) or "") not in keys]
        data = data.model_copy(update={f"{role}_column": None for role in gone})
    path = find_column("path", header, data, file)
    if path is None:
        raise _no_column("path", table)
    rest = ["" if at == path else name for at, name in enumerate(header)]
    patient = find_column("patient", header if data.patient_column else rest, data, file)
    label = find_column("label", rest, data, file) if labelled else None
    if labelled and label is None:
        _check_not_one_hot(table)
        raise _no_column("label", table)
    if data.split_column is None:  # "phase" or "set" is the split only if its values say so
        rest = [
            name if at != label and _may_be_split(table, at) else "" for at, name in enumerate(rest)
        ]
    return _Places(path, label, patient, find_column("split", rest, data, file))


def _may_be_split(table: Sheet, at: int) -> bool:
    sureness = rank("split", table.header[at])
    values = set() if sureness is None else {cells[at] for _, cells in table.rows} - {""}
    return bool(values) and (sureness == 0 or any(map(part_named, values)))


def _no_column(role: str, table: Sheet) -> AutomedError:
    names = some([f'"{name}"' for name in table.header if name], 20)
    return AutomedError(
        f'{table.file} has no column of {role}s that automed knows. Call one "{role}", or name '
        f"it with data.{role}_column. The columns are {names}."
    )


def _rival_labels(table: Sheet, places: _Places, data: Data) -> list[Finding]:
    rivals = [name for name in table.header if rank("label", name) is not None]
    if data.label_column or places.label is None or len(rivals) < 2:
        return []
    message = (
        f'The labels come from the column "{table.header[places.label]}", of {some(rivals)}. '
        "data.label_column chooses another."
    )
    return [Finding("columns", message)]


def _stand_in(table: Sheet, places: _Places, data: Data) -> list[Finding]:
    name = "" if places.patient is None or data.patient_column else table.header[places.patient]
    message = (
        f'The table names no patients. Where DICOM headers don\'t either, its column "{name}" '
        "stands in, and one person with several of those may fall on both sides of the split."
    )
    return [Finding("stand_in", message)] if stands_in_for_patient(name) else []


def _samples(table: Sheet, places: _Places, locator: Locator) -> list[tuple[int, Sample]]:
    for role, at in (("path", places.path), ("label", places.label), ("split", places.split)):
        if at is not None and (blank := [n for n, cells in table.rows if is_blank(cells[at])]):
            first = dict(table.rows)[blank[0]][places.path]
            raise AutomedError(
                f'{table.file} has a blank {role} (column "{table.header[at]}") in row '
                f"{some(blank)}{f', first for {first}' if first else ''}. Fill it in, or remove "
                "the row."
            )
    taken = (places.path, places.label, places.patient, places.split)
    others = {
        name: at
        for at, name in enumerate(table.header)
        if name and at not in taken and not identifies(name)
    }
    parts = _parts(table, places.split)
    hint = part_mentioned(table.file.stem)
    samples = []
    for number, cells in table.rows:
        label = "" if places.label is None else _whole(cells[places.label])
        patient = None if places.patient is None else _whole(cells[places.patient]) or None
        part = None if places.split is None else parts[cells[places.split]]
        columns = {name: cells[at] for name, at in others.items()}
        for file in locator.locate(cells[places.path], table.file, label, part or hint):
            samples.append(
                (number, Sample(locator.name(file), file, label, patient, part, columns))
            )
    return samples


def _whole(cell: str) -> str:
    """pandas writes 1 as 1.0 once a column has a gap."""
    return cell[:-2] if re.fullmatch(r"-?(0|[1-9]\d*)\.0", cell) else cell


def _parts(table: Sheet, at: int | None) -> dict[str, Part | None]:
    parts: dict[str, Part | None] = {}
    for number, cells in table.rows:
        if at is not None and cells[at] not in parts:
            parts[cells[at]] = part_named(cells[at])
            if parts[cells[at]] is None:
                raise AutomedError(
                    f'{table.file}, row {number}: the split "{cells[at]}" is not train, validation '
                    f'or test. Write one of those, or rename the column "{table.header[at]}".'
                )
    return parts


def _with_parts_of_folders(samples: list[Sample]) -> list[Sample]:
    """Where the table gives no split but its images lie in train and test folders, those."""
    if any(sample.part for sample in samples):
        return samples
    folders = [sample.path.rpartition("/")[0] for sample in samples]
    parts = {f: next(filter(None, map(part_named, f.split("/"))), None) for f in set(folders)}
    found = {parts[f] for s, f in zip(samples, folders, strict=True) if os.path.exists(s.file)}  # noqa: PTH110
    if None in found or not is_split(found):
        return samples
    # A missing image has no folder. It is reported or skipped, whichever part it is in.
    return [replace(s, part=parts[f] or "train") for s, f in zip(samples, folders, strict=True)]


def _check_repeat(where: str, first: Sample, again: Sample) -> None:
    if folded(first.label) != folded(again.label):
        raise AutomedError(
            f'{where}: {first.path} has two labels, "{first.label}" and "{again.label}". '
            + ONE_LABEL
        )
    if first.part != again.part:
        raise AutomedError(
            f"{where}: {first.path} is in two parts, {first.part} and {again.part}. Keep one."
        )
    if first.patient and again.patient and folded(first.patient) != folded(again.patient):
        raise AutomedError(f"{where}: {first.path} is listed for two patients. Keep one row.")


def _check_one_label(table: Sheet, labels: set[str]) -> None:
    known = set(map(folded, labels))
    for label in sorted(labels):
        pieces = {folded(piece) for piece in re.split(r"\s*[,+&]\s*", label)}
        joined = any(len(p) > 1 and p <= known for p in (pieces, set(map(folded, label.split()))))
        if joined or re.search(r"\S\s*[|;]\s*\S|^[\[{(].*,.*[\]})]$", label):
            raise AutomedError(f'{table.file}: "{label}" is several labels at once. {ONE_LABEL}')


def _check_not_one_hot(table: Sheet) -> None:
    flags = [
        at
        for at in range(len(table.header))
        if {_whole(cells[at]) for _, cells in table.rows} - {"", "0", "-1"} == {"1"}
    ]
    if any(sum(_whole(cells[at]) == "1" for at in flags) > 1 for _, cells in table.rows):
        raise AutomedError(
            f"{table.file} has a column for each of several labels "
            f"({some([table.header[at] for at in flags])}). {ONE_LABEL} To learn one of these "
            "columns, name it with data.label_column."
        )
