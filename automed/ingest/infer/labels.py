"""Where the labels come from: which of a study's tables, or else its class folders."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from automed.errors import AutomedError
from automed.ingest.infer.class_folders import NoClassFolders, add_unlisted, from_folders
from automed.ingest.infer.headings import FOLDERS, named_as_labels, roles_in
from automed.ingest.infer.label_columns import (
    likely_labels,
    no_sure_labels,
    possible_labels,
    sure_labels,
)
from automed.ingest.infer.tables import none_found, not_joined
from automed.ingest.manifest import Finding, Setting
from automed.ingest.plan import Plan, Table
from automed.ingest.spelling import folded, place_of
from automed.ingest.wording import as_setting, some


def with_labels(plan: Plan, tables: Sequence[Table]) -> None:
    """Give the plan its tables of labels, and the labels of any images that they don't list.

    Where there are none, but masks, it gives the task of segmentation instead.
    """
    data, scan = plan.data, plan.scan
    joined = [table for table in tables if table.join.finds_images]
    is_a_column = any(place_of(FOLDERS, sheet.header) for sheet in scan.sheets)
    is_asked = data.label_column == FOLDERS and not is_a_column
    plan.tables = [] if is_asked else _sure_tables(joined if scan.given else tables, plan)
    reason, refusal = "its heading is the surest name for labels", None
    if not plan.tables and scan.listing:
        try:
            from_folders(plan, scan.listing, joined, is_asked=is_asked)
            return
        except NoClassFolders as error:
            refusal = error
    if not plan.tables and not data.label_column:
        plan.tables = [
            replace(t, labels=(at,)) for t in joined if (at := likely_labels(t)) is not None
        ]
        reason = "no other column could hold labels"
    if not plan.tables:
        _as_segmentation(plan, joined, lack=_no_labels(plan, joined, refusal))
        return
    plan.tables = [*plan.tables, *_siblings(plan.tables, joined)]
    _check_tables(plan)
    if scan.listing:
        add_unlisted(plan, scan.listing)
    names = {name for table in plan.tables for name in table.headings("label")}
    if len(names) == 1 and not data.label_column:
        plan.guessed["label_column"] = Setting(name := names.pop(), reason)
        rivals = list(filter(named_as_labels, plan.tables[0].sheet.header))
        if len(rivals) > 1 and name in rivals:
            message = (
                f'The labels come from the column "{name}", of {some(rivals)}. '
                "data.label_column chooses another."
            )
            plan.findings.append(Finding("columns", message))


def _sure_tables(tables: Sequence[Table], plan: Plan) -> list[Table]:
    """The tables that plainly give labels, without any form for a competition's answers."""
    labelled = [replace(t, labels=at) for t in tables if (at := sure_labels(t, plan.data))]
    labelled = [replace(t, split=None) if t.split in t.labels else t for t in labelled]
    forms = [table for table in labelled if _is_form(table)]
    is_one_a_class = len({table.row_labels()[0] for table in forms} - {""}) > 1
    if len(forms) < len(labelled) or not (is_one_a_class or plan.index.listing is None):
        labelled = [table for table in labelled if table not in forms]
    if any(table.join.finds_images for table in labelled):
        return [table for table in labelled if table.join.finds_images or table.sheet.part]
    return labelled


def _siblings(labelled: Sequence[Table], tables: Sequence[Table]) -> Iterator[Table]:
    """Other tables headed as the labelled are. A small part may show too few labels to tell by."""
    places = {tuple(table.sheet.header): table.labels for table in labelled}
    for table in tables:
        at = places.get(tuple(table.sheet.header))
        is_new = all(table.sheet is not each.sheet for each in labelled)
        if at and is_new and not _is_form(table := replace(table, labels=at)):
            yield table


def _is_form(table: Table) -> bool:
    """A table of answers to fill in is called one, or is blank, or has one number throughout."""
    labels = set(table.row_labels())
    if "submission" in table.sheet.file.stem.lower() or labels == {""}:
        return True
    constant = len(labels) == 1 and bool(re.fullmatch(r"[\d.]+", labels.pop()))
    return constant and len(table.sheet.rows) > 1 and not table.sheet.part


def _check_tables(plan: Plan) -> None:
    """Refuse tables of labels that are damaged, find no image, or disagree."""
    firsts: dict[str, tuple[Table, str]] = {}
    for table in plan.tables:
        if leak := [name for at, name in table.variables.items() if at in table.labels]:
            raise AutomedError(f'data.variables names "{leak[0]}", the label. Leave it out.')
        if not table.join.finds_images:
            raise none_found(table)
        for path, label in table.labels_by_image.items() if plan.tables[1:] else ():
            earlier, old = firsts.setdefault(path, (table, label))
            parts = {earlier.sheet.part, table.sheet.part} - {None}
            if folded(old) != folded(label) or len(parts) > 1:
                ways = (as_setting("exclude", [each.sheet.name]) for each in (table, earlier))
                raise AutomedError(
                    f"There are several tables of labels, and {earlier.sheet.name} and "
                    f"{table.sheet.name} differ on {path}. Leave one out, with "
                    f"{' or '.join(ways)}, or name its column with data.label_column."
                )


def _as_segmentation(plan: Plan, tables: Sequence[Table], lack: AutomedError) -> None:
    """Take the masks for the answer, unless labels are asked for or may have been overlooked."""
    data, names = plan.data, sorted({path for own in plan.masks.values() for path in own})
    if data.task != "auto" or data.label_column or not (names or any(t.masks for t in tables)):
        raise lack
    instead = f"To learn the masks' outlines, set {as_setting('task', 'segmentation')}."
    if any(possible_labels(table) or table.sheet.fault for table in tables):
        raise AutomedError(f"{lack} {instead}")
    ends = [re.fullmatch(r"(.*\d)[-_]([01])\.[a-z.]+", name, re.IGNORECASE) for name in names]
    flags = {found[1]: found[2] for found in ends if found}
    if not tables and len(flags) == len(names) and len(set(flags.values())) == 2:
        raise AutomedError(
            f"Each image's name ends in a 0 or a 1 that may be its label, as in {names[0]}. If so, "
            f"give a table of the labels. {instead}"
        )
    plan.data = data.model_copy(update={"task": "segmentation"})


def _no_labels(plan: Plan, tables: Sequence[Table], refusal: AutomedError | None) -> AutomedError:
    if refusal is None:
        advice = " If the labels lie in its folders or in another table, give the whole folder."
        sheet = tables[0].sheet
        if sheet.fault:
            return AutomedError(sheet.fault)
        return no_sure_labels(tables[0], "" if sheet.staged else advice)
    scan, joined = plan.scan, {table.sheet for table in tables}
    for sheet in scan.sheets:
        if sheet not in joined and {"patient", "label"} <= roles_in(sheet.header, plan.data):
            return not_joined(sheet, plan.index)
    reasons = [str(refusal), *scan.unreadable.values(), *(s.fault for s in scan.sheets if s.fault)]
    reasons[:0] = [str(no_sure_labels(table)) for table in tables[:1]]
    return AutomedError(" ".join(reasons))
