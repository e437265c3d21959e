"""Numbers as people type them into a table."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from functools import lru_cache
from typing import NamedTuple, Self

from automed.text.units import UNRECORDED, factor, is_unit, unit_named

_GAP = re.compile(
    r"|[-–—.?]+|n[./]?[adk]\.?|<na>|#\w+(/\w)?[!?]?|nan|null|\\n|unk(nown)?|missing|pending"
    r"|un(available|specified|recorded|measured)|no[ _](data|value|result|info(rmation)?)"
    r"|not[ _-]?(available|known|recorded|reported|done|applicable|measured|tested|assessed"
    r"|performed|specified|stated|given|evaluated|examined|determined|collected|documented)"
)
_NUMBER = re.compile(
    r"([<>]=?|[≤≥])?\s*([+-]?(?:\d[\d.,' ]*|[.,]\d+)(?:e[+-]?\d+)?)"
    r"\s*(/?[^\W\d_][\w/^.]*|%|°[cf]?)?",
    re.IGNORECASE,
)
_DICOM_MONTHS = re.compile(r"0\d\dM")
_THOUSANDS = r"[+-]?[1-9]\d{{0,2}}([{}]\d{{3}})+"
_LARGEST = 1e15
_EITHER = "either"
"""In place of a decimal mark, where "1.200" is as doubtful as "1,200"."""


class Unreadable(ValueError):
    """A cell that cannot be read. The message goes on from the cell: the cause, and the fix."""


_NO_NUMBER = "is no number. Write a plain number, such as 1234.5"


class Numeral(NamedTuple):
    """The parts of a cell such as "<0,3 mg/dL"."""

    limit: str
    digits: str
    unit: str | None


@lru_cache(maxsize=2**16)
def is_gap(cell: str) -> bool:
    """Whether a cell is empty, or says that its value is not known."""
    return bool(_GAP.fullmatch(_plain(cell).casefold()))


def is_number(cell: str) -> bool:
    """Whether a cell is a number, perhaps with a unit. A limit such as "<3" is none."""
    return bool((found := numeral(cell)) and not found.limit)


@lru_cache(maxsize=2**16)
def numeral(cell: str) -> Numeral | None:
    """A cell's parts, if it is a number or a limit."""
    if not (found := _NUMBER.fullmatch(_plain(cell))):
        return None
    unit = "months" if _DICOM_MONTHS.fullmatch(found[0]) else found[3] and unit_named(found[3])
    return Numeral(found[1] or "", found[2].strip().lower(), unit)


def with_unit(cell: str, unit: str | None) -> str:
    """A cell with its heading's unit, if it is a number that has none of its own."""
    return f"{cell} {unit}" if unit and (found := numeral(cell)) and not found.unit else cell


