"""Whether the images that one row names are one case."""

from collections import Counter
from collections.abc import Mapping

from automed.ingest.plan import Table
from automed.recipe.data import Data
from automed.targets.tasks import MOST_NUMBERED_CLASSES, task_of
from automed.text.numerals import is_number

_FEWEST_PATIENTS = 10
"""Fewer rows of many images each, with no labels, describe classes or sites."""


def rows_are_cases(table: Table, labels: Mapping[str, str], data: Data) -> bool:
    """Whether rows are cases: not if each holds all of a class, as in a legend of the folders."""
    if table.patient is not None or table.join.leading[1:] or not any(labels.values()):
        return True
    rows = [found for found in table.join.images if found]
    if not table.labels and len(rows) < _FEWEST_PATIENTS:
        return False
    parts = [cells[table.split] if table.split is not None else "" for _, cells in table.sheet.rows]
    kinds = Counter(
        (labels.get(found[0], ""), part)
        for found, part in zip(table.join.images, parts, strict=True)
        if found
    )
    names = {label for label, _ in kinds}
    are_codes = all(
        n.isdecimal() and int(n) <= min(len(names), MOST_NUMBERED_CLASSES) for n in names
    )
    are_measured = task_of(list(names), Data(task=data.task)).needs_regressor or (
        all(map(is_number, names)) and not are_codes
    )
    return are_measured or len(kinds) < max(len(rows), 2)
