"""Which columns of a table name the images, and how. Their values decide."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from automed.errors import AutomedError
from automed.imaging.readers.formats import IMAGE_SUFFIX
from automed.ingest.headers import dicom_ids
from automed.ingest.infer.headings import (
    named_as_labels,
    names_a_study,
    names_ids,
    narrows,
    rank,
    several_columns,
)
from automed.ingest.infer.numbers_in_paths import IN_FILES, best_place, places_of_numbers
from automed.ingest.join import Join
from automed.ingest.matching import FILE, FOLDER, LINK, NAME, PATTERN, PLACES, STEM, ImageIndex
from automed.ingest.names import as_setting, plain, whole, words
from automed.ingest.tables.sheets import Sheet, spread

_MOST = 0.8
_SHORT = 3
"""Numbers of so few digits turn up in paths by chance."""
_UNUSUAL = 99
_MADE_FROM_THE_IMAGE = re.compile(r"\b(crop|thumb|overlay|preview|heat)")
_A_VISIT = re.compile(r"\d{4}|visit|ses|study|exam|follow|baseline", re.IGNORECASE)


@dataclass(frozen=True)
class _Key:
    """A column that names images, and how well."""

    at: int
    way: str
    found: float = 0
    """About how many different things it names."""
    share: float = 0
    """The share of its distinct values that name something."""
    unique: float = 1
    """The share of those that name one file or folder, where a cell should."""
    explicit: bool = False
    """Whether the values are written as paths, with a slash or an image's extension."""


def are_files(values: Sequence[str]) -> bool:
    """Whether most of some cells end as images' names do."""
    tried = spread(values)
    return 2 * sum(bool(IMAGE_SUFFIX.search(value)) for value in tried) > len(tried)


def leading_keys(sheet: Sheet, columns: Sequence[int], index: ImageIndex) -> dict[int, str]:
    """Of some columns, the one that names images best, with any that add further images."""
    keys = [
        replace(key, explicit=True)
        for at in columns
        if (key := _whole_paths(sheet, at, index)).share > _MOST
    ]
    for at in () if keys else sorted(columns, key=lambda at: _sureness(sheet.header[at])):
        values = sheet.values(at)
        is_bare = not _are_paths(values) and _sureness(sheet.header[at]) == _UNUSUAL
        good = [key for key in keys if key.share > _MOST and _is_meant(sheet, key)]
        if any(key.way == FILE and key.unique == 1 for key in good) and not _are_paths(values):
            keys += [_tried(sheet, at, FILE, index)] * is_bare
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
    if not sheet.headless and any(_differ(sheet, key, first, index) for key in tied):
        raise several_columns("path", [sheet.header[key.at] for key in (first, *tied)], sheet)
    chosen = [first, *(key for key in others if _is_another_view(sheet, key, first, index))]
    return {key.at: key.way for key in sorted(chosen, key=lambda key: key.at)}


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
    counts = all(re.fullmatch(r"0|[1-9]\d*", whole(value)) for value in spread(values))
    return len(values) >= (0.9 if counts else 0.1) * len(sheet.rows)


def numbers_the_rows(values: Sequence[str]) -> bool:
    """Whether a column counts up from 0 or 1."""
    return any(all(v == str(n) for n, v in enumerate(values, start)) for start in (0, 1))


def narrowed(join: Join, columns: Sequence[int]) -> Join:
    """The join on the finest key: with each further column that tells its images apart."""
    if all(way in (FILE, STEM) for way in join.ways.values()) and not join.is_ambiguous:
        return join
    header, coarse = join.sheet.header, join
    free = [at for at in columns if at not in join.ways and at != join.split]
    for at in sorted(free, key=lambda at: not narrows(header[at])):
        if way := _narrowing_way(join, at):
            join = replace(join, ways={**join.ways, at: way})
        elif join is not coarse and _excludes(join, at, _narrowing_way(coarse, at)):
            return coarse  # the two columns are a row's views
    _check_one_study_each(join, free)
    return join


def shares_images(join: Join) -> bool:
    """Whether several rows name one image."""
    return sum(map(len, join.images)) > len({path for row in join.images for path in row})


def _sureness(name: str) -> int:
    """Lower for a column that is more surely named as one of paths, or else of patients."""
    path, patient = rank("path", name), rank("patient", name)
    return path if path is not None else _UNUSUAL if patient is None else 10 + patient


