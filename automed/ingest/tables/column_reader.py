"""The one reader of a table's column: its type, its unit and its spellings."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple, Self

import numpy as np

from automed.arrays import Array
from automed.ingest.spelling import folded
from automed.ingest.tables.categories import (
    VOCABULARIES,
    doubtful_spellings,
    spelling_of,
    step_of,
    vocabulary_of,
)
from automed.ingest.wording import quoted
from automed.text.numerals import Notation, Unreadable, is_gap, numeral
from automed.text.units import is_unit, split_heading

Dash = Literal["sign", "gap"] | None
_LEAST_SHARE_OF_NUMBERS = 0.8
_MOST_CODES = 10
"""More distinct numbers than this, or three with a fraction, are measurements, however many words
stand among them."""
_DATE = re.compile(
    r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d\d(\d\d)?|\d{4}-\d\d"
    r"|(\d\d?[-. ]*)?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-., ]+\d[\d, ]*)"
    r"([ t]\d\d?:\d\d.*)?|(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class ColumnReader:
    """The reader of a column's cells. It is decided from the cells alone, with no label."""

    name: str
    categories: list[str] | None = None
    """The column's categories, or None for numbers."""
    is_scale: bool = False
    """Whether categories such as "4a" are steps, which may also be written "BI-RADS 4a"."""
    steps: int = 0
    """How many of the first categories are the steps of a scale, in their order."""
    vocabulary: str | None = None
    """The pair of opposites whose other spellings are accepted, such as Y and 1 for yes."""
    unit: str | None = None
    decimal: str | None = None
    """The training cases' decimal mark, which settles a doubtful comma as in "3,125"."""
    needs_unit: bool = False
    """Whether a bare number is refused, as among several units."""
    dash: Dash = None
    """The meaning of a lone "-" among categories, if the training cells showed it."""

    @classmethod
    def of(cls, name: str, cells: Sequence[str], *, beside: str | None = None) -> Self:
        """The reader for a column, which then refuses any stray cells in it.

        `beside` is the decimal mark of the table's other columns.
        """
        known = [cell for cell in cells if not is_gap(cell)]
        spellings = set(map(spelling_of, known))
        dash: Dash = "sign" if "+" in spellings else None
        vocabulary = vocabulary_of(spellings | {"-"} if dash else spellings)
        if not vocabulary and _are_numbers(known, name):
            return cls(name, **vars(Notation.of(known, split_heading(name)[1], beside=beside)))
        is_scale = not vocabulary and 2 * sum(bool(step_of(c, name)) for c in known) > len(known)
        return cls(name, [], is_scale, vocabulary=vocabulary, dash=dash).among(cells)

    def among(self, cells: Iterable[str]) -> Self:
        """This reader, knowing only the categories of some of its cells.

        Each is named by its commonest spelling, in lower case.
        """
        if self.categories is None:
            return self
        dash: Dash = None if self.dash == "gap" else self.dash
        spellings = defaultdict[tuple[int, str], Counter[str]](Counter)
        for cell, count in Counter(cells).items():
            if not self._is_gap(cell):
                spellings[self.key(cell)][" ".join(cell.casefold().split())] += count
            elif spelling_of(cell) == "-":
                dash = "gap"
        names = [max(sorted(own), key=own.__getitem__) for _, own in sorted(spellings.items())]
        steps = sum(number <= _MOST_CODES for number, _ in spellings)
        return replace(self, categories=names, steps=steps, dash=dash)

    def reading(
        self, table: Sequence[str] | None = None, *, beside: str | None = None
    ) -> Callable[[str], float]:
        """A function from a cell to its number or its category's place, with NaN for a gap.

        It raises `Unreadable` for a cell that would not mean what it meant in training.

        Args:
            table: All the column's cells, if it is a new one. They may settle a decimal comma, or
                cast doubt on a bare number.
            beside: The decimal mark of that table's other columns.
        """
        if self.categories is None:
            notation = Notation(self.unit, self.decimal, self.needs_unit)
            if table is not None:
                notation = notation.for_new(table, beside=beside)
            return partial(self._number, notation)
        keys = {self.key(each): place for place, each in enumerate(self.categories)}
        exact = {folded(each): place for place, each in enumerate(self.categories)}
        new = set(map(spelling_of, table or ()))
        doubtful = doubtful_spellings(self.vocabulary, set(map(spelling_of, self.categories)), new)
        reader = self
        if self.vocabulary == "yes_no" and "+" in new:
            reader = replace(self, dash="sign")
        elif self.vocabulary == "yes_no" and not self.dash:
            doubtful.add("-")
        doubtful &= new

        def read(cell: str) -> float:
            is_doubtful = spelling_of(cell) in doubtful
            if folded(cell) not in exact and reader._is_gap(cell) and not is_doubtful:
                return math.nan
            place = exact.get(folded(cell), keys.get(self.key(cell)))
            if place is not None and not is_doubtful:
                return place
            cause = "is none of" if place is None else "has several meanings, so need not be one of"
            known = quoted(self.categories or ())
            raise Unreadable(f"{cause} the values known from training: {known}. Use one of them")

        return read

    def _is_gap(self, cell: str) -> bool:
        return is_gap(cell) and not (self.dash == "sign" and spelling_of(cell) == "-")

    def _number(self, notation: Notation, cell: str) -> float:
        """A scale of plain numbers is also written "grade 3" or "III"."""
        if not self.unit and not numeral(cell) and (step := step_of(cell, self.name)):
            cell = "{}{}".format(*step)
        return notation.read(cell)

    def key(self, cell: str) -> tuple[int, str]:
        """The key that all the spellings of a category share. A scale's steps sort first."""
        if self.is_scale and (step := step_of(cell, self.name)):
            return step
        spelling = spelling_of(cell)
        return _MOST_CODES + 1, VOCABULARIES.get(self.vocabulary or "", {}).get(spelling, spelling)


