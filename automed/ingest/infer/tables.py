"""Joining each sheet to the images, and finding the roles of its columns other than labels."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from automed.errors import AutomedError, suggestion
from automed.ingest.infer import headings, joins
from automed.ingest.infer.headings import FOLDERS, ROLES, find_column, rank
from automed.ingest.infer.masks import mask_columns
from automed.ingest.infer.narrowing import narrowed
from automed.ingest.infer.parts import split_column
from automed.ingest.infer.sites import site_column
from automed.ingest.join import Join
from automed.ingest.matching import FILE, STEM, ImageIndex
from automed.ingest.plan import Plan, Purpose, Table
from automed.ingest.spelling import place_of, place_of_measure
from automed.ingest.tables.sheets import Sheet, subsample
from automed.ingest.wording import quoted, some
from automed.process.progress import note
from automed.recipe.data import Data

_NO_COLUMN = {("label", FOLDERS), ("site", "none")}


def with_named_columns(data: Data, sheets: Sequence[Sheet], purpose: Purpose) -> Data:
    """Refuse a column that the user names and no table has. One that a model names is dropped."""
    header = [name for sheet in sheets for name in sheet.header]
    if not data.label_column and (leak := [n for n in data.variables if rank("label", n) == 0]):
        raise AutomedError(
            f'data.variables names "{leak[0]}", the label. Leave it out, or name another column '
            "of labels with data.label_column."
        )
    changes: dict[str, object] = {}
    named = {f"{role}_column": data.columns_for(role) for role in (*ROLES, "event", "start")}
    named["join"] = (*data.join,)
    for key, names in named.items():
        lacking = [n for n in names if not place_of(n, header) and (key[:-7], n) not in _NO_COLUMN]
        if not lacking:
            continue
        if key == "path_column" and key in purpose.remembered:  # views, which the model needs
            if len(lacking) < len(names):
                note(f'No table has the column "{lacking[0]}", so every case lacks that view.')
        elif key in purpose.remembered or not (sheets or purpose.labelled):
            kept = tuple(name for name in names if name not in lacking)
            changes[key] = {} if key == "join" else kept or None
        elif not sheets:
            raise AutomedError(
                f"data.{key} is set, but the data holds no table. Give the table itself as the "
                "data, with data.images for the images' folder."
            )
        else:
            unheaded = " It has no header." * all(sheet.headless for sheet in sheets)
            raise AutomedError(
                f'{some(sheets, 3)} has no column "{lacking[0]}", which data.{key} names.'
                f"{unheaded} {suggestion(lacking[0], set(header))}"
            )
    if "case" in purpose.remembered and data.case_column and not place_of(data.case, header):
        changes["case"] = "auto"
    return data.model_copy(update=changes)


def joined_tables(plan: Plan) -> list[Table]:
    """The sheets that are meant to name images, directly or through another's columns."""
    sheets, index = plan.scan.sheets, plan.index
    tables: dict[Sheet, Table | None] = {}

    def add(sheet: Sheet) -> None:
        alike = (t.join for s, t in tables.items() if t and s.header == sheet.header)
        sibling = next((join.ways for join in alike if join.finds_images), {})
        tables[sheet] = table = _table(plan, sheet, sibling)
        if not (table and sheets[1:]):
            return
        for at, heading in enumerate(sheet.header):
            if at not in table.join.ways and (
                headings.names_ids(heading) or headings.narrows(heading)
            ):
                rows = zip(sheet.column(at), table.join.images, strict=True)
                index.link(heading, ((cell, p) for cell, paths in rows for p in paths))

    filled = [sheet for sheet in sheets if sheet.rows]
    for sheet in sorted(filled, key=lambda sheet: (not _has_files(sheet), -len(sheet.rows))):
        add(sheet)
    for sheet in filled if index.links else ():
        if not ((table := tables[sheet]) and table.join.finds_images):
            add(sheet)
    return [table for sheet in filled if (table := tables[sheet])]


def none_found(table: Table) -> AutomedError:
    """The refusal of a table none of whose images is found: the folder is wrong, not the files."""
    sheet, index = table.sheet, table.join.index
    cells = sheet.values(table.join.leading[0])
    starts, _, ends = zip(*(cell.rpartition("_") for cell in subsample(cells) or [""]), strict=True)
    if 1 < len(set(ends)) < len(ends) / 2 and index.look_up(starts, FILE, sheet.file):
        return AutomedError(
            f'{sheet} has an image and a finding in one cell, as in "{cells[0]}". Give it a row '
            "for each image and a column for each finding, and list those in data.label_column."
        )
    return AutomedError(
        sheet.fault
        or f"None of the images in {sheet} is under {index.root}; they are all missing: "
        f"{some(cells, 3)}. Set data.images to their folder, or data.path_column to the column "
        "that names them."
    )


