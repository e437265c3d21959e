"""Dates as people type them into a table."""

import re
from collections.abc import Iterable
from datetime import date, datetime

from dateutil import parser
from dateutil.relativedelta import relativedelta

from automed.errors import AutomedError
from automed.ingest.tables.column_reader import are_dates

_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d\d)(\d\d)?")
_MID_MONTH = datetime(2000, 1, 15)
_ADVICE = "Write them all as in 2021-03-31."


def read_dates(cells: Iterable[str]) -> dict[str, date]:
    """The cells that are dates. Together they must show whether the day or the month is first."""
    written = sorted(cell for cell in set(cells) if are_dates([cell]))
    short = {cell: found for cell in written if (found := _YEAR_LAST.match(cell))}
    days_first = any(int(each[1]) > 12 or each[2] == "." for each in short.values())
    if short and days_first == any(int(each[3]) > 12 for each in short.values()):
        raise AutomedError(
            f'The dates, such as "{min(short)}", leave it in doubt whether the day or the month '
            f"comes first. {_ADVICE}"
        )
    this_year = date.today().year
    if short and all(_may_begin_with_the_year(each, this_year) for each in short.values()):
        raise AutomedError(
            f'The dates, such as "{min(short)}", leave it in doubt whether the year comes first '
            f"or last. {_ADVICE}"
        )
    if short and (others := [cell for cell in written if re.match(r"\d{4}-", cell)]):
        raise AutomedError(
            f'The dates are written both as "{min(short)}" and as "{others[0]}". A spreadsheet '
            f"does that when it has swapped the day and the month of some. {_ADVICE}"
        )
    dates = {}
    for cell in written:
        try:
            read = parser.parse(cell, default=_MID_MONTH, dayfirst=days_first and cell in short)
        except parser.ParserError:
            continue
        is_ahead = read.year > this_year and str(read.year) not in cell  # as "65" may be
        dates[cell] = (read - relativedelta(years=100 * is_ahead)).date()
    return dates


def _may_begin_with_the_year(found: re.Match[str], this_year: int) -> bool:
    first, mark, month, last, more = found.groups()
    is_valid = int(first) <= this_year % 100 and int(month) <= 12 and int(last) <= 31
    return is_valid and len(first) == 2 and mark != "." and not more
