"""Finding the columns of a table that name the images, and how. Their values decide."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from automed.imaging.formats import IMAGE_SUFFIX
from automed.ingest.infer.headings import names_ids, names_patients, rank, several_columns
from automed.ingest.infer.numbers_in_paths import best_place
from automed.ingest.matching import FILE, FOLDER, LINK, NAME, PATTERN, PLACES, STEM, ImageIndex
from automed.ingest.paths import stem_of
from automed.ingest.spelling import plain, whole, words
from automed.ingest.tables.sheets import Sheet, subsample

MAJORITY = 0.8
FEW_DIGITS = 3
"""Numbers of so few digits turn up in paths by chance."""
_UNUSUAL = 99
_MADE_FROM_THE_IMAGE = re.compile(r"\b(crop|thumb|overlay|preview|heat)")


@dataclass(frozen=True)
class _Key:
    """A column that names images, and how well."""

    at: int
    way: str
    found: float = 0
    """The rough number of different things that the column names."""
    share: float = 0
    """The share of the column's distinct values that name something."""
    unique: float = 1
    """The share of those that name one file or folder, where a cell should."""
    explicit: bool = False
    """Whether the values are written as paths, with a slash or an image's extension."""


def are_files(values: Sequence[str]) -> bool:
    """Whether most of some cells end as images' names do."""
    tried = subsample(values)
    return 2 * sum(bool(IMAGE_SUFFIX.search(value)) for value in tried) > len(tried)


def leading_keys(sheet: Sheet, columns: Sequence[int], index: ImageIndex) -> dict[int, str]:
    """The column, among some, that names images best, with any that add further images."""
    keys = [
        replace(key, explicit=True)
        for at in columns
        if (key := _whole_paths(sheet, at, index)).share > MAJORITY
    ]
    for at in () if keys else sorted(columns, key=lambda at: _sureness(sheet.header[at])):
        values = sheet.values(at)
        is_bare = not _are_paths(values) and _sureness(sheet.header[at]) == _UNUSUAL
        good = [key for key in keys if key.share > MAJORITY and _is_meant(sheet, key)]
        if any(key.way == FILE and key.unique == 1 for key in good) and not _are_paths(values):
            keys += [_tried(sheet, at, FILE, index=index)] * is_bare
        elif not (good and is_bare):  # which may still narrow the rows down
            keys.append(_best_way(sheet, at, index))
    # A table may list far more than was downloaded, but a few bare matches are chance.
    keys = [k for k in keys if k.found and (_is_meant(sheet, k) or k.share >= 0.5 or k.found >= 20)]

    def order(key: _Key) -> tuple[bool, bool, bool, int, bool, bool]:
        files, meant = key.way in (FILE, STEM), _is_meant(sheet, key)
        told = meant or not numbers_the_rows(sheet.values(key.at))
        return key.explicit and files, meant, told, round(key.found), files, key.explicit

    if not keys:
        return {}
    keys.sort(key=lambda key: _sureness(sheet.header[key.at]))
    first, *others = sorted(keys, key=order, reverse=True)
    tied = [key for key in others if order(key) == order(first) and not _is_meant(sheet, key)]
    if not sheet.headless and any(_differ(sheet, key, first, index=index) for key in tied):
        raise several_columns("path", [key.at for key in (first, *tied)], sheet)
    views = [key for key in others if _is_another_view(sheet, key, first, index=index)]
    return {key.at: key.way for key in sorted([first, *views], key=lambda key: key.at)}


def column_of_paths(sheet: Sheet, columns: Sequence[int]) -> int | None:
    """The column that is meant to name the images, though few of them are there, or none."""
    header = sheet.header
    meant = (
        c for c in columns if rank("path", header[c]) is not None or are_files(sheet.values(c))
    )
    return min(meant, key=lambda at: _sureness(header[at]), default=None)


def may_be_key(sheet: Sheet, at: int) -> bool:
    """Labels, parts and ages may match the names of folders or files too, but they repeat."""
    name, values = sheet.header[at], sheet.values(at)
    if not values or are_files(values) or _sureness(name) < _UNUSUAL or names_ids(name):
        return bool(values) and rank("label", name) is None
    if rank("label", name) is not None or rank("split", name) is not None:
        return False
    if sheet.is_unnamed(at) and numbers_the_rows(values):  # as pandas does
        return False
    counts = all(re.fullmatch(r"0|[1-9]\d*", whole(value)) for value in subsample(values))
    return len(values) >= (0.9 if counts else 0.1) * len(sheet.rows)


def numbers_the_rows(values: Sequence[str]) -> bool:
    """Whether a column counts up from 0 or 1."""
    return any(all(v == str(n) for n, v in enumerate(values, start)) for start in (0, 1))


def _sureness(name: str) -> int:
    """Lower for a column that is more surely named as one of paths, or else of patients."""
    path, patient = rank("path", name), rank("patient", name)
    return path if path is not None else _UNUSUAL if patient is None else 10 + patient


def _is_meant(sheet: Sheet, key: _Key) -> bool:
    return key.explicit or _sureness(sheet.header[key.at]) < _UNUSUAL