def not_joined(sheet: Sheet, index: ImageIndex) -> AutomedError:
    """The refusal of a table that shares nothing with the images."""
    if sheet.fault or not sheet.rows:
        empty = f"{sheet} has no rows below its header. List one image to a row."
        return AutomedError(sheet.fault or empty)
    return AutomedError(
        f"No column of {sheet} names a file, a folder or a DICOM patient under {index.root}. "
        "Set data.images to the images' folder, or data.patient_pattern to find the table's "
        f"patients in their paths. The columns are {quoted(sheet.header)}."
    )


def _table(plan: Plan, sheet: Sheet, sibling: Mapping[int, str]) -> Table | None:
    """The sheet's columns by role, but for its labels. None if it is not about images.

    `sibling` is the join of a longer table with the same header, such as that of another part.
    """
    data, index, header = plan.data, plan.index, sheet.header
    masks = mask_columns(sheet, index, data)
    variables = {at: name for name in data.variables for at in place_of_measure(name, header)}
    for name in data.variables:
        if len({tuple(sheet.column(at)) for at in variables if variables[at] == name}) > 1:
            raise AutomedError(
                f'{sheet} has several columns that could be the variable "{name}". Give them '
                "different names, and put one of those in data.variables."
            )
    free = [at for at in range(len(header)) if at not in masks]
    split = split_column(sheet, [at for at in free if at not in variables], data)
    named = headings.named_places("path", sheet, data)

    def on(ways: Mapping[int, str]) -> Join:
        return Join(sheet, ways, index, split=split, exclude=data.exclude)

    join = on({at: way for name, way in data.join.items() for at in place_of(name, header)[:1]})
    is_given = 0 < len(join.ways) == len(data.join) and named.keys() <= join.ways.keys()
    if not is_given or "join" in plan.purpose.remembered:
        known, unused = join if is_given else on(sibling), [c for c in free if c not in variables]
        join = _join(known, lambda: on(_leading_keys(plan, sheet, free=unused, named=named)))
        if not join.ways:
            return None
        join = narrowed(join, free)
    patient = find_column("patient", sheet, data)
    roles = (at for at in (patient, split) if at is not None)
    if sheet.has_blank_formulas and any("" in sheet.column(at) for at in roles):
        raise AutomedError(
            f"{sheet} has formulas that were saved without their results, so patients or parts "
            "are missing. Open it in a spreadsheet program, and save it again."
        )
    patient = patient if patient is not None and sheet.values(patient) else None
    stands_in = patient is not None and headings.stands_in_for_patient(header[patient])
    return Table(
        join,
        patient=patient,
        stands_in=stands_in and not data.patient_column,
        split=split,
        site=site_column(sheet, free, data),
        case=next(iter(place_of(data.case_column, header)), None) if data.case_column else None,
        masks=tuple(at for at in masks if at not in join.ways),
        views=named if isinstance(data.path_column, tuple) else {},
        variables=variables,
    )


def _has_files(sheet: Sheet) -> bool:
    return any(joins.are_files(sheet.values(at)) for at in range(len(sheet.header)))


def _join(known: Join, guess: Callable[[], Join]) -> Join:
    """A model's or a sibling's join, unless the table has a column that finds more rows' images."""
    if not (known.ways and known.finds_images):
        return guess()
    is_complete = all(known.images) and not known.is_ambiguous
    if is_complete and (_names_files(known) or not _has_files(known.sheet)):
        return known
    with suppress(AutomedError):  # which the known join settles
        return max(known, guess(), key=lambda j: (sum(map(bool, j.images)), _names_files(j)))
    return known


def _names_files(join: Join) -> bool:
    return any(way in (FILE, STEM) for way in join.ways.values())


def _leading_keys(
    plan: Plan, sheet: Sheet, *, free: Sequence[int], named: dict[int, str]
) -> dict[int, str]:
    index = plan.index
    if named and isinstance(plan.data.path_column, tuple):
        found = {at: joins.leading_keys(sheet, [at], index).get(at, FILE) for at in named}
        return dict(sorted(found.items()))
    given = list(named or (sheet.staged.images if sheet.staged else ()))
    columns = given or [at for at in free if joins.may_be_key(sheet, at)]
    meant = given[0] if given else joins.column_of_paths(sheet, columns)
    return joins.leading_keys(sheet, columns, index) or ({} if meant is None else {meant: FILE})
