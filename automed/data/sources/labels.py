"""From what the data lists to samples: data.where, data.labels, and one entry for each image."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from automed.data.dataset import Dataset, Finding, Sample
from automed.data.sources.columns import place_of
from automed.data.sources.names import counted, folded, is_blank, quoted, some, whole
from automed.errors import AutomedError, suggestion
from automed.recipe.data import Data

ONE_LABEL = "automed does not handle multi-label data yet: give each image one label."
_ANY_OTHER = "*"
_BUILT_IN = ("label", "split", "folder")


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


def how_to_drop(label: str) -> str:
    """The advice that leaves a class out, whether it comes from a folder or a table."""
    return f"drop it with data.labels = {{ {json.dumps(label, ensure_ascii=False)} = false }}"


def settled(entries: Sequence[Entry], data: Data, spare_labels: bool) -> Dataset:
    """The samples that the recipe keeps, each once and under the label that it gives them."""
    if not spare_labels:
        _check_keys(data.labels, {entry.sample.label for entry in entries})
    kept = selected(entries, data)
    notes = []
    if data.where:
        notes.append(f"data.where keeps {_images(kept):,} of {counted(_images(entries), 'image')}.")
    kept, changes = _relabelled(kept, data.labels)
    if fault := next((entry.fault for entry in kept if entry.fault), None):
        raise AutomedError(fault)
    _check_none_blank(kept)
    samples, repeated = _each_once(kept)
    _check_one_label(kept)
    findings = []
    if repeated:
        message = f"Counted once: {counted(len(repeated), 'repeated row')} of the table."
        findings.append(Finding("repeated_rows", message, tuple(sorted(set(repeated)))))
    return Dataset(tuple(samples), tuple(findings), notes=(*notes, *changes))


def selected(entries: Sequence[Entry], data: Data) -> list[Entry]:
    """The entries that data.where keeps. Besides columns, it knows label, split and folder."""
    kept = list(entries)
    columns = list(dict.fromkeys(name for e in entries for name in e.cells)) if data.where else []
    for name, values in data.where.items() if entries else ():
        column = next((columns[at] for at in place_of(name, columns)), None)
        if column is None and name not in _BUILT_IN:
            hint = suggestion(name, [*columns, *_BUILT_IN])
            raise AutomedError(f'data.where names "{name}", which is no column. {hint}')

        held = partial(_values, name=name, column=column)
        present = {_key(cell): cell for cell in {c for entry in entries for c in held(entry)}}
        if absent := [value for value in values if _key(value) not in present]:
            raise AutomedError(
                f'data.where: no row has "{absent[0]}" as its {name}. The values are '
                f"{quoted(sorted(present.values()))}."
            )
        wanted = set(map(_key, values))
        kept = [entry for entry in kept if not wanted.isdisjoint(map(_key, held(entry)))]
    return kept


def _values(entry: Entry, name: str, column: str | None) -> list[str]:
    cells = [] if column is None else [entry.cells.get(column, "")]
    if name == "split":
        return [*cells, entry.sample.part or ""]
    return cells or ([entry.sample.label] if name == "label" else entry.sample.path.split("/")[:-1])


def _key(cell: str) -> str:
    return "" if is_blank(cell.strip()) else folded(whole(cell.strip()))


def _images(entries: Sequence[Entry]) -> int:
    return len({entry.sample.path for entry in entries})


def _check_keys(names: Mapping[str, object], labels: set[str]) -> None:
    known = set(map(_key, labels))
    for name in names:
        if name != _ANY_OTHER and _key(name) not in known | {""}:
            raise AutomedError(
                f'data.labels names "{name}", which is no label of the data. The labels are '
                f"{quoted(sorted(labels))}."
            )


def _relabelled(
    entries: list[Entry], names: Mapping[str, str | bool]
) -> tuple[list[Entry], list[str]]:
    if not names:
        return entries, []
    # "*" leaves alone a blank, and a label that already has one of the new names.
    given: dict[str, str | bool] = {"": ""}
    given |= {_key(n): n for n in names.values() if isinstance(n, str)}
    given |= {_key(old): new for old, new in names.items()}
    counts = Counter(entry.sample.label for entry in entries)

    def renamed(label: str) -> str | bool:
        if label in names:  # "NA" may be meant apart from other blanks
            return names[label]
        return given.get(_key(label), names.get(_ANY_OTHER, label))

    new = {label: renamed(label) for label in sorted(counts)}
    kept = [
        replace(entry, sample=replace(entry.sample, label=label))
        for entry in entries
        if isinstance(label := new[entry.sample.label], str)
    ]
    changes = [f'"{old}" as "{name}"' for old, name in new.items() if name and name != old]
    notes = [f"data.labels reads {some(changes, 10)}."] if changes else []
    if dropped := [label for label, name in new.items() if name is False]:
        count = counted(len(entries) - len(kept), "image")
        notes.append(f"data.labels drops {count} labelled {quoted(dropped, 10)}.")
    return kept, notes


def _check_none_blank(entries: Sequence[Entry]) -> None:
    blank = [entry for entry in entries if entry.table and is_blank(entry.sample.label)]
    if blank:
        rows = list(dict.fromkeys(entry.row for entry in blank if entry.table == blank[0].table))
        raise AutomedError(
            f"{blank[0].table} has a blank label for {blank[0].sample.path}, in row {some(rows)}. "
            'Drop such rows with data.labels = { "" = false }, or give them a class, as in '
            '{ "" = "0" }.'
        )


def _each_once(entries: Sequence[Entry]) -> tuple[list[Sample], list[str]]:
    firsts: dict[str, Entry] = {}
    repeated = []
    for entry in entries:
        if (first := firsts.setdefault(entry.sample.path, entry)) is entry:
            continue
        _check_repeat(first, entry)
        old, new = first.sample, entry.sample
        merged = replace(
            old,
            patient=old.patient or new.patient,
            part=old.part or new.part,
            columns={**new.columns, **old.columns},
            masks=tuple(dict.fromkeys(old.masks + new.masks)),
        )
        firsts[old.path] = replace(first, sample=merged)
        if first.table == entry.table:
            repeated.append(old.path)
    return [entry.sample for entry in firsts.values()], repeated


def _check_repeat(first: Entry, again: Entry) -> None:
    old, new = first.sample, again.sample
    start = f"{again.table}, row {again.row}: {old.path}"
    if folded(old.label) != folded(new.label):
        raise AutomedError(
            f'{start} has two labels, "{old.label}" and "{new.label}". {ONE_LABEL} data.labels '
            "can merge or drop labels, and data.where can choose rows."
        )
    if old.part and new.part and old.part != new.part:
        raise AutomedError(f"{start} is in two parts, {old.part} and {new.part}. Keep one.")
    if old.patient and new.patient and folded(old.patient) != folded(new.patient):
        raise AutomedError(f"{start} is listed for two patients. Keep one row.")


def _check_one_label(entries: Sequence[Entry]) -> None:
    tables = {entry.sample.label: entry.table for entry in entries if entry.table}
    known = set(map(folded, tables))
    for label in sorted(tables):
        pieces = {folded(piece) for piece in re.split(r"\s*[,+&]\s*", label)}
        joined = any(len(p) > 1 and p <= known for p in (pieces, set(map(folded, label.split()))))
        if joined or re.search(r"\S\s*[|;]\s*\S|^[\[{(].*,.*[\]})]$", label):
            raise AutomedError(
                f'{tables[label]}: "{label}" is several labels at once. {ONE_LABEL} data.labels '
                f'can merge or drop labels, where "{_ANY_OTHER}" is each that it does not name.'
            )
