"""The finest key of a table: which further columns say what part of its images a row is about."""

import re
from collections.abc import Sequence
from dataclasses import replace

from automed.errors import AutomedError
from automed.imaging.headers import dicom_ids
from automed.ingest.infer.headings import named_as_labels, names_a_slice, names_a_study, narrows
from automed.ingest.infer.joins import FEW_DIGITS, MAJORITY, are_files, digits_of, ways_by_id
from automed.ingest.infer.numbers_in_paths import IN_FILES, places_of_numbers
from automed.ingest.join import Join
from automed.ingest.matching import FILE, NAME, STEM
from automed.ingest.tables.sheets import subsample
from automed.ingest.wording import as_setting

_MOST_BLANK, _MOST_ORPHANED, _LEAST_MATCHED = 0.05, 0.1, 0.3
_A_VISIT = re.compile(r"\d{4}|visit|ses|study|exam|follow|baseline", re.IGNORECASE)
Rows = Sequence[tuple[str, list[str]]]
"""Rows that have images: each one's cell in some column, and those images."""


def narrowed(join: Join, columns: Sequence[int]) -> Join:
    """The join with each further column that tells its rows' images apart."""
    if all(way in (FILE, STEM) for way in join.ways.values()) and not join.is_ambiguous:
        return join
    header, coarse = join.sheet.header, join
    free = [at for at in columns if at not in join.ways and at != join.split]
    for at in sorted(free, key=lambda at: not narrows(header[at])):
        if (finer := _with_column(join, at)) and _is_finer(join, finer, at):
            join = finer
        elif not finer and join is not coarse and (alone := _with_column(coarse, at)):
            both = replace(join, ways={**join.ways, **alone.ways})
            if not both.finds_images:  # the two columns are a row's views
                return coarse
    _check_one_study_each(join, free)
    return join


def _shares_images(join: Join) -> bool:
    return sum(map(len, join.images)) > len({path for row in join.images for path in row})


def _with_column(join: Join, at: int) -> Join | None:
    """The join with a column, in the way in which most rows keep an image, if enough do."""
    sheet, index = join.sheet, join.index
    heading, values = sheet.header[at], sheet.values(at)
    cells = zip(sheet.column(at), join.images, strict=True)
    rows = subsample([(cell, found) for cell, found in cells if found])
    blanks = sum(not cell for cell, _ in rows)
    if not (values and rows) or are_files(values) or blanks > _MOST_BLANK * len(rows):
        return None
    is_short, is_label = 0 < digits_of(values) <= FEW_DIGITS, named_as_labels(heading)
    is_own = not is_short and not is_label and 2 * len(values) > len(sheet.rows)
    is_told = narrows(heading) or is_own
    is_needed = join.is_ambiguous or _shares_images(join)
    if not (is_told or is_needed):
        return None
    ways = [*ways_by_id(heading, index), *(() if is_short else index.dicom_keys)]
    if digits_of(values):
        in_files = not is_short or names_a_slice(heading) or (is_needed and not is_label)
        places = places_of_numbers(heading, index.images)
        ways += [each for each in places if in_files or each not in IN_FILES]
    ways += [NAME] * (not is_short)
    kept = {way: _kept(join, rows, way) for way in ways}
    if not (way := max(kept, key=lambda way: sum(map(bool, kept[way])), default=None)):
        return None
    least = _LEAST_MATCHED if is_told and not is_short else MAJORITY
    # A small number that leaves one file of each row's many has hit a slice's number by chance.
    is_chance = is_short and not names_a_slice(heading) and (way in IN_FILES or not is_told)
    before, after = {path for _, found in rows for path in found}, set().union(*kept[way])
    if is_chance and 2 * len(after) < min(len(before), 4 * len(rows)):
        return None
    is_enough = sum(map(bool, kept[way])) >= least * len(rows)
    return replace(join, ways={**join.ways, at: way}) if is_enough else None


def _kept(join: Join, rows: Rows, way: str) -> list[set[str]]:
    found = join.index.look_up({cell for cell, _ in rows}, way, join.sheet.file)
    named = {cell: set(paths) for cell, paths in found.items()}
    return [named.get(cell, set()).intersection(images) for cell, images in rows]


def _is_finer(join: Join, finer: Join, at: int) -> bool:
    """Whether a column tells images apart. If it also leaves many rows with none, that is asked."""
    pairs = [(old, new) for old, new in zip(join.images, finer.images, strict=True) if old]
    heading, claimed = join.sheet.header[at], {path for _, new in pairs for path in new}
    emptied = [old for old, new in pairs if not new]
    orphaned = sum(claimed.isdisjoint(old) for old in emptied)
    divides = any(0 < len(new) < len(old) for old, new in pairs) or orphaned < len(emptied)
    if not (divides or (emptied and names_a_study(heading))):
        return False
    if orphaned > _MOST_ORPHANED * len(pairs):
        raise AutomedError(
            f'The column "{heading}" of {join.sheet} fits the images of some rows, and not those '
            f"of {orphaned:,} others. If it says which images a row is about, set "
            f"{as_setting('join', finer.setting)}, which leaves those rows out. If it does not, "
            f"set {as_setting('join', join.setting)}."
        )
    return True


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
