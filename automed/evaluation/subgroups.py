"""The table's columns that results are given by, and that shortcuts are looked for in."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from automed.arrays import Array
from automed.data.column_reader import Column
from automed.data.dataset import Sample
from automed.data.splitting import column_values
from automed.errors import AutomedError
from automed.numerals import is_gap

MOST_LEVELS = 12
_FEWEST_IDS = 5
UNKNOWN = "unknown"
_YEARS = r"(0?\d\d?|1[01]\d)([.,]\d+)?"
# A place or a machine, unless it has the marks of a person, a path, a date or a record's number.
_NAME = r"(?!.*(\b(dr|prof|mr?s|md)\b|\bmr\.|[@^/\\]|\d{5}|\d{4}-\d\d)).{1,60}"
_SAFE = {
    r"(patient|subject)?s?(sex|gender)": r"[mfwoux012]|(fe)?male|(wo)?m[ae]n|other|diverse",
    r"(patient|subject)?s?age(in)?(years|yrs|group|band|range|approx)?": (
        rf"[<>≤≥]?=? ?{_YEARS}( ?(-|–|to) ?{_YEARS})? ?(\+|[ymwd]|years?)?"
    ),
    r"view(position)?|projection|plane|(image)?laterality|side|eye": (
        r"((ap|pa|[lr]?(l|cc|mlo?|ao|po)|[rb]|o[dsu]|lat(eral)?|frontal|oblique|supine|prone|erect"
        r"|portable|axial|coronal|sagittal|left|right|both|bilateral|\d)(\b[ /-]*|_))+"
    ),
    r"modality": r"[a-z]{2,3}|x-?ray|ultrasound|mammography|dermoscopy|fundus",
    r"bodypart(examined)?|organ|locali[sz]ation|anatom(y|ic|ical)?(site|region)(general)?": (
        r"[a-z /_-]{1,40}"
    ),
    r"(site|cent(er|re)|hospital|institution|dataset)(id|name|code)?": _NAME,
    r"(scanner|device|machine|camera|vendor|manufacturer)s?(model|type)?(id|name)?": _NAME,
}
"""Columns that say nothing of who a person is: what they are named, and what they hold."""


def reportable_columns(
    samples: Sequence[Sample], wanted: Sequence[str] | None = None, *, also: Sequence[str] = ()
) -> Mapping[str, Array]:
    """The columns whose values a report may show, with each sample's level.

    Args:
        samples: The rows of the table.
        wanted: The columns of `evaluation.by`. Without it, those that are known to be safe.
        also: Columns that the user split by. Each value is a level, and one that these samples
            lack, or that holds ids, is passed over.
    """
    table = _table(samples)
    if wanted is None:
        columns = _with_few_levels({n: v for n, v in table.items() if is_safe(n, v)}, samples)
    else:
        columns = {n: _levels(n, column_values(samples, n, "[evaluation] by")) for n in wanted}
        for name in (name for name, levels in columns.items() if _holds_ids(levels, samples)):
            raise AutomedError(
                f'[evaluation] by: the column "{name}" tells single patients apart, so '
                "the report would name them. Take it out."
            )
    spelt = {name.casefold(): name for name in (*table, *columns)}
    for name in also:
        if name.casefold() in spelt:
            values = column_values(samples, name, "[split]")
            if not _holds_ids(values, samples):
                columns[spelt[name.casefold()]] = np.where(values == "", UNKNOWN, values)
    return columns


def shortcut_columns(samples: Sequence[Sample]) -> Mapping[str, Array]:
    """Every column of few levels. The levels are numbered, so that no value can be shown."""
    people = _count_people(samples)
    table = {
        name: values
        for name, values in _table(samples).items()
        if is_safe(name, values) or not _is_serial_number(values, people)
    }
    return {
        name: np.unique(levels, return_inverse=True)[1]
        for name, levels in _with_few_levels(table, samples).items()
    }


def _holds_ids(levels: Array, samples: Sequence[Sample]) -> bool:
    """Whether most of a column's values belong to a single patient, if it has more than a few."""
    pairs = zip(levels.tolist(), samples, strict=True)
    people = Counter(level for level, _ in {(v, s.patient or s.path) for v, s in pairs})
    return len(people) > _FEWEST_IDS and 2 * list(people.values()).count(1) > len(people)


def _table(samples: Sequence[Sample]) -> dict[str, Array]:
    names = dict.fromkeys(name for sample in samples for name in sample.columns)
    return {name: np.array([each.columns.get(name, "") for each in samples]) for name in names}


def _count_people(samples: Sequence[Sample]) -> int:
    return len({sample.patient or sample.path for sample in samples})


def is_safe(name: str, values: Array) -> bool:
    """Whether a column's name and values both show that it says nothing of who a person is."""
    letters = re.sub(r"[\W_]", "", name).casefold()
    return any(
        all(
            is_gap(each) or re.fullmatch(f"{holds}|none", each.strip(), re.IGNORECASE)
            for each in set(values)
        )
        for named, holds in _SAFE.items()
        if re.fullmatch(named, letters)
    )


def _is_serial_number(values: Array, people: int) -> bool:
    """Whether whole numbers differ for each person. Their order tells how a table was typed."""
    distinct = set(values)
    return len(distinct) >= people and all(each.isdigit() for each in distinct)


def _with_few_levels(table: Mapping[str, Array], samples: Sequence[Sample]) -> dict[str, Array]:
    most = min(MOST_LEVELS, _count_people(samples) / 3)
    levels = {name: _levels(name, values) for name, values in table.items()}
    return {name: each for name, each in levels.items() if 1 < len(set(each)) <= most}


def _levels(name: str, values: Array) -> Array:
    """Each value in one spelling, and numbers of many values, such as ages, in quartiles."""
    column = Column.of(name, values.tolist())
    known = column.levels != ""
    levels = np.where(known, column.levels, UNKNOWN).astype(object)
    if column.numbers is not None and len(set(levels[known])) > MOST_LEVELS:
        numbers = column.numbers[known]
        quartile = np.searchsorted(np.quantile(numbers, [0.25, 0.5, 0.75]), numbers)
        ranges = {q: numbers[quartile == q] for q in set(quartile)}
        names = {q: f"{each.min():g} to {each.max():g}" for q, each in ranges.items()}
        levels[known] = [names[q] for q in quartile]
    return levels.astype(str)
