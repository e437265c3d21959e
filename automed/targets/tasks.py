"""The tasks, and which of them some labels or a stored description call for."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from automed.errors import AutomedError
from automed.recipe.data import Data
from automed.targets.base import Target
from automed.targets.classes import Classes
from automed.targets.multi_label import MultiLabel
from automed.targets.ordinal import Ordinal
from automed.targets.regression import Regression
from automed.targets.segmentation import Segmentation
from automed.targets.spelling import SEPARATOR, are_times_to_events
from automed.targets.survival import Survival
from automed.text.numerals import is_number

TASKS: dict[str, type[Target]] = {
    each.task_name: each
    for each in (Classes, MultiLabel, Ordinal, Regression, Survival, Segmentation)
}
MOST_NUMBERED_CLASSES = 20
_SPACED_NUMBERS = re.compile(r"\d\s+\d{1,2}\b")


def task_of(labels: Sequence[str], data: Data) -> type[Target]:
    """The task that the recipe names, or else that the labels show."""
    task = _evident_task(set(labels), data) if data.task == "auto" else TASKS[data.task]
    for key, given, needed in (
        ("order", data.order and task is not Segmentation, Ordinal),
        ("positive", data.positive, Classes),
        ("event_column", data.event_column, Survival),
        ("start_column", data.start_column, Survival),
        ("label_column, as a list,", _has_label_columns(data), MultiLabel),
    ):
        if given and task is not needed:
            raise AutomedError(
                f'[data] {key} is for the task "{needed.task_name}", and this one is '
                f'"{task.task_name}". Leave it out, or set data.task = "{needed.task_name}".'
            )
    return task


def target_of(labels: Sequence[str], data: Data) -> Target:
    """The target of a data set's tidied labels."""
    return task_of(labels, data).of(labels, data)


def read_target(description: Mapping[str, Any]) -> Target:
    """The target that a results.json or a model.json describes."""
    return TASKS[description["task"]].read(description)


def are_measurements(labels: Collection[str]) -> bool:
    """Whether distinct labels are mostly numbers, and too many to be classes. "3 12" is a list."""
    numbers = sum(is_number(each) and not _SPACED_NUMBERS.search(each) for each in labels)
    return numbers > max(MOST_NUMBERED_CLASSES, len(labels) / 2)


def _evident_task(labels: set[str], data: Data) -> type[Target]:
    if data.order:
        return Ordinal
    if data.event_column or are_times_to_events(labels):
        return Survival
    if _has_label_columns(data) or "" in labels or any(SEPARATOR in each for each in labels):
        return MultiLabel
    return Regression if are_measurements(labels) else Classes


def _has_label_columns(data: Data) -> bool:
    return isinstance(data.label_column, tuple) and len(data.label_column) > 1
