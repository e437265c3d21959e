"""Detecting identifiers of patients: a column of ids, or a value that is one patient's own."""

import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from itertools import pairwise

from automed.cohort.cases import Case
from automed.ingest.infer.headings import describes_acquisition, describes_patient, names_patients
from automed.ingest.manifest import Sample
from automed.ingest.spelling import cell_key, words
from automed.ingest.tables.categories import VOCABULARIES, spelling_of, step_of
from automed.ingest.tables.column_reader import ColumnReader
from automed.text.numerals import is_gap
from automed.text.units import is_unit

Owners = Sequence[Case | Sample]
"""The case or sample that each cell of a column belongs to."""
_FEW = 12
"""The most values that cannot be told from categories, unless each patient has their own."""
_FEWEST_CASES = 5
"""Where patients are unknown, fewer cases than this may well be of one patient."""
_UNIQUE = 0.95
"""The share of patients that must have a value of their own for a column to be unique."""
_ID_DIGITS = 5
"""Whole numbers all of one length, from this one up, are ids. Of several lengths, from two more."""
_ID_HEADING = re.compile(
    r"\b(u?u?ids?|mrn|identifier|accession|ssn|(sur|first |last )name)\b|^name$"
)
_NUMBER_HEADING = re.compile(r"\b(no|nr|num|number|code|key)$")
_BOUND = r"(\d{1,3}(?:\.\d\d?)?)"
_BAND = re.compile(rf"(?:{_BOUND}(?:-|to){_BOUND}|[<>]=?{_BOUND}|{_BOUND}\+)(?:y|yrs|years|[cm]m)?")


def holds_ids(name: str, cells: Sequence[str], owners: Owners, *, as_text: bool = False) -> bool:
    """Whether a column is headed as ids, repeats the patients' ids, or has the looks of ids.

    Args:
        name: The column's heading.
        cells: The column's cells.
        owners: The case or sample of each cell.
        as_text: Whether each value would be shown even if they are numbers, as sites are.
    """
    keys = {cell: "" if is_gap(cell) else cell_key(cell) for cell in set(cells)}
    keyed = [keys[cell] for cell in cells]
    held = {(o.patient or o.path, key) for o, key in zip(owners, keyed, strict=True) if key}
    values, people = {key for _, key in held}, {person for person, _ in held}
    if not held or _are_bands(values):
        return False
    if names_patients(name) or all(cell_key(person) == key for person, key in held):
        return True
    lone = _unshared(keyed, owners)
    is_personal = 2 * len({person for person, key in held if key in lone}) > len(people)
    are_many, is_unique = len(values) > _FEW, len(values) >= _UNIQUE * len(people) > 2
    is_explained = describes_acquisition(name) or describes_patient(name)
    if _ID_HEADING.search(words(name)):
        return is_personal or (are_many and not describes_acquisition(name))
    are_own = is_unique or (are_many and is_personal)
    # Without patients, an id that many images share looks like a category.
    may_be_own = are_many and not is_explained and not all(owner.patient for owner in owners)
    if as_text or (reader := ColumnReader.of(name, cells)).categories is not None:
        return are_own or (may_be_own and (as_text or all(re.search(r"\d", v) for v in values)))
    if is_unit(reader.unit or "") or not all(map(str.isdecimal, values)):
        return False
    if is_unique and are_many and not is_explained and _count_up(values):
        return True
    return (are_own or may_be_own) and bool(
        _are_long(values) or _NUMBER_HEADING.search(words(name))
    )


def private_cells(
    name: str, cells: Sequence[str], owners: Owners, *, values: Sequence[Hashable] | None = None
) -> set[str]:
    """The cells that may be one patient's own, unless they are plain, as "male" and "4a" are.

    `values` has each cell's value, where several spellings may share one.
    """
    lone = _unshared(values or cells, owners)
    pairs = set(zip(cells, values or cells, strict=True))
    return {cell for cell, value in pairs if value in lone and not _is_plain(cell, name)}


def _unshared(values: Sequence[Hashable], owners: Owners) -> set[Hashable]:
    """The values that are not shown to belong to several patients."""
    patients, cases = defaultdict(set), defaultdict(set)
    for value, owner in zip(values, owners, strict=True):
        if owner.patient:
            patients[value].add(owner.patient)
        else:
            cases[value].add(getattr(owner, "case", None) or owner.path)
    return {v for v in set(values) if len(patients[v]) < 2 and len(cases[v]) < _FEWEST_CASES}


def _is_plain(cell: str, name: str) -> bool:
    spelling = spelling_of(cell)
    is_usual = any(spelling in each for each in VOCABULARIES.values())
    return is_gap(cell) or is_usual or bool(step_of(cell, name) or _BAND.fullmatch(spelling))


def _are_bands(values: Collection[str]) -> bool:
    """Whether the values are ranges that follow one another, such as "<20", "20-24" and "25+"."""
    bands = [_BAND.fullmatch(spelling_of(each)) for each in values]
    ranges = sorted((float(each[1]), float(each[2])) for each in bands if each and each[1])
    bounds = [bound for each in ranges for bound in each]
    return all(bands) and bool(ranges) and all(low <= high for low, high in pairwise(bounds))


def _count_up(numbers: Collection[str]) -> bool:
    """Whether whole numbers leave out hardly any between the least and the greatest."""
    return len(numbers) >= _UNIQUE * (max(map(int, numbers)) - min(map(int, numbers)) + 1)


def _are_long(numbers: Collection[str]) -> bool:
    """Whether whole numbers have an id's many digits, and are not rounded as counts are."""
    lengths = set(map(len, numbers))
    is_rounded = all(each.endswith("00") for each in numbers)
    return min(lengths) >= _ID_DIGITS + 2 * (len(lengths) > 1) and not is_rounded
