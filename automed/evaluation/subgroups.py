"""The table's columns that results are given by, and that shortcuts are looked for in."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from automed.arrays import Array
from automed.cohort.identifiers import holds_ids, private_cells
from automed.cohort.splitting import column_values
from automed.errors import AutomedError
from automed.ingest.manifest import SITE, Manifest, Sample
from automed.ingest.tables.column_reader import Column
from automed.recipe.schema import SplitOptions
from automed.text.numerals import is_gap

MOST_LEVELS = 12
UNKNOWN, RARE = "unknown", "rare values"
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
        named = {name: column_values(samples, name, "[evaluation] by") for name in wanted}
        for name in (n for n, values in named.items() if holds_ids(n, values.tolist(), samples)):
            raise AutomedError(
                f'[evaluation] by: the column "{name}" tells single patients apart, so the report '
                "would name them. Take it out or, for a measurement, put its unit in the heading."
            )
        columns = {name: _levels(name, values) for name, values in named.items()}
    spelt = {name.casefold(): name for name in (*table, *columns)}
    for name in also:
        if name.casefold() in spelt:
            values = column_values(samples, name, "[split]")
            if not holds_ids(name, values.tolist(), samples, as_text=True):
                columns[spelt[name.casefold()]] = np.where(values == "", UNKNOWN, values)
    return {name: without_private(name, levels, samples) for name, levels in columns.items()}


def sites_of(samples: Sequence[Sample], manifest: Manifest, options: SplitOptions) -> Array:
    """Each sample's site. It is empty if it is unknown, or if its name may be a patient's own."""
    is_named = options.site_column != SITE or options.test == "sites"
    column = manifest.column_for(options.site_column) if is_named else manifest.site_column
    for levels in reportable_columns(samples, (), also=[column] if column else []).values():
        return np.where(np.isin(levels, (UNKNOWN, RARE)), "", levels)
    return np.full(len(samples), "")


def without_private(name: str, levels: Array, samples: Sequence[Sample]) -> Array:
    """A column's levels, with those that may be one patient's own gathered into one."""
    private = private_cells(name, levels.tolist(), samples)
    return np.where(np.isin(levels, list(private)), RARE, levels)


def shortcut_columns(samples: Sequence[Sample]) -> Mapping[str, Array]:
    """Every column of few levels. The levels are numbered, so that no value can be shown.

    Ids are left out, since their order only tells how a table was typed.
    """
    table = _table(samples)
    return {
        name: np.unique(levels, return_inverse=True)[1]
        for name, levels in _with_few_levels(table, samples).items()
        if len(set(table[name])) <= MOST_LEVELS
        or not holds_ids(name, table[name].tolist(), samples)
    }


def _table(samples: Sequence[Sample]) -> dict[str, Array]:
    names = dict.fromkeys(name for sample in samples for name in sample.columns)
    return {name: np.array([each.columns.get(name, "") for each in samples]) for name in names}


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


def _with_few_levels(table: Mapping[str, Array], samples: Sequence[Sample]) -> dict[str, Array]:
    people = {sample.patient or sample.path for sample in samples}
    most = min(MOST_LEVELS, len(people) / 3)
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
        for own in set(quartile):
            inside = numbers[quartile == own]
            name = f"{_rounded(inside.min())} to {_rounded(inside.max())}"
            levels[np.flatnonzero(known)[quartile == own]] = name
    return levels.astype(str)


def _rounded(number: float) -> str:
    """A number to four digits, so that a longer number is no patient's own."""
    return f"{float(f'{number:.4g}'):g}"