class Column(NamedTuple):
    """A column that is only to be shown or searched, and so may hold anything."""

    numbers: Array | None
    """The numbers, with NaN for a gap, if every cell is a number or a gap."""
    unit: str | None
    levels: Array
    """Each cell in the commonest spelling of its value. A gap is empty."""

    @classmethod
    def of(cls, name: str, cells: Sequence[str]) -> "Column":
        """Read as a variable would be or, where that fails, as text."""
        reader, counts = ColumnReader.of(name, cells), Counter(cells)
        try:
            codes = dict(zip(counts, map(reader.reading(), counts), strict=True))
        except Unreadable:
            return cls(None, None, np.array(["" if is_gap(cell) else cell for cell in cells]))
        usual = {codes[cell]: cell for cell in sorted(counts, key=lambda c: (counts[c], c))}
        levels = np.array(["" if math.isnan(codes[c]) else usual[codes[c]] for c in cells])
        numbers = np.array([codes[c] for c in cells]) if reader.categories is None else None
        return cls(numbers, reader.unit, levels)


def are_dates(cells: Iterable[str]) -> bool:
    """Whether most of a column's known cells are dates."""
    dated = [bool(_DATE.fullmatch(cell)) for cell in cells if not is_gap(cell)]
    return 2 * sum(dated) > len(dated)


def _are_numbers(cells: Sequence[str], name: str) -> bool:
    """Whether the cells are measurements, perhaps with limits and strays. "4a" marks a scale."""
    found = [each for each in map(numeral, cells) if each]
    by_unit = Counter(each.unit for each in set(found))
    # "1st" or "3D" has no unit, but three numbers that end alike do, or a few measurements.
    units = {None, *(u for u, n in by_unit.items() if n > 2 or (u and is_unit(u)))}
    found = [each for each in found if each.unit in (units if by_unit.total() > 2 else [None])]
    exact = [each for each in found if not each.limit]
    if len(set(exact)) > _MOST_CODES or len({e for e in exact if not e.digits.isdigit()}) > 2:
        return True
    steps = [step_of(cell, name) for cell in set(cells)]
    is_lettered = any(step and step[1] for step in steps)
    if is_lettered and all(step_of(each.digits, name) for each in exact):
        return False
    return bool(exact) and len(found) >= _LEAST_SHARE_OF_NUMBERS * len(cells)
