"""A table's header and rows, as text, from CSV, TSV, xlsx, Parquet or a COVIDx list."""

import csv
import io
import re
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

from automed.data.readers.formats import IMAGE_SUFFIX
from automed.data.sources.columns import roles_in
from automed.errors import AutomedError
from automed.recipe.data import Data

MAX_ROWS = 1_000_000
MAX_BYTES = 512 * 2**20
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".parquet", ".xls", ".ods")
_HEADER_WITHIN = 50

Row = tuple[int, list[str]]
"""A row's number, as an editor shows it, and its cells."""


class NotATable(AutomedError):
    """A file that does not open as a table at all."""


@dataclass(frozen=True)
class Sheet:
    """Rows as wide as the header, without the blank ones and whatever stood above it."""

    file: Path
    header: list[str]
    rows: list[Row]


def read_table(file: Path, data: Data) -> Sheet:
    """The table in a file. `data` helps to tell its header from a title."""
    suffix = file.suffix.lower()
    if suffix in (".xls", ".ods"):
        raise NotATable(f"{file} is in a format that automed does not read. Save it as .xlsx.")
    try:
        if suffix == ".parquet":
            return _parquet(file)
        _check_size(file, file.stat().st_size)
        return _workbook(file, data) if suffix in (".xlsx", ".xlsm") else _text(file, data)
    except AutomedError:
        raise
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise AutomedError(
            f'{file} is not UTF-8 text (line {line}). Save it as "CSV UTF-8", or as .xlsx.'
        ) from None
    except Exception as error:  # openpyxl and pyarrow raise errors of many types
        raise NotATable(f"{file} cannot be read as a table ({error}). Save it again.") from error


def check_rows(file: Path, count: int) -> None:
    """Refuse a table of too many rows."""
    if count > MAX_ROWS:
        raise AutomedError(f"{file} has more than the limit of {MAX_ROWS:,} rows. Use a part.")