@dataclass(frozen=True)
class Notation:
    """How the numbers of one column are written."""

    unit: str | None = None
    """The unit that they are converted to."""
    decimal: str | None = None
    """The decimal mark, which settles a doubtful comma as in "3,125"."""
    needs_unit: bool = False
    """Whether the column's other cells leave the unit of a bare number in doubt."""

    @classmethod
    def of(
        cls, cells: Iterable[str], unit: str | None = None, *, beside: str | None = None
    ) -> Self:
        """The notation of a training column.

        Args:
            cells: The column.
            unit: The unit in the column's heading. By default, the unit that most cells have.
            beside: The decimal mark of the table's other columns, which can only cast doubt.
        """
        found = _numerals(cells)
        needs_unit = False
        if not unit and (unit := _usual_unit(found)):
            written = {each.unit for each in found if each.unit}
            needs_unit = sum(map(is_unit, written)) > 1 or _may_be_shares(found, unit)
        decimal = _decimal_mark(found, _EITHER if beside == "," else None)
        is_plain = decimal == "." and not any("," in each.digits for each in found)
        return cls(unit, None if is_plain else decimal, needs_unit)

    def for_new(self, cells: Iterable[str], *, beside: str | None = None) -> Self:
        """The notation of another table's column, whose numbers are wanted in this one's unit."""
        found = _numerals(cells)
        written, unit = Counter(each.unit for each in found if each.unit), self.unit
        if unit == UNRECORDED:
            known = [each for each in written if is_unit(each)]
            unit = _usual_unit(found) or (known[0] if len(known) == 1 else unit)
        others = sum(n for each, n in written.items() if factor(each, unit or "") not in (1, None))
        usual = self.decimal
        if beside and (beside == ",") != (usual == ","):
            usual = _EITHER if beside == "," else None
        decimal = _decimal_mark(found, otherwise=usual)
        needs_unit = 2 * others >= len(found) > 0 or _may_be_shares(found, unit)
        return type(self)(unit, decimal, needs_unit)

    def read(self, cell: str) -> float:
        """A cell's number, or NaN for a gap. A limit lies half a last digit beyond its bound."""
        if is_gap(cell):
            return math.nan
        if not (found := numeral(cell)):
            raise Unreadable(_NO_NUMBER)
        number = _value(found.digits, self.decimal)
        if found.limit in ("<", ">"):
            half = Decimal(5).scaleb(min(int(number.normalize().as_tuple().exponent), 0) - 1)
            number += half if found.limit == ">" else -half
        multiple = self._factor(found.unit)
        # Rounding makes 4.1 cm the very number that 41 mm is.
        return float(number) if multiple == 1 else float(f"{float(number) * multiple:.12g}")

    def _factor(self, unit: str | None) -> float:
        if not unit:
            if self.needs_unit:
                raise Unreadable("has no unit, and other cells leave it in doubt. Write its unit")
            return 1
        if self.unit and self.unit != UNRECORDED:
            if multiple := factor(unit, self.unit):
                return multiple
            raise Unreadable(f"cannot be converted to {self.unit}. Write it in that unit")
        if not is_unit(unit):
            raise Unreadable(_NO_NUMBER)
        raise Unreadable(
            "has a unit, but none is known from training to convert it to. Write it as a plain "
            "number, in the unit of the training cases"
        )


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark that some cells show, if they agree on one."""
    mark = _decimal_mark(_numerals(cells))
    return None if mark == _EITHER else mark


def _numerals(cells: Iterable[str]) -> list[Numeral]:
    return [found for found in map(numeral, cells) if found]


def _usual_unit(found: Sequence[Numeral]) -> str | None:
    """The commonest unit, if at least half of the numbers have one."""
    written = Counter(each.unit for each in found if each.unit)
    if written and 2 * written.total() >= len(found):
        return max(sorted(written), key=written.__getitem__)
    return None


def _may_be_shares(found: Sequence[Numeral], unit: str | None) -> bool:
    """Whether the bare numbers of a column of percents all lie in [0, 1], as a workbook's do."""
    bare = {each.digits for each in found if not each.unit} - {"0"}
    is_share = re.compile(r"0?[.,]\d+|1([.,]0+)?").fullmatch
    return unit == "%" and bool(bare) and all(map(is_share, bare))


def _plain(cell: str) -> str:
    text = unicodedata.normalize("NFKC", cell).strip()
    return text.replace("−", "-").replace("’", "'")  # noqa: RUF001


def _decimal_mark(found: Sequence[Numeral], otherwise: str | None = None) -> str | None:
    """The mark that some numbers show to be the decimal one. "1,200" and "1.200" show nothing."""
    shown = Counter[str]()
    for digits in (each.digits for each in found):
        marks = re.findall("[.,]", digits)
        if marks[1:]:
            shown[marks[-1] if marks[0] != marks[-1] else ",."[marks[0] == ","]] += 1
        elif marks and not re.fullmatch(_THOUSANDS.format(".,"), digits):
            shown[marks[0]] += 1
    if len(shown) > 1:  # typed by several people, so that "1,200" may be either
        return None
    if not shown and otherwise != "," and _may_mark_thousands([each.digits for each in found]):
        return _EITHER
    return next(iter(shown), otherwise)


def _may_mark_thousands(numbers: Sequence[str]) -> bool:
    """Whether numbers with a point are far below those without, as in 950 and 3.497."""
    pointed = [float(each) for each in numbers if re.fullmatch(r"\d+\.\d+", each)]
    whole = [float(each) for each in numbers if re.fullmatch(r"\d{3}", each)]
    return bool(pointed and whole) and max(whole) > 10 * max(pointed)


def _value(digits: str, decimal: str | None) -> Decimal:
    digits, mark, exponent = digits.partition("e")
    marks = re.findall("[.,]", digits)
    if re.fullmatch(_THOUSANDS.format(".,"), digits) and len(marks) == 1:
        if marks == [","] and decimal in (None, _EITHER):
            raise Unreadable("may have a decimal comma or mark thousands. Write 1234 or 1.2340")
        if marks == ["."] and decimal in (",", _EITHER):
            raise Unreadable("may have a decimal point or mark thousands. Write 1234 or 1.2340")
        point = decimal or "."
    else:
        point = marks[-1] if marks and marks.count(marks[-1]) == 1 else "none"
    whole, _, fraction = digits.partition(point)
    if re.fullmatch(_THOUSANDS.format(".,' "), whole):
        whole = re.sub("[.,' ]", "", whole)
    try:
        number = Decimal(f"{whole}.{fraction}{mark}{exponent}")
    except InvalidOperation:
        raise Unreadable(_NO_NUMBER) from None
    if not abs(float(number)) < _LARGEST:
        raise Unreadable("is too large to be a measurement. Correct it")
    return number
