"""The data's own split: from a column, or from the names of its tables or folders."""

import os
from collections.abc import Sequence
from pathlib import Path

from automed.ingest.infer.headings import find_column, rank
from automed.ingest.manifest import Part
from automed.ingest.part_names import is_split, part_named, part_of_folder
from automed.ingest.paths import folder_of
from automed.ingest.plan import Plan, Table
from automed.ingest.tables.sheets import Sheet
from automed.ingest.wording import some
from automed.recipe.data import Data

_MOST_SPELLINGS = 10


def split_column(sheet: Sheet, free: Sequence[int], data: Data) -> int | None:
    """The column named as a split. "phase" or "set" must hold a part's name, others only those."""
    few = [at for at in free if 0 < len(sheet.values(at)) < _MOST_SPELLINGS]
    parts = {at: set(map(part_named, sheet.values(at))) for at in few}
    filled = (at for at in free if sheet.values(at))
    likely = [at for at in filled if rank("split", sheet.header[at]) == 0 or any(parts.get(at, ()))]
    found = find_column("split", sheet, data, among=likely)
    if found is not None or data.split_column:
        return found
    only = [at for at, named in parts.items() if None not in named and is_split(named)]
    return only[0] if len(only) == 1 else None


def parts_by_name(plan: Plan, others: Sequence[Table], samples: Sequence[str]) -> None:
    """Give the plan the parts that tables of labels, bare lists or else folders are named for."""
    if plan.parts:  # class folders have them
        return
    named, lists = {t.sheet.part for t in plan.tables}, [t for t in others if t.sheet.part]
    listed = [(p, t.sheet.part) for t in lists for p in set(t.join.paths).intersection(samples)]
    by_lists, by_folders = dict(listed), _by_folders(plan.index.root, samples)
    are_a_split = len(by_lists) == len(listed) and is_split(by_lists.values())
    if len(named) > 1:  # beside a table for the test, one with no part is for training
        rest: Part | None = None if "train" in named else "train"
        found = {path: t.sheet.part or rest for t in plan.tables for path in t.join.paths}
        source = "the names of the tables"
    elif any(table.split is not None for table in (*plan.tables, *plan.side_tables)):
        return
    elif are_a_split and (len(by_lists) == len(samples) or not by_folders):
        found, source = by_lists, some([table.sheet.name for table in lists])
        plan.lists = [table.sheet.file for table in lists]
    else:
        found, source = by_folders, "the names of the folders"
    plan.parts = {path: part for path, part in found.items() if part}
    plan.notes += [f"The parts come from {source}."] * bool(found)


def _by_folders(root: Path, samples: Sequence[str]) -> dict[str, Part | None]:
    """A missing image has no folder. It is reported or skipped, whichever part it is in."""
    found = {path: part_of_folder(folder_of(path)) for path in samples}
    loose = (root / path for path, part in found.items() if not part)
    if not is_split(found.values()) or any(map(os.path.exists, loose)):
        return {}
    return {path: part or "train" for path, part in found.items()}
