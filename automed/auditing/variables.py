"""Deciding how a study's variables are read, and refusing those that no model should use."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from automed.data.cases import Case
from automed.data.column_reader import ColumnReader, are_dates
from automed.data.dataset import Finding
from automed.data.sources.columns import describes_acquisition, rank
from automed.data.sources.names import cell_key, counted, words
from automed.data.variables import cells_of, decimal_mark_of, in_words, read_variables
from automed.numerals import is_gap
from automed.units import is_known

_FEW = 12
"""So few values cannot be told from categories, unless each patient has their own."""
_MOST_LISTED = 5
_ID_HEADING = re.compile(
    r"\b(u?u?ids?|mrn|identifier|accession|ssn|(sur|first |last )name)\b|^name$"
)
_NUMBER_HEADING = re.compile(r"\b(no|nr|num|number|code|key)$")
_UNIQUE = 0.95
"""Of the patients, the share that must have a value of their own for a column to be unique."""
_ID_DIGITS = 5
"""Whole numbers all of one length, from this one up, are ids. Of several lengths, from two more."""


class StudyVariables(NamedTuple):
    """What was decided of the columns of data.variables."""

    readers: list[ColumnReader]
    """Of those that can be used."""
    notes: list[str]
    """How each of them is read."""
    findings: list[Finding]
    """Why each of the others cannot be used. They stop a run."""


def read_study(names: Sequence[str], cases: Sequence[Case]) -> StudyVariables:
    """Decide each variable's type, unit and spellings, and check every cell against that."""
    study = StudyVariables([], [], [])
    beside = decimal_mark_of(cases) if names else None
    for name in names:
        reader = ColumnReader.of(name, cells_of(name, cases), beside=beside)
        if fault := _fault(reader, cases):
            study.findings.append(Finding("variable", fault, blocks=True))
        else:
            study.readers.append(reader)
            study.notes.append(in_words(reader, cases))
    return study


def unseen_categories(
    readers: Sequence[ColumnReader], splits: Sequence[tuple[Sequence[Case], Sequence[Case]]]
) -> list[Finding]:
    """Test cases with a category that their model never met. A split is its two sets of cases."""
    findings = []
    for reader in (each for each in readers if each.categories):
        paths = []
        for development, test in splits:
            known = reader.among(cells_of(reader.name, development))
            errors = read_variables([known], test).errors
            paths += [case.path for case, error in zip(test, errors, strict=True) if error]
        if paths:
            message = (
                f'In {counted(len(paths), "test case")}, the variable "{reader.name}" has a '
                "category that no training case has, and is scored as missing. predict refuses "
                "such a case. Merge rare categories in the table."
            )
            findings.append(Finding("unseen_category", message, tuple(paths)))
    return findings


def _fault(reader: ColumnReader, cases: Sequence[Case]) -> str | None:
    subject, cells = f'The variable "{reader.name}"', cells_of(reader.name, cases)
    if all(map(is_gap, cells)):
        return f"{subject} has no value. Fill it in, or take it out of data.variables."
    if are_dates(cells):
        return (
            f"{subject} holds dates, which can identify a patient, and which new patients will "
            "not share. Give an age or an interval in its place."
        )
    if _holds_ids(reader, cases):
        return (
            f"{subject} seems to hold ids or free text, which say nothing of a new patient and "
            "would be saved in the model. Take it out of data.variables. If it is a measurement, "
            f'put its unit in the heading, as in "{reader.name} (mm)".'
        )
    errors = list(filter(None, read_variables([reader], cases).errors))
    more = [f"And so on, in {len(errors):,} cases."] * bool(errors[_MOST_LISTED:])
    return "\n".join([*errors[:_MOST_LISTED], *more]) or None


def _holds_ids(reader: ColumnReader, cases: Sequence[Case]) -> bool:
    """Whether a column is headed as ids, repeats the patients' ids, or has the looks of ids."""
    held = {
        (case.patient or case.path, cell_key(cell))
        for case in cases
        for cell in cells_of(reader.name, [case])
        if not is_gap(cell)
    }
    values, people = {cell for _, cell in held}, {person for person, _ in held}
    if rank("patient", reader.name) in (0, 1, 2) or all(cell_key(p) == c for p, c in held):
        return True
    heading, are_many = words(reader.name), len(values) > _FEW
    is_personal, is_unique = 2 * len(values) > len(people), len(values) >= _UNIQUE * len(people) > 2
    # Without patients, an id that several images share looks like a category.
    may_be_shared = are_many and not all(case.patient for case in cases)
    may_be_shared &= not describes_acquisition(reader.name)
    if _ID_HEADING.search(heading):
        return is_personal or (are_many and not describes_acquisition(reader.name))
    if reader.categories is not None:
        are_numbered = all(re.search(r"\d", each) for each in values)
        return is_unique or (are_many and is_personal) or (may_be_shared and are_numbered)
    if is_known(reader.unit or "") or not all(map(str.isdecimal, values)):
        return False
    lengths = set(map(len, values))
    are_long = min(lengths) >= _ID_DIGITS + 2 * (len(lengths) > 1)
    return (is_unique or may_be_shared) and (are_long or bool(_NUMBER_HEADING.search(heading)))