def _check_size(file: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise AutomedError(
            f"{file} is past the limit of {MAX_BYTES >> 20} MiB for a table. Drop some columns."
        )


def _header(rows: Iterable[Row], data: Data) -> tuple[tuple[int, int], Row]:
    """The row that looks most like a header, with its score: the roles it names, and its width."""
    return max(
        (
            ((len(roles_in(cells, data)), sum(map(bool, cells))), (number, cells))
            for number, cells in takewhile(_names_no_image, islice(rows, _HEADER_WITHIN))
        ),
        key=lambda scored: scored[0],
        default=((0, 0), (0, [])),
    )


def _names_no_image(row: Row) -> bool:
    """The header lies above every image, so no row of data is mistaken for a title."""
    pieces = (piece for cell in row[1] for piece in re.split(r"[,;\t|]", cell))
    return not any(IMAGE_SUFFIX.search(piece) and " ." not in piece for piece in pieces)


def _table(file: Path, header: Row, rows: Iterable[Row]) -> Sheet:
    start, names = header
    kept = []
    for number, cells in rows:
        if number <= start or cells == names:
            continue
        if names and any(cells[len(names) :]):
            raise AutomedError(
                f"{file}, row {number} has more cells than the header. Name every column, and "
                "put quotes around a value that holds the separator."
            )
        kept.append((number, (cells + [""] * len(names))[: len(names)]))
        check_rows(file, len(kept))
    return Sheet(file, names, kept)


def _filled(rows: Iterable[Iterable[str]]) -> Iterator[Row]:
    for number, row in enumerate(rows, start=1):
        if any(cells := [cell.strip() for cell in row]):
            yield number, cells


def _text(file: Path, data: Data) -> Sheet:
    text = file.read_text(encoding="utf-8-sig")
    check_rows(file, text.count("\n") - _HEADER_WITHIN)
    if "\0" in text:
        raise NotATable(f'{file} is not UTF-8 text. Save it as "CSV UTF-8", or as .xlsx.')

    def rows(delimiter: str, strict: bool) -> Iterator[Row]:
        reader = csv.reader(
            io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict
        )
        try:
            yield from _filled(reader)
        except csv.Error as error:
            if strict:
                raise AutomedError(
                    f"{file} has a stray or unclosed quote, at or before line {reader.line_num} "
                    f"({error}). Mend it, or save the table again."
                ) from None

    headers = {delimiter: _header(rows(delimiter, False), data) for delimiter in ",;\t|"}
    delimiter = max(headers, key=lambda delimiter: headers[delimiter][0])
    score, header = headers[delimiter]
    if file.suffix.lower() == ".txt" and score[0] < 2 and (listed := _covidx(file, text)):
        return listed
    return _table(file, header, rows(delimiter, True))


def _covidx(file: Path, text: str) -> Sheet | None:
    """Lines of "patient file label [source]". The patient may hold spaces, so the file anchors."""
    lines = list(_filled(line.split() for line in text.split("\n")))
    rows: list[Row] = []
    odd = []
    for number, cells in lines:
        at = max((at for at, cell in enumerate(cells) if IMAGE_SUFFIX.search(cell)), default=None)
        if at is None or len(cells) > at + 3:
            if rows or at is not None:  # else it is a title or a header
                odd.append(number)
        else:
            rows.append((number, [" ".join(cells[:at]), *cells[at:], "", ""][:4]))
    if 2 * len(rows) <= len(lines):
        return None
    if odd:
        raise AutomedError(
            f'{file}, line {odd[0]} is not "patient file label [source]", with an image\'s '
            "extension on the file. Mend the line, or use a CSV file with a header."
        )
    if not any(cells[2] for _, cells in rows):  # a bare list of paths, which may hold spaces
        paths = text.split("\n")
        return Sheet(file, ["file"], [(n, [paths[n - 1].strip()]) for n, _ in rows])
    width = 4 if any(cells[3] for _, cells in rows) else 3
    header = ["patient", "file", "label", "source"][:width]
    return Sheet(file, header, [(number, cells[:width]) for number, cells in rows])


def _workbook(file: Path, data: Data) -> Sheet:
    import openpyxl

    def rows(sheet: Any) -> Iterator[Row]:
        sheet.reset_dimensions()  # some programs write a wrong size, which would cut rows off
        return _filled([_cell(cell) for cell in row] for row in sheet.iter_rows())

    with zipfile.ZipFile(file) as archive:
        _check_size(file, sum(member.file_size for member in archive.infolist()))
    with file.open("rb") as stream:
        book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
        sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        headers = {sheet: _header(rows(sheet), data) for sheet in sheets}
        labelled = [s for s in sheets if {"path", "label"} <= roles_in(headers[s][1][1], data)]
        if len(labelled) > 1:
            titles = ", ".join(f'"{sheet.title}"' for sheet in labelled)
            raise AutomedError(
                f"{file} has several sheets of paths and labels: {titles}. Put the rows on one "
                "sheet, with a column for the split if need be."
            )
        sheet = max(labelled or sheets, key=lambda sheet: headers[sheet][0])
        body = list(rows(sheet))
    number, names = headers[sheet][1]
    width = max((len(cells) for _, cells in body), default=0)
    return _table(file, (number, names + [""] * (width - len(names))), body)


def _cell(cell: Any) -> str:
    """What Excel shows: 7 in the format "000" is the id 007."""
    text = as_text(cell.value)
    padded = text.isdigit() and re.fullmatch("0+", cell.number_format or "")
    return text.zfill(len(cell.number_format)) if padded else text


def _parquet(file: Path) -> Sheet:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with pq.ParquetFile(file) as source:
        check_rows(file, source.metadata.num_rows)
        bulky = (pa.types.is_struct, pa.types.is_binary, pa.types.is_large_binary)
        names = [f.name for f in source.schema_arrow if not any(test(f.type) for test in bulky)]
        columns = [map(as_text, column.to_pylist()) for column in source.read(names).columns]
    return _table(file, (0, names), _filled(zip(*columns, strict=True)))


def as_text(value: object) -> str:
    """A typed cell as a CSV file would hold it."""
    if isinstance(value, list):
        return "|".join(map(as_text, value))
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value)
