"""Matching a column of bare numbers to a number in the paths. A place is a regular expression."""

import re
from collections.abc import Iterator, Sequence

from automed.errors import AutomedError
from automed.imaging.headers import dicom_ids
from automed.ingest.infer.patient_rules import NUMBERED_PERSON
from automed.ingest.matching import ImageIndex
from automed.ingest.paths import folder_of
from automed.ingest.spelling import whole, words
from automed.ingest.tables.sheets import Sheet, subsample
from automed.ingest.wording import as_setting, quoted

_MOST_DEPTH, _MOST_SHOWN = 8, 4
_NUMBER = r"[^/\d]*\d++"
_NTH = [rf"{_NUMBER * before}[^/\d]*(\d++)[^/]*" for before in range(4)]
_NTH_LAST = [rf"[^/]*?(?<!\d)(\d++){_NUMBER * after}[^/\d]*" for after in range(2)]
IN_FILES = [rf"(?:^|/){each}$" for each in (*_NTH, *_NTH_LAST)]
"""The places in a file's own name."""


def places_of_numbers(heading: str, paths: Sequence[str]) -> list[str]:
    """A number after the heading's word, then those of folders from the top, then of files."""
    depths = {path.count("/") for path in paths}
    folders = range(min(max(depths, default=0), _MOST_DEPTH))
    word = re.escape(words(heading).partition(" ")[0])
    return [
        *[rf"(?i)(?<![a-z])(?:{word}|{word[:3]})[-_ ]?(\d+)"] * (len(word) > 2),
        *(rf"^{'[^/]+/' * depth}{each}/" for depth in folders for each in _NTH[:2]),
        *(rf"(?:^|/){_NTH[0]}{'/[^/]+' * below}$" for below in (1, 2) if len(depths) > 1),
        *IN_FILES,
    ]


def best_place(sheet: Sheet, at: int, index: ImageIndex, *, in_files: bool) -> Iterator[str]:
    """The place that holds most of a column's numbers, if any does. A later one is asked about."""
    heading, values = sheet.header[at], subsample(sheet.values(at))
    places = [p for p in places_of_numbers(heading, index.images) if in_files or p not in IN_FILES]
    found = {place: index.look_up(values, place, sheet.file) for place in places}
    share = len(values) / len(sheet.values(at))
    sound = [p for p in places if found[p] and _could_be_ids(found[p], p, index, share=share)]
    least = 1 if in_files else len(values) / 2  # any column has a few of the folders' numbers
    if max((len(found[place]) for place in sound), default=0) < least:
        return
    best = max(sound, key=lambda place: len(found[place]))
    first = next(place for place in sound if 2 * len(found[place]) > len(found[best]))
    if any(paths != found[best].get(cell) for cell, paths in found[first].items()):
        cell = next(c for c, paths in found[first].items() if paths != found[best].get(c))
        shown = [(found[p].get(cell) or ["nothing"])[0] for p in (first, best)]
        raise AutomedError(
            f'The numbers in the column "{heading}" of {sheet} stand in two places in the paths. '
            f"If {cell} is {shown[0]}, set {as_setting('join', {heading: first})}. If it is "
            f"{shown[1]}, set {as_setting('join', {heading: best})}."
        )
    _check_one_prefix(found[best], best, sheet=sheet, heading=heading)
    yield best


def _check_one_prefix(
    found: dict[str, list[str]], place: str, *, sheet: Sheet, heading: str
) -> None:
    """P001 and C001 are two people. Files that all come as left_1 and right_1 are one's."""

    def prefix(path: str) -> str:
        before = path[: match.start(1)] if (match := re.search(place, path)) else ""
        return re.split(r"[/\d]", before)[-1]

    prefixes = {cell: frozenset(map(prefix, paths)) for cell, paths in found.items()}
    cell, most = max(prefixes.items(), key=lambda each: len(each[1]))
    if len(most) > 1 and (place not in IN_FILES or len(set(prefixes.values())) > 1):
        ways = [rf"(?:^|/){re.escape(each)}(\d+)" for each in sorted(most)]
        raise AutomedError(
            f'{cell} in the column "{heading}" of {sheet} fits names that start with '
            f"{quoted(sorted(most))}. For one kind, set "
            f"{' or '.join(as_setting('join', {heading: way}) for way in ways[:_MOST_SHOWN])}. If "
            f"they are all one patient's, set {as_setting('join', {heading: place})}."
        )


def _could_be_ids(
    found: dict[str, list[str]], place: str, index: ImageIndex, *, share: float
) -> bool:
    """Numbers also count the images, the slices of each patient, and the patients of a disc."""
    cell, paths = max(found.items(), key=lambda each: len(each[1]))
    homes = {
        (match := re.search(place, path)) and folder_of(path[: match.start(1)]) for path in paths
    }
    if len(homes) > max(3, len(found) / 2):
        return False
    number = int(whole(cell)) if whole(cell).isdecimal() else -1
    is_person = number in map(int, NUMBERED_PERSON.findall(paths[0]))
    if is_person and (patient := dicom_ids(index.root / paths[0]).patient):
        return number in map(int, re.findall(r"\d+", patient))
    leads = re.match(rf"0*{number}[-_ ]\w", paths[0].rpartition("/")[2])
    is_chance = place in IN_FILES and not (is_person or leads) and number < 1000
    return not is_chance or 2 * sum(map(len, found.values())) > share * len(index.images)