def _is_meant(sheet: Sheet, key: _Key) -> bool:
    return key.explicit or _sureness(sheet.header[key.at]) < _UNUSUAL


def _are_paths(values: Sequence[str]) -> bool:
    return are_files(values) or all("/" in each or "\\" in each for each in spread(values))


def _digits(values: Sequence[str]) -> int:
    """The length of the longest, if most of some cells are whole numbers. Else 0."""
    numbers = [each for each in map(whole, spread(values)) if each.isdecimal()]
    return max(map(len, numbers)) if 2 * len(numbers) > len(spread(values)) else 0


def _whole_paths(sheet: Sheet, at: int, index: ImageIndex) -> _Key:
    tried = spread(sheet.values(at))
    share = sum(bool(index.whole_path(cell, sheet.file)) for cell in tried) / max(len(tried), 1)
    return _Key(at, FILE, share * len(sheet.values(at)), share)


def _tried(sheet: Sheet, at: int, way: str, index: ImageIndex) -> _Key:
    values = spread(sheet.values(at))
    counts = list(map(len, index.look_up(values, way, sheet.file).values()))
    share, matched = len(counts) / max(len(values), 1), max(len(counts), 1)
    found = share * len(sheet.values(at))
    if way == FILE and rank("path", sheet.header[at]) is not None:  # "1" in each folder
        found = min(share * len(sheet.rows), found * sum(counts) / matched)
    unique = counts.count(1) / matched if way in PLACES else 1
    return _Key(at, way, found, share, unique, _are_paths(values))


def _ids(heading: str, index: ImageIndex) -> Iterator[str]:
    """The ways that say outright whose an image is."""
    yield from [PATTERN] * bool(index.patient_pattern)
    is_patient = rank("patient", heading) in (0, 1, 2)
    for other in index.links:
        if plain(other) == plain(heading) or (is_patient and rank("patient", other) in (0, 1, 2)):
            yield LINK + other


def _best_way(sheet: Sheet, at: int, index: ImageIndex) -> _Key:
    """The first way in which most of a column's cells find images, or else in which most do."""
    heading, values = sheet.header[at], sheet.values(at)
    keys: list[_Key] = []

    def ways() -> Iterator[str]:
        is_id = rank("patient", heading) is not None and not _are_paths(values)
        if not are_files(values):
            yield from _ids(heading, index) if names_ids(heading) else ()
            if not is_id and _is_legend(sheet) and _tried(sheet, at, FOLDER, index).share == 1:
                yield FOLDER
        yield from () if is_id else (FILE, FOLDER)
        # Where files are found by their names, the rest are missing: a namesake is no substitute.
        named = max((key.share for key in keys if key.way == FILE), default=0)
        if not _are_paths(values):
            yield from (key for key in index.dicom_keys if key != "StudyDate")
            yield from [PATTERN] * bool(index.patient_pattern)
            if digits := _digits(values):
                is_told = names_ids(heading) or digits > _SHORT
                yield from best_place(sheet, at, index, in_files=is_told and named < 0.5)
            yield from [NAME] * (named < 0.5 and not 0 < digits <= _SHORT + 1)
        yield from [STEM] * (not named)

    for way in ways():
        keys.append(key := _tried(sheet, at, way, index))
        are_namesakes = way == FILE and (are_files(values) or 2 * len(values) <= len(sheet.rows))
        if key.share > _MOST and (key.unique > 0.5 or are_namesakes):
            return key
    most = max(key.found for key in keys)
    return next(key for key in keys if key.found >= _MOST * most)


def _is_legend(sheet: Sheet) -> bool:
    """Whether no value repeats, as in a list of the class folders and what each stands for."""
    return all(len(sheet.values(at)) == len(sheet.rows) for at in range(len(sheet.header)))


