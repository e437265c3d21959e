"""Tables that users will open in a spreadsheet."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable

_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_WHOLE = re.compile(r"0|-?[1-9]\d{0,10}")
_DECIMAL = re.compile(r"-?(0|[1-9]\d{0,10})\.\d{1,9}")
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_RETYPED = re.compile(
    rf"['\s].*|true|false|[-+($€£]*[\d.,]+([-/:., ]+\d+){{0,5}}(e[-+]?\d+|[%)]| ?[ap]m?)?"
    rf"|(\d+[-/. ]*)?{_MONTH}[-/., ]*[\d, ]*",
    re.IGNORECASE | re.DOTALL,
)


def kept_as_typed(cell: str, *, is_id: bool) -> str:
    """The cell, after an apostrophe if a spreadsheet would change it, as it does 007 and 1-2.

    A plain decimal is left a number, unless it `is_id`.
    """
    if _WHOLE.fullmatch(cell) or (not is_id and _DECIMAL.fullmatch(cell)):
        return cell
    return f"'{cell}" if _RETYPED.fullmatch(cell) else cell


def as_typed(cell: str) -> str:
    """The reverse of `kept_as_typed`, and of what keeps a cell from being a formula."""
    return cell.removeprefix("'")


def as_csv(rows: Iterable[Iterable[object]]) -> str:
    """Rows as CSV in which no cell is a formula."""
    text = io.StringIO()
    csv.writer(text).writerows(map(_as_text, row) for row in rows)
    return text.getvalue()


def _as_text(cell: object) -> object:
    """A spreadsheet would run a cell that starts like a formula. An apostrophe keeps it text."""
    if not isinstance(cell, str) or _NUMBER.fullmatch(cell):
        return cell
    first = unicodedata.normalize("NFKC", cell.lstrip(" "))[:1]
    return f"'{cell}" if first in tuple("=+-@\t\r\n") else cell
