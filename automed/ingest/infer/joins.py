"""Which columns of a table name the images, going by their values, and what the others hold."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from automed.errors import AutomedError
from automed.imaging.readers.formats import IMAGE_SUFFIX
from automed.ingest.infer.headings import (
    find_column,
    named_places,
    place_of,
    place_of_measure,
    rank,
    several_columns,
    stands_in_for_patient,
)
from automed.ingest.infer.mask_names import named_as_mask
from automed.ingest.matching import Locator, Way
from automed.ingest.names import is_blank, is_split, part_named, whole, words
from automed.ingest.tables.sheets import Sheet
from automed.recipe.data import Data

_TRIED_VALUES = 500
_MADE_FROM_THE_IMAGE = re.compile(r"\b(crop|thumb|overlay|preview|heat)")


@dataclass(frozen=True)
class Key:
    """A column that names images, and how well."""

    at: int
    way: Way
    found: float = 0
    """About how many different things it names."""
    share: float = 0
    """The share of its distinct values that name something."""
    unique: float = 0
    """The share of them that name one thing only."""
    explicit: bool = False
    """Whether the values are written as paths, with a slash or an image's extension."""
    view: str = ""
    """The name of the view that it holds, if the recipe names views."""


@dataclass(frozen=True, eq=False)
class JoinedTable:
    """A sheet, and where it keeps what."""

    sheet: Sheet
    keys: tuple[Key, ...]
    masks: tuple[int, ...] = ()
    patient: int | None = None
    split: int | None = None
    labels: tuple[int, ...] = ()
    """One column of labels, a one-hot column for each class, or a column for each label."""
    stands_in: bool = False
    """Whether its patients are only cases, lesions or studies."""
    variables: Mapping[int, str] = field(default_factory=dict)
    """The columns of data.variables, as the recipe spells them."""
    case: int | None = None
    """The column of data.case."""

    @property
    def taken(self) -> set[int | None]:
        """The columns that have a role."""
        keys = (key.at for key in self.keys)
        return {*keys, *self.masks, *self.labels, self.patient, self.split}

    @property
    def joins(self) -> bool:
        """Whether any of the images that it lists was found."""
        return any(key.found for key in self.keys)


def join(sheet: Sheet, locator: Locator, data: Data) -> JoinedTable | None:
    """The sheet's columns by role, but for its labels. None if it is not about images."""
    header = sheet.header
    values = [_distinct(sheet.column(at)) for at in range(len(header))]
    named = data.mask_column
    masks = place_of(named, header) if named else _mask_columns(sheet, values, locator)
    variables = {at: name for name in data.variables for at in place_of_measure(name, header)}
    given = named_places("path", header, data, sheet)
    held = sheet.staged.images if sheet.staged else ()
    columns = list(given or held) or [
        at
        for at in range(len(header))
        if at not in masks and at not in variables and _may_be_key(sheet, at, values[at])
    ]
    if given and isinstance(data.path_column, tuple):
        keys = [replace(_key(sheet, at, values[at], locator), view=given[at]) for at in given]
    elif keys := _best_keys(sheet, {at: values[at] for at in columns}, locator):
        keys = [
            keys[0],
            *(key for key in keys[1:] if _is_another_view(sheet, key, keys[0], locator)),
        ]
    else:  # few of its images are there, or none
        written = [
            at for at in columns if rank("path", header[at]) is not None or _explicit(values[at])
        ]
        meant = columns if data.path_column and len(columns) == 1 else written
        if not meant:
            return None
        at = min(meant, key=lambda at: _sureness(header[at]))
        keys = [_key_of_few(sheet, at, values[at], locator)]
    for name in data.variables:
        if len({tuple(sheet.column(at)) for at in variables if variables[at] == name}) > 1:
            raise AutomedError(
                f'{sheet} has several columns that could be the variable "{name}". Give them '
                "different names, and put one of those in data.variables."
            )
    keys.sort(key=lambda key: key.at)
    table = JoinedTable(
        sheet,
        tuple(keys),
        tuple(at for at in masks if all(at != key.at for key in keys)),
        variables=variables,
        case=next(iter(place_of(data.case_column, header)), None) if data.case_column else None,
    )
    patient = find_column("patient", header, data, sheet)
    if patient is not None and not values[patient]:
        patient = None
    stands_in = (
        patient is not None and not data.patient_column and stands_in_for_patient(header[patient])
    )
    return replace(
        table, patient=patient, split=_split_column(table, values, data), stands_in=stands_in
    )


