"""The table's columns that results are given by."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from automed.arrays import Array
from automed.data.dataset import Sample
from automed.data.splitting import column_values

_MOST_LEVELS = 12
_IDENTIFYING = re.compile(
    r"(^|[^a-z])(u?id|mrn|dob|ssn|nhs|name)s?($|[^a-z])|patient.?(name|id|n[or])|"
    r"(first|last|sur|family|given|full).?name|accession|birth|address|phone|mail|file|path$|"
    r"comment|note|report|physician",
    re.IGNORECASE,
)
_NOT_A_PERSON = re.compile(
    r"(site|hospital|cent(er|re)|scanner|device|model|source)[\W_]*(id|name)", re.IGNORECASE
)


def reportable_columns(
    samples: Sequence[Sample], wanted: Sequence[str] | None = None
) -> Mapping[str, Array]:
    """The table's columns as a few levels each. Unless asked for, none that could name a person."""
    if wanted is not None:
        return {name: _levels(column_values(samples, name, "[evaluation] by")) for name in wanted}
    columns = {}
    people = [sample.patient or sample.path for sample in samples]
    for name in dict.fromkeys(name for sample in samples for name in sample.columns):
        values = np.array([sample.columns.get(name, "") for sample in samples])
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
        if _IDENTIFYING.search(spaced) and not _NOT_A_PERSON.fullmatch(name):
            continue
        levels = _levels(values)
        count = len(set(levels))
        if 1 < count <= min(_MOST_LEVELS, len(set(people)) / 3):
            columns[name] = levels
    return columns


def _levels(values: Array) -> Array:
    """Text as it is, and numbers of many values, such as ages, in quartiles."""
    known = values != ""
    levels = np.where(known, values, "unknown").astype(object)
    is_number = all(re.fullmatch(r"-?\d{1,4}([.,]\d+)?", value) for value in values[known])
    if is_number and len(set(values[known])) > _MOST_LEVELS:
        numbers = np.char.replace(values[known], ",", ".").astype(float)
        quartile = np.searchsorted(np.quantile(numbers, [0.25, 0.5, 0.75]), numbers)
        ranges = {q: numbers[quartile == q] for q in set(quartile)}
        names = {q: f"{each.min():g} to {each.max():g}" for q, each in ranges.items()}
        levels[known] = [names[q] for q in quartile]
    return levels.astype(str)
