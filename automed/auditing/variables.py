"""Deciding how a study's variables are read, and refusing those that no model should use."""

from collections.abc import Sequence
from typing import NamedTuple

from automed.cohort.cases import Case
from automed.cohort.identifiers import holds_ids
from automed.cohort.variables import (
    cells_of,
    decimal_mark_of,
    in_words,
    owners_of,
    read_variables,
    trained_reader,
)
from automed.ingest.manifest import Finding
from automed.ingest.tables.column_reader import ColumnReader, are_dates
from automed.ingest.wording import counted
from automed.text.numerals import is_gap

_MOST_LISTED = 5


class StudyVariables(NamedTuple):
    """The decisions on the columns of data.variables."""

    readers: list[ColumnReader]
    """The readers of the usable variables."""
    notes: list[str]
    """A note on how each usable variable is read."""
    findings: list[Finding]
    """Findings on why the other variables cannot be used. They stop a run."""


def study_variables(names: Sequence[str], cases: Sequence[Case]) -> StudyVariables:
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
    """Test cases with a category that their model lacks. A split is its two sets of cases."""
    findings = []
    for reader in (each for each in readers if each.categories):
        paths = []
        for development, test in splits:
            known = trained_reader(reader, development)
            errors = read_variables([known], test).errors
            paths += [case.path for case, error in zip(test, errors, strict=True) if error]
        if paths:
            message = (
                f'In {counted(len(paths), "test case")}, the variable "{reader.name}" has a '
                "category that too few training patients have, and is scored as missing. predict "
                "refuses such a case. Merge rare categories in the table."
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
    if holds_ids(reader.name, cells, owners_of(reader.name, cases)):
        if reader.categories is None:
            advice = f'If it is a measurement, head it with its unit, as in "{reader.name} (mm)".'
        elif all(case.patient for case in cases):
            advice = "If these are categories, merge them until most patients share theirs."
        else:
            advice = "If these are categories, add a patient column to show that they are shared."
        return (
            f"{subject} seems to hold ids or free text, which say nothing of a new patient and "
            f"would be saved in the model. Take it out of data.variables. {advice}"
        )
    errors = list(filter(None, read_variables([reader], cases).errors))
    more = [f"And so on, in {len(errors):,} cases."] * bool(errors[_MOST_LISTED:])
    return "\n".join([*errors[:_MOST_LISTED], *more]) or None
