"""data.labels, and each label as the text that targets read."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from automed.errors import AutomedError
from automed.ingest.label_lists import (
    NO_LABELS,
    as_list,
    from_answers,
    is_answer,
    names_in,
    read_lists,
)
from automed.ingest.manifest import Sample
from automed.ingest.spelling import cell_key, is_blank
from automed.ingest.wording import counted, quoted, some
from automed.recipe.data import Data
from automed.targets.tasks import are_measurements

_ANY_OTHER = "*"
Renamer = Callable[[str], str | bool]


def how_to_drop(label: str) -> str:
    """The advice that leaves a class out, whether it comes from a folder or a table."""
    return f"drop it with data.labels = {{ {json.dumps(label, ensure_ascii=False)} = false }}"


def check_labels_named(samples: Sequence[Sample], data: Data) -> None:
    """Refuse a name in data.labels that the data lacks."""
    if not data.labels:
        return
    labels = {sample.label for sample in samples}
    names = {name for each in _lists(samples, data).values() for name in each}
    if isinstance(data.label_column, tuple):
        labels = names = {cell for sample in samples for cell in _answers(sample, data).values()}
    known = {*map(cell_key, labels | names), ""}
    for name in data.labels:
        if name != _ANY_OTHER and cell_key(name) not in known:
            raise AutomedError(
                f'data.labels names "{name}", which is no label of the data. The labels are '
                f"{quoted(sorted(names or labels))}."
            )


def relabelled(samples: Sequence[Sample], data: Data) -> tuple[list[Sample], list[str]]:
    """The samples that data.labels keeps, under the labels that it gives, and what to say of it."""
    renamed = renamer(data.labels)
    if isinstance(data.label_column, tuple):
        return [_labelled(sample, _of_columns(sample, data, renamed)) for sample in samples], []
    lists, named = _lists(samples, data), set(map(cell_key, data.labels))

    def new_label(label: str) -> str | bool:
        if label not in lists or (len(lists[label]) != 1 and cell_key(label) in named):
            return renamed(label)
        return as_list(name for name in map(renamed, lists[label]) if isinstance(name, str))

    new = {label: new_label(label) for label in sorted({s.label for s in samples})}
    are_single = all(lists.values()) and all(len(names_in(str(n))) < 2 for n in new.values())
    if data.task == "auto" and lists and are_single:
        new = {old: name != NO_LABELS and name for old, name in new.items()}  # classes are left
    kept = [_labelled(s, n) for s in samples if isinstance(n := new[s.label], str)]
    singles = {name: renamed(name) for each in lists.values() for name in each} if lists else new
    changes = [f'"{old}" as "{name}"' for old, name in singles.items() if name and name != old]
    notes = [f"data.labels reads {some(changes, 10)}."] if changes else []
    if dropped := [label for label, name in new.items() if name is False]:
        count = counted(len(samples) - len(kept), "image")
        notes.append(f"data.labels drops {count} labelled {quoted(dropped, 10)}.")
    if loose := [old for old, names in lists.items() if len(names) > 1 and "|" not in old]:
        notes.append(
            f'Labels such as "{min(loose)}" are read as lists. To keep each as one class, set '
            'data.task = "classes".'
        )
    return kept, notes


def check_none_blank(samples: Sequence[Sample]) -> None:
    """Refuse rows that have no label."""
    blank = [sample for sample in samples if sample.row.table and is_blank(sample.label)]
    if blank:
        table = blank[0].row.table
        rows = list(dict.fromkeys(s.row.number for s in blank if s.row.table == table))
        labels, other = {s.label for s in samples}, 'give them a class, as in { "" = "0" }'
        if are_measurements(labels):
            other = "fill them in"
        elif any(len(names_in(label)) > 1 for label in labels):
            other = f'keep them as cases with no finding, by {{ "" = "{NO_LABELS}" }}'
        raise AutomedError(
            f"{table} has a blank label for {blank[0].path}, in row {some(rows)}. "
            f'Drop such rows with data.labels = {{ "" = false }}, or {other}.'
        )


def _labelled(sample: Sample, label: str) -> Sample:
    return sample if label == sample.label else replace(sample, label=label)


def _lists(samples: Sequence[Sample], data: Data) -> dict[str, list[str]]:
    """Unless the recipe asks for several labels, a folder's name is one, and so is what "*" is."""
    if _ANY_OTHER in data.labels and data.task == "auto":
        return {}
    labels = {s.label for s in samples if s.case and s.case.kind == "manifest"}
    if labels and data.task == "auto" and not any("|" in label for label in labels):
        return {}
    written = (s for s in samples if s.row.table or s.item or data.task == "multi_label")
    return read_lists({sample.label for sample in written}, data)


def renamer(names: Mapping[str, str | bool]) -> Renamer:
    """A function that gives a label its new name under data.labels, or false to drop it."""
    # "*" leaves alone a blank, and a label that already has one of the new names.
    given: dict[str, str | bool] = {"": ""}
    given |= {cell_key(n): n for n in names.values() if isinstance(n, str)}
    given |= {cell_key(old): new for old, new in names.items()}

    def renamed(label: str) -> str | bool:
        if label in names or not names:  # "NA" may be meant apart from other blanks
            return names.get(label, label)
        return given.get(cell_key(label), names.get(_ANY_OTHER, label))

    return renamed


def _answers(sample: Sample, data: Data) -> dict[str, str]:
    return {column: sample.row.cell(column) or "" for column in data.label_column or ()}


def _of_columns(sample: Sample, data: Data, renamed: Renamer) -> str:
    answers = {name: str(renamed(cell) or "") for name, cell in _answers(sample, data).items()}
    for column, cell in answers.items():
        if not is_answer(cell):
            written = json.dumps(cell, ensure_ascii=False)
            raise AutomedError(
                f'{sample.row}: "{cell}" in the column "{column}" is neither yes '
                f"nor no. Say what it means with data.labels = {{ {written} = false }} for "
                'unknown, or with "1" or "0" in the place of false.'
            )
    return from_answers(answers)