def headed_as_masks(heading: str) -> bool:
    """Whether a column of images would hold masks, going by its name."""
    return named_as_mask(heading) or "roi" in words(heading).split()


def _key(sheet: Sheet, at: int, values: list[str], locator: Locator) -> Key:
    """A column that is known to name images."""
    best = _best_keys(sheet, {at: values}, locator) if values else []
    return best[0] if best else _key_of_few(sheet, at, values, locator)


def _key_of_few(sheet: Sheet, at: int, values: list[str], locator: Locator) -> Key:
    return Key(at, "file", sum(bool(locator.targets(v, "file", sheet.file)) for v in values))


def _distinct(cells: Iterable[str]) -> list[str]:
    return [cell for cell in dict.fromkeys(cells) if not is_blank(cell)]


def _spread(values: list[str]) -> list[str]:
    return values[:: 1 + len(values) // _TRIED_VALUES]


def _explicit(values: list[str]) -> bool:
    tried = _spread(values)
    return 2 * sum(bool(IMAGE_SUFFIX.search(value)) for value in tried) > len(tried)


def _sureness(name: str) -> int:
    """Lower for a column that is more surely named as one of paths, or else of patients."""
    path, patient = rank("path", name), rank("patient", name)
    return path if path is not None else 99 if patient is None else 10 + patient


def _mask_columns(sheet: Sheet, values: list[list[str]], locator: Locator) -> list[int]:
    """Columns of files that are headed as masks, or named so where another column's are not.

    A column that is surely headed so may also name the folders of DICOM series.
    """
    series = [
        at
        for at, heading in enumerate(sheet.header)
        if named_as_mask(heading, surely=True)
        and any(locator.folder_at(value, sheet.file) for value in _spread(values[at]))
        and not _explicit(values[at])
    ]
    files = [at for at, each in enumerate(values) if _explicit(each)]
    named = [at for at in files if all(named_as_mask(value) for value in _spread(values[at]))]
    return [*(sheet.staged.masks if sheet.staged else ()), *series] + [
        at
        for at in files
        if (at in named and len(named) < len(files))
        or (len(sheet.header) > 1 and headed_as_masks(sheet.header[at]))
    ]


def _numbers_the_rows(values: list[str]) -> bool:
    return any(all(v == str(n) for n, v in enumerate(values, start)) for start in (0, 1))


def _may_be_key(sheet: Sheet, at: int, values: list[str]) -> bool:
    """Labels, parts and ages may match the names of folders or files too, but they repeat."""
    name = sheet.header[at]
    if not values or _explicit(values) or _sureness(name) < 99:
        return bool(values)
    if rank("label", name) is not None or rank("split", name) is not None:
        return False
    if not name and _numbers_the_rows(values):  # as pandas does
        return False
    counts = all(re.fullmatch(r"0|[1-9]\d*", whole(value)) for value in _spread(values))
    return len(values) >= (0.9 if counts else 0.1) * len(sheet.rows)


def _best_keys(sheet: Sheet, columns: dict[int, list[str]], locator: Locator) -> list[Key]:
    """The columns that name images, the surest first. Folders are searched only if need be."""

    def tried(at: int, way: Way) -> Key:
        values = _spread(columns[at])
        counts = [n for value in values if (n := len(locator.targets(value, way, sheet.file)))]
        share = len(counts) / max(len(values), 1)
        explicit = _explicit(values) or all("/" in v or "\\" in v for v in values)
        unique = counts.count(1) / max(len(counts), 1)
        found = share * len(columns[at])
        if way == "file" and rank("path", sheet.header[at]) is not None:  # "1" in each folder
            found = min(share * len(sheet.rows), found * sum(counts) / max(len(counts), 1))
        return Key(at, way, found, share, unique, explicit)

    def best_way(at: int) -> Key:
        ways: tuple[Way, ...] = ("file", "folder", "id", "prefix", "renamed")
        if rank("patient", sheet.header[at]) is not None:
            ways = ("id", "folder", "prefix", "file")
        elif _is_legend(sheet) and (key := tried(at, "folder")).share == 1:
            return key
        keys: list[Key] = []
        for way in ways:
            if way in ("prefix", "renamed") and keys[0].way == "file" and keys[0].found:
                break  # the rest are missing, and a namesake is no substitute
            keys.append(key := tried(at, way))
            if key.share > 0.8 and (key.unique > 0.5 or way != "file"):
                return key
        most = max(key.found for key in keys)
        return next(key for key in keys if key.found >= 0.8 * most)

    def order(key: Key) -> tuple[bool, bool, bool, int, bool]:
        files = key.way in ("path", "file", "renamed")
        usual = _sureness(sheet.header[key.at]) < 99
        told = key.explicit or usual or not _numbers_the_rows(columns[key.at])
        return key.explicit and files, key.explicit or usual, told, round(key.found), files

    keys = [key for at in columns if (key := tried(at, "path")).share > 0.8]
    if keys:  # a whole path settles it, and a missing one may still be searched for
        keys = [replace(key, way="file", explicit=True) for key in keys]
    else:
        keys = [key for at in columns if _names_images(sheet, key := best_way(at))]
    keys.sort(key=lambda key: _sureness(sheet.header[key.at]))
    keys.sort(key=order, reverse=True)
    tied = [key for key in keys if order(key) == order(keys[0]) and not any(order(key)[:2])]
    if not sheet.headless and any(_differ(sheet, key, tied[0], locator) for key in tied[1:]):
        raise several_columns("path", [sheet.header[key.at] for key in tied], sheet)
    return keys


def _is_legend(sheet: Sheet) -> bool:
    """Whether no value repeats, as in a list of the class folders and what each stands for."""
    rows = len(sheet.rows)
    columns = (sheet.column(at) for at in range(len(sheet.header)))
    return rows <= _TRIED_VALUES and all(len(set(cells)) == rows for cells in columns)


def _names_images(sheet: Sheet, key: Key) -> bool:
    """A table may list far more than was downloaded, but a few bare matches are chance."""
    meant = key.explicit or _sureness(sheet.header[key.at]) < 99
    return key.found > 0 and (meant or key.share >= 0.5 or key.found >= 20)


def _differ(sheet: Sheet, one: Key, other: Key, locator: Locator) -> bool:
    """Whether two columns name different images, and not the same ones twice or in two formats."""

    def names(key: Key, cell: str) -> set[str]:
        return set() if is_blank(cell) else set(locator.targets(cell, key.way, sheet.file))

    for _, cells in sheet.rows[:: 1 + len(sheet.rows) // _TRIED_VALUES]:
        for a in names(one, cells[one.at]):
            for b in names(other, cells[other.at]):
                stems = {IMAGE_SUFFIX.sub("", path.rpartition("/")[2]) for path in (a, b)}
                converted = len(stems) == 1 and a.rpartition(".")[2] != b.rpartition(".")[2]
                if a == b or converted:
                    return False
    return True


def _is_another_view(sheet: Sheet, key: Key, first: Key, locator: Locator) -> bool:
    """Whether a row has a further image in this column, as it has a right eye beside a left."""
    name, main = sheet.header[key.at], sheet.header[first.at]
    if _MADE_FROM_THE_IMAGE.search(words(name)) or key.way != first.way:
        return False
    if _sureness(main) < 2 and words(main) != words(name):  # "path" is the path, whatever else is
        return False
    bare_numbers = all(cell.isdigit() for cell in sheet.column(key.at) if cell)
    alike = key.explicit == first.explicit and not bare_numbers and key.share > 0.5
    return alike and _differ(sheet, key, first, locator)


def _split_column(table: JoinedTable, values: list[list[str]], data: Data) -> int | None:
    """The one named so. "phase" or "set" must hold a part's name, and any other only those."""
    header = table.sheet.header
    if data.split_column:
        return find_column("split", header, data, table.sheet)
    taken = {*table.taken, *table.variables}
    free = [at for at in range(len(header)) if at not in taken and values[at]]
    usual = [
        name
        if at in free
        and (sureness := rank("split", name)) is not None
        and (sureness == 0 or any(map(part_named, values[at])))
        else ""
        for at, name in enumerate(header)
    ]
    if any(usual):
        return find_column("split", usual, data, table.sheet)
    parts = {at: set(map(part_named, values[at])) for at in free if len(values[at]) < 10}
    only = [at for at, named in parts.items() if None not in named and is_split(named)]
    return only[0] if len(only) == 1 else None