def _are_paths(values: Sequence[str]) -> bool:
    return are_files(values) or all("/" in each or "\\" in each for each in subsample(values))


def digits_of(values: Sequence[str]) -> int:
    """The length of the longest, if most of some cells are whole numbers. Else 0."""
    numbers = [each for each in map(whole, subsample(values)) if each.isdecimal()]
    return max(map(len, numbers)) if 2 * len(numbers) > len(subsample(values)) else 0


def _whole_paths(sheet: Sheet, at: int, index: ImageIndex) -> _Key:
    tried = subsample(sheet.values(at))
    share = sum(bool(index.whole_path(cell, sheet.file)) for cell in tried) / max(len(tried), 1)
    return _Key(at, FILE, share * len(sheet.values(at)), share)


def _tried(sheet: Sheet, at: int, way: str, *, index: ImageIndex) -> _Key:
    values = subsample(sheet.values(at))
    counts = list(map(len, index.look_up(values, way, sheet.file).values()))
    share, matched = len(counts) / max(len(values), 1), max(len(counts), 1)
    found = share * len(sheet.values(at))
    if way == FILE and rank("path", sheet.header[at]) is not None:  # "1" in each folder
        found = min(share * len(sheet.rows), found * sum(counts) / matched)
    unique = counts.count(1) / matched if way in PLACES else 1
    return _Key(at, way, found, share, unique, _are_paths(values))


def ways_by_id(heading: str, index: ImageIndex) -> Iterator[str]:
    """The ways that say outright whose an image is."""
    yield from [PATTERN] * bool(index.patient_pattern)
    for other in index.links:
        if plain(other) == plain(heading) or (names_patients(heading) and names_patients(other)):
            yield LINK + other


def _best_way(sheet: Sheet, at: int, index: ImageIndex) -> _Key:
    """The first way in which most of a column's cells find images, or else in which most do."""
    heading, values = sheet.header[at], sheet.values(at)
    keys: list[_Key] = []

    def ways() -> Iterator[str]:
        is_id = rank("patient", heading) is not None and not _are_paths(values)
        if not are_files(values):
            yield from ways_by_id(heading, index) if names_ids(heading) else ()
            if (
                not is_id
                and _is_legend(sheet)
                and _tried(sheet, at, FOLDER, index=index).share == 1
            ):
                yield FOLDER
        yield from () if is_id else (FILE, FOLDER)
        # Where files are found by their names, the rest are missing: a namesake is no substitute.
        named = max((key.share for key in keys if key.way == FILE), default=0)
        if not _are_paths(values):
            yield from (key for key in index.dicom_keys if key != "StudyDate")
            yield from [PATTERN] * bool(index.patient_pattern)
            if digits := digits_of(values):
                is_told = names_ids(heading) or digits > FEW_DIGITS
                yield from best_place(sheet, at, index, in_files=is_told and named < 0.5)
            yield from [NAME] * (named < 0.5 and not 0 < digits <= FEW_DIGITS + 1)
        yield from [STEM] * (not named)

    for way in ways():
        keys.append(key := _tried(sheet, at, way, index=index))
        are_namesakes = way == FILE and (are_files(values) or 2 * len(values) <= len(sheet.rows))
        if key.share > MAJORITY and (key.unique > 0.5 or are_namesakes):
            return key
    most = max(key.found for key in keys)
    return next(key for key in keys if key.found >= MAJORITY * most)


def _is_legend(sheet: Sheet) -> bool:
    """Whether no value repeats, as in a list of the class folders and what each stands for."""
    return all(len(sheet.values(at)) == len(sheet.rows) for at in range(len(sheet.header)))


def _differ(sheet: Sheet, one: _Key, other: _Key, *, index: ImageIndex) -> bool:
    """Whether two columns name different images, and not the same ones twice or in two formats."""
    rows = [cells for _, cells in subsample(sheet.rows)]
    a, b = (index.look_up((r[k.at] for r in rows), k.way, sheet.file) for k in (one, other))

    def is_same(first: str, second: str) -> bool:
        is_nested = f"{first}/".startswith(f"{second}/") or second.startswith(f"{first}/")
        is_converted = first.rpartition(".")[2] != second.rpartition(".")[2]
        return is_nested or (is_converted and stem_of(first) == stem_of(second))

    pairs = ((x, y) for r in rows for x in a.get(r[one.at], ()) for y in b.get(r[other.at], ()))
    return not any(is_same(*pair) for pair in pairs)


def _is_another_view(sheet: Sheet, key: _Key, first: _Key, *, index: ImageIndex) -> bool:
    """Whether a row has a further image in this column, as it has a right eye beside a left."""
    name, main = sheet.header[key.at], sheet.header[first.at]
    if _MADE_FROM_THE_IMAGE.search(words(name)) or key.way != first.way or key.way not in PLACES:
        return False
    if _sureness(main) < 2 and words(main) != words(name):  # "path" is the path, whatever else is
        return False
    alike = key.explicit == first.explicit and key.share > 0.5
    are_numbers = digits_of(sheet.values(key.at))
    return alike and not are_numbers and _differ(sheet, key, first, index=index)
