"""Who and what was in each part: the first table of a paper."""

from collections.abc import Mapping, Sequence
from typing import Literal, NotRequired, TypedDict

import numpy as np

from automed.arrays import Array
from automed.cohort.cases import Case
from automed.cohort.splitting import column_values
from automed.evaluation.subgroups import MOST_LEVELS, RARE, UNKNOWN, is_safe, without_private
from automed.imaging.headers import read_header
from automed.ingest.tables.column_reader import Column
from automed.targets.base import Target
from automed.text.units import split_heading

Parts = Mapping[str, Array]
"""Whether each case is in each part. Parts may overlap, as "all" does with the rest."""
Unit = Literal["cases", "patients"]
_SCANNER = ("Modality", "Manufacturer", "ManufacturerModelName")


class Characteristic(TypedDict):
    """One property, by part."""

    name: str
    unit: Unit
    """The unit that is counted: patients, if they are known and none of them has two values."""
    n: dict[str, int]
    counts: dict[str, dict[str, int]]
    """By value, and then by part. For numbers, only those that are unknown."""
    quartiles: NotRequired[dict[str, list[float]]]


def count_patients(cases: Sequence[Case], parts: Parts) -> dict[str, int]:
    """The number of patients in each part, or nothing if any patient is unknown."""
    patients = np.array([case.patient or "" for case in cases])
    return {} if "" in patients else {part: len(set(patients[has])) for part, has in parts.items()}


def of_labels(target: Target, labels: Array, parts: Parts) -> list[Characteristic]:
    """How many cases are of each kind, and the quartiles of labels that are numbers."""
    kinds, amounts = target.kinds(labels), target.amounts(labels)
    found = [_of_levels("label", "cases", kinds, parts)] if kinds else []
    if len(amounts):
        found.append(_of_numbers(target.amount_name, "cases", amounts, parts))
    return found


def of_columns(cases: Sequence[Case], columns: Sequence[str], parts: Parts) -> list[Characteristic]:
    """The characteristics from columns of numbers or of few values. All must be fit to show."""
    samples = [case.as_row for case in cases]
    found = []
    for name in {name.casefold(): name for name in reversed(columns)}.values():
        column = Column.of(name, column_values(samples, name, "[evaluation] by").tolist())
        cells = np.where(column.levels == "", UNKNOWN, column.levels)
        unit, counted = _each_patient_once(cases, cells, parts)
        shown = without_private(name, cells, samples)
        if len(set(shown if column.numbers is None else cells) - {UNKNOWN}) <= MOST_LEVELS:
            found.append(_of_levels(name, unit, _levels(shown), counted))
        elif column.numbers is not None:
            says_unit = column.unit == split_heading(name)[1]
            title = name if says_unit else f"{name} ({column.unit})"
            found.append(_of_numbers(title, unit, column.numbers, counted))
    return found[::-1]


def of_scanners(cases: Sequence[Case], is_dicom: Array, parts: Parts) -> Characteristic | None:
    """The modality, maker and model that each case's first DICOM header names, if any does."""
    pairs = zip(cases, is_dicom, strict=True)
    names = np.array([scanner_of(case) if has else UNKNOWN for case, has in pairs])
    return _of_levels("scanner", "cases", _levels(names), parts) if set(names) - {UNKNOWN} else None


def scanner_of(case: Case) -> str:
    """The scanner that a case's first header names, unless that may name a person."""
    header = read_header(case.samples[0].file)
    modality, *machine = (header.says(keyword) or "" for keyword in _SCANNER)
    words = [each for each in machine if each and is_safe("scanner", np.array([each]))]
    shown = modality * is_safe("modality", np.array([modality]))
    return " ".join([*words, *[f"({shown})"] * bool(shown)]) if words else UNKNOWN


def _each_patient_once(cases: Sequence[Case], cells: Array, parts: Parts) -> tuple[Unit, Parts]:
    patients = np.array([case.patient or "" for case in cases])
    if "" in patients or len(set(zip(patients, cells, strict=True))) > len(set(patients)):
        return "cases", parts

    def firsts(has: Array) -> Array:
        rows = np.flatnonzero(has)[np.unique(patients[has], return_index=True)[1]]
        return np.isin(np.arange(len(has)), rows)

    return "patients", {part: firsts(has) for part, has in parts.items()}


def _levels(cells: Array) -> dict[str, Array]:
    ordered = sorted(set(cells), key=lambda cell: (cell == UNKNOWN, cell == RARE, cell))
    return {str(each): cells == each for each in ordered}


def _of_levels(name: str, unit: Unit, levels: Mapping[str, Array], parts: Parts) -> Characteristic:
    counts = {
        level: {part: int(np.sum(has & inside)) for part, inside in parts.items()}
        for level, has in levels.items()
    }
    sizes = {part: int(inside.sum()) for part, inside in parts.items()}
    return {"name": name, "unit": unit, "n": sizes, "counts": counts}


def _of_numbers(name: str, unit: Unit, numbers: Array, parts: Parts) -> Characteristic:
    gaps = np.isnan(numbers)
    found = _of_levels(name, unit, {UNKNOWN: gaps} if gaps.any() else {}, parts)
    found["quartiles"] = {
        part: np.quantile(numbers[inside & ~gaps], [0.25, 0.5, 0.75]).tolist()
        for part, inside in parts.items()
        if (inside & ~gaps).any()
    }
    return found