def _differ(sheet: Sheet, one: _Key, other: _Key, index: ImageIndex) -> bool:
    """Whether two columns name different images, and not the same ones twice or in two formats."""
    rows = [cells for _, cells in spread(sheet.rows)]
    a, b = (index.look_up((r[k.at] for r in rows), k.way, sheet.file) for k in (one, other))

    def is_same(first: str, second: str) -> bool:
        stems = {IMAGE_SUFFIX.sub("", path.rpartition("/")[2]) for path in (first, second)}
        is_converted = len(stems) == 1 and first.rpartition(".")[2] != second.rpartition(".")[2]
        return (
            is_converted or f"{first}/".startswith(f"{second}/") or second.startswith(f"{first}/")
        )

    pairs = ((x, y) for r in rows for x in a.get(r[one.at], ()) for y in b.get(r[other.at], ()))
    return not any(is_same(*pair) for pair in pairs)


def _is_another_view(sheet: Sheet, key: _Key, first: _Key, index: ImageIndex) -> bool:
    """Whether a row has a further image in this column, as it has a right eye beside a left."""
    name, main = sheet.header[key.at], sheet.header[first.at]
    if _MADE_FROM_THE_IMAGE.search(words(name)) or key.way != first.way or key.way not in PLACES:
        return False
    if _sureness(main) < 2 and words(main) != words(name):  # "path" is the path, whatever else is
        return False
    alike = key.explicit == first.explicit and key.share > 0.5
    return alike and not _digits(sheet.values(key.at)) and _differ(sheet, key, first, index)


def _narrowing_way(join: Join, at: int) -> str | None:
    """How a column tells which of a row's images the row is about, if it does."""
    sheet, index = join.sheet, join.index
    heading, values = sheet.header[at], sheet.values(at)
    rows = spread(
        [(r[at], found) for (_, r), found in zip(sheet.rows, join.images, strict=True) if found]
    )
    if not values or are_files(values) or sum(not cell for cell, _ in rows) > 0.05 * len(rows):
        return None
    is_short, is_needed = 0 < _digits(values) <= _SHORT, join.is_ambiguous or shares_images(join)
    is_label = named_as_labels(heading)
    is_own = not is_short and not is_label and 2 * len(values) > len(sheet.rows)
    if not (narrows(heading) or is_own or is_needed):
        return None
    ways = [*_ids(heading, index), *(() if is_short else index.dicom_keys)]
    if _digits(values):
        counts_files = not is_short or (is_needed and not is_label) or rank("path", heading)
        places = places_of_numbers(heading, index.images)
        ways += [each for each in places if counts_files or each not in IN_FILES]
    ways += [NAME] * (not is_short)
    before = {path for _, found in rows for path in found}

    def kept(way: str) -> list[set[str]]:
        named = {c: set(p) for c, p in index.look_up({c for c, _ in rows}, way, sheet.file).items()}
        return [named.get(cell, set()).intersection(found) for cell, found in rows]

    way, after = max(
        ((way, kept(way)) for way in ways),
        key=lambda each: sum(map(bool, each[1])),
        default=("", []),
    )
    is_told = narrows(heading) or is_own
    is_enough = sum(map(bool, after)) >= (0.3 if is_told and not is_short else _MOST) * len(rows)
    covers = (
        is_told or not is_short or 2 * len(set().union(*after)) >= min(len(before), len(rows) * 4)
    )
    narrows_down = sum(map(len, after)) < sum(len(found) for _, found in rows)
    return way if is_enough and covers and narrows_down else None


def _excludes(join: Join, at: int, way: str | None) -> bool:
    return way is not None and not replace(join, ways={**join.ways, at: way}).finds


def _check_one_study_each(join: Join, columns: Sequence[int]) -> None:
    """Refuse rows that are about one study, but get all the studies of their patient."""
    header = join.sheet.header
    unused = [at for at in columns if names_a_study(header[at]) and join.sheet.values(at)]
    if not unused or any(at in join.ways for at in unused) or len(join.leading) > 1:
        return
    for (number, _), paths in zip(join.sheet.rows, join.images, strict=True):
        studies = {dicom_ids(join.index.root / path).study for path in paths} - {""}
        levels = zip(*(path.split("/")[:-1] for path in paths), strict=False)
        folders = next((set(names) for names in levels if len(set(names)) > 1), set())
        if len(studies or set(filter(_A_VISIT.search, folders))) > 1:
            raise AutomedError(
                f'{join.sheet} names a study in "{header[unused[0]]}", which is in no path or '
                f"DICOM header, and row {number} fits several studies. If a row is about all of "
                f"them, set {as_setting('join', join.setting)}. If it is about one, add a column "
                "with that study's folder."
            )
