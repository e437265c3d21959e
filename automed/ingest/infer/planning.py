"""From a study's files and the user's settings to a plan."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from automed.errors import AutomedError
from automed.ingest.infer import masks
from automed.ingest.infer.follow_up import as_survival, outcomes_in
from automed.ingest.infer.headings import asked_for
from automed.ingest.infer.label_columns import plainly_labels
from automed.ingest.infer.labels import with_labels
from automed.ingest.infer.parts import parts_by_name
from automed.ingest.infer.sites import sites_by_table
from automed.ingest.infer.tables import joined_tables, none_found, not_joined, with_named_columns
from automed.ingest.manifest import Finding, Setting
from automed.ingest.matching import ImageIndex
from automed.ingest.plan import Plan, Purpose, Table
from automed.ingest.scan import Scan
from automed.ingest.spelling import place_of_measure
from automed.ingest.wording import counted
from automed.recipe.data import Data
from automed.targets.tasks import MOST_NUMBERED_CLASSES, task_of
from automed.text.numerals import is_number

_COVERS = 0.9
_FEWEST_PATIENTS = 10
"""Fewer rows of many images each, with no labels, describe classes or sites."""


def infer(scan: Scan, data: Data, purpose: Purpose) -> Plan:
    """Guess whatever the settings leave open, or refuse where two readings are plausible."""
    data = with_named_columns(data, scan.sheets, purpose)
    index = ImageIndex(scan.root, scan.listing, data.pattern)
    plan = Plan(data, purpose, scan, index)
    tables = joined_tables(plan)
    own = [table for table in tables if table.sheet in scan.given]
    if scan.given and not own:
        raise not_joined(max(scan.given, key=lambda sheet: len(sheet.rows)), index)
    if scan.given and purpose.labelled and not any(table.join.finds_images for table in own):
        raise none_found(own[0])
    masks.set_aside(plan, [table for table in own if table.join.finds_images] or own, tables)
    if purpose.labelled and not data.segments:
        _with_labels_or_follow_up(plan, own or tables, tables)
    if plan.data.segments or not purpose.labelled:
        _without_labels(plan, own, tables)
    has_parts = purpose.for_training
    main = {table.sheet for table in plan.tables}
    others = [table for table in tables if table.join.finds_images and table.sheet not in main]
    if not (has_parts and (data.split_column or not scan.given)):  # the user chose a table
        others = [t if has_parts and t in own else replace(t, split=None) for t in others]
    labels = {p: n for t in plan.tables for p, n in t.labels_by_image.items()} | {**plan.unlisted}
    sides = [table for table in others if _covers_samples(table, labels, data)]
    plan.tables, plan.side_tables = (
        [replace(table, rows_are_cases=_rows_are_cases(table, labels, data)) for table in each]
        for each in (plan.tables, sides)
    )
    if has_parts:
        parts_by_name(plan, others, list(labels))
    sites_by_table(plan)
    plan.guessed = dict(_guessed_columns(plan)) | plan.guessed
    plan.findings[:0] = _unused(plan)
    return plan


def _with_labels_or_follow_up(plan: Plan, main: Sequence[Table], tables: Sequence[Table]) -> None:
    """A time beside an event is the label, unless the study plainly has another."""
    data, sheets = plan.data, [table.sheet for table in tables if table.join.finds_images]
    outcomes = outcomes_in(sheets, data)
    parts = {name for each in outcomes for name in each}
    if outcomes and data.task == "auto" and not (data.label_column or data.event_column):
        trial = replace(plan, guessed={}, notes=[], findings=[])
        others = (name for sheet in sheets for name in sheet.header if name not in parts)
        is_headed = any(map(plainly_labels, others))
        with suppress(*[] if is_headed else [AutomedError]):
            with_labels(trial, main)
            if is_headed or not any(table.labels for table in trial.tables):
                plan.notes.append(f"To learn the time to an event instead, set {outcomes[0]}.")
                outcomes = []
    if outcomes:
        plan.data = as_survival(outcomes, data, sheets)
        for key, name in outcomes[0]._asdict().items():
            if name and name != getattr(data, key):
                plan.guessed[key] = Setting(name, "a time stands beside an event")
    with_labels(plan, main)


def _without_labels(plan: Plan, own: Sequence[Table], tables: Sequence[Table]) -> None:
    """Every image is a sample. Only rows can say that some are views of one case, or lesions."""
    scan, purpose = plan.scan, plan.purpose
    found = [table for table in own or tables if table.join.finds_images]
    with_views = [table for table in found if table.views or table.join.leading[1:]]
    chosen = (found or own) if own else with_views or [table for table in found if table.masks]
    if purpose.is_draft:  # the likeliest table of labels leads, so that its columns can be copied
        chosen = sorted(found, key=lambda t: -len(t.join.paths))[:1]
    plan.tables = chosen if purpose.for_training else [replace(t, split=None) for t in chosen]
    if scan.listing and not ((plan.data.views or purpose.labelled) and chosen):
        listed = {path for table in chosen for path in table.join.paths}.union(plan.set_aside)
        foreign = scan.listing.foreign * (not purpose.labelled)  # each will get its error
        every = (*scan.listing.images, *foreign)
        plan.unlisted = {path: "" for path in every if path not in listed}
    if not (plan.tables or plan.unlisted):
        raise AutomedError(f"{scan.root} holds no images that automed reads.")


def _covers_samples(table: Table, labels: dict[str, str], data: Data) -> bool:
    """Whether a table without labels is about the samples. One of boxes on a few of them is not."""
    is_asked = any(place_of_measure(name, table.sheet.header) for name in asked_for(data))
    tells = is_asked or any(at is not None for at in (table.patient, table.split, table.site))
    covered = len(labels.keys() & table.join.paths)
    return covered > 0 and (tells or covered >= _COVERS * len(labels))


def _guessed_columns(plan: Plan) -> Iterator[tuple[str, Setting]]:
    """The settings that would name what was found, where one setting serves all the tables."""
    every = (*plan.tables, *plan.side_tables)
    if plan.tables and not plan.data.join:
        join = plan.tables[0].join
        if all(table.join.setting == join.setting for table in plan.tables):
            reason = "together they find" if len(join.ways) > 1 else "its cells find"
            yield "join", Setting(join.setting, f"{reason} each row's images")
    for role in ("patient", "site", "split", "mask"):
        tables = (table for table in every if not (role == "patient" and table.stands_in))
        names = {name for table in tables for name in table.headings(role)}
        if len(names) == 1 and not plan.data.columns_for(role):
            by_cells = f"its heading or its cells name {role}s"
            reason = "its heading is a usual one" if role in ("patient", "site") else by_cells
            yield f"{role}_column", Setting(names.pop(), reason)


def _unused(plan: Plan) -> list[Finding]:
    scan = plan.scan
    if not scan.listing:
        return []
    used = {table.sheet.file for table in (*plan.tables, *plan.side_tables)} | set(plan.lists)
    found = [*scan.unreadable, *(plan.index.name(str(sheet.file)) for sheet in scan.sheets)]
    tables = [p for p in dict.fromkeys(found) if scan.root / p not in used and p[-4:] != ".txt"]
    others = [p for p in scan.listing.others if scan.root / p not in used and p not in tables]
    message = (
        f"Not used: {counted(len(tables), 'table')} in which automed found no labels, patients or "
        "parts for these images. To use one, give it as the data."
    )
    unused = [Finding("skipped", message, tuple(tables))] * bool(tables)
    return replace(scan.listing, others=others).findings() + unused


def _rows_are_cases(table: Table, labels: Mapping[str, str], data: Data) -> bool:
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
