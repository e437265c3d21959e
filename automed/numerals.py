"""Numbers as people type them into a table."""

import math
import re
import unicodedata
from collections.abc import Sequence

from automed.errors import AutomedError

_GAP = re.compile(
    r"|[-–—.?]+|n[./]?a\.?|n\.?d\.?|<na>|#\w+(/\w)?[!?]?|nan|null|unk(nown)?|missing"
    r"|not (available|known|recorded|reported|done|applicable)"
)
_NUMBER = re.compile(r"([+-]?(?:\d[\d.,' ]*|[.,]\d+)(?:e[+-]?\d+)?)\s*([^\W\d_][\w/²]*|%|°)?")
_THOUSANDS = r"[+-]?[1-9]\d{{0,2}}(\{}\d{{3}})+"


def is_gap(cell: str) -> bool:
    """Whether a cell is empty, or says that its value is not known."""
    return bool(_GAP.fullmatch(_plain(cell)))


def is_number(cell: str) -> bool:
    """Whether a cell is a number, perhaps with a unit."""
    return bool(_NUMBER.fullmatch(_plain(cell)))


def read_numbers(
    cells: Sequence[str], column: str, rows: Sequence[str], *, usual: str | None = None
) -> list[float]:
    """A column's numbers, with NaN for its gaps. They may have decimal commas and one unit.

    Args:
        cells: The column.
        column: What messages call it.
        rows: What messages call each cell's row.
        usual: The decimal mark, should the cells show none.
    """
    found, written = _parsed(cells)
    decimal = _decimal_mark(written) or usual
    unit, numbers = next((match[2] for match in found if match and match[2]), None), []
    for cell, match, digits, row in zip(cells, found, written, rows, strict=True):
        try:
            if not is_gap(cell) and not (match and match[2] in (None, unit)):
                raise ValueError(f"is not in {unit}" if match else "is no number")
            numbers.append(_value(digits, decimal) if match else math.nan)
        except ValueError as cause:
            raise AutomedError(
                f'{column} holds numbers, but "{cell}" for {row} {cause}. Write it as a plain '
                "number, such as 1234.5, or leave it blank."
            ) from None
    return numbers


def mark_beside_commas(cells: Sequence[str]) -> str | None:
    """A column's decimal mark, if it has commas and shows what they mean."""
    _, written = _parsed(cells)
    return _decimal_mark(written) if any("," in each for each in written) else None


def _parsed(cells: Sequence[str]) -> tuple[list[re.Match[str] | None], list[str]]:
    found = [None if is_gap(cell) else _NUMBER.fullmatch(_plain(cell)) for cell in cells]
    return found, [re.sub("[' ]", "", match[1]) if match else "" for match in found]


def _plain(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).strip().casefold().replace("−", "-")


def _decimal_mark(numbers: Sequence[str]) -> str | None:
    """The mark that some number shows to be the decimal one. Commas alone may show nothing."""
    for number in numbers:
        if "," in number and not re.fullmatch(_THOUSANDS.format(","), number):
            return max(",.", key=number.rfind)
    has_point = any("." in number or number.count(",") > 1 for number in numbers)
    return "." if has_point else None


def _value(number: str, decimal: str | None) -> float:
    if "," in number and decimal is None:
        raise ValueError("may have a decimal comma or mark thousands")
    whole, mark, rest = number.partition(decimal or ".")
    other = "." if decimal == "," else ","
    if other in whole and re.fullmatch(_THOUSANDS.format(other), whole):
        if decimal == "," and not mark:
            raise ValueError("may have a decimal point or mark thousands")
        whole = whole.replace(other, "")
    try:
        return float(f"{whole}.{rest}" if mark else whole)
    except ValueError:
        raise ValueError("is no number") from None
