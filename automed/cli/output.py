"""Output that users keep as a file."""

import csv
import io
import re
import sys
import unicodedata
from collections.abc import Iterable

import click

from automed.terminal import printable

_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?", re.ASCII)


def echo_file(text: str) -> None:
    """Print a file's text. Redirected, it is exact and in UTF-8, whatever the system's encoding."""
    if sys.stdout.isatty():
        click.echo(printable(text.replace("\r\n", "\n")), nl=False)
    else:
        click.echo(text.encode(), nl=False)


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
