"""The cells of a table, as text: from CSV, TSV, a workbook, Parquet or a list of files."""

import csv
import gzip
import io
import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from automed.errors import AutomedError
from automed.imaging.formats import IMAGE_SUFFIX

MAX_ROWS = 1_000_000
MAX_BYTES = 512 * 2**20
_TEXT = (".csv", ".tsv", ".tab", ".txt")
STAGED = "table-in-memory.json"
"""The file name of a table that was given in memory, while it is on disk."""
_PACKED = tuple(f"{each}.gz" for each in _TEXT)
_SUFFIXES = (*_TEXT, *_PACKED, ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".parquet", STAGED)
_LONGEST_ID = 256
_SAMPLED_ROWS = 200

Line = tuple[int, list[str]]
"""A row's number, as an editor shows it, and its cells."""
_Archive = Mapping[str, bytes]
"""The files in a workbook's archive."""

_PADDED_ODS = re.compile(rb'office:value-type="float" office:value="\d+"([^>]*>\s*<text:p>0\d+<)')
_WHOLE_XLSX = re.compile(
    rb'<c (r="\w+") s="(\d+)"(?: t="n")?>(?:<f[^>]*?(?:/>|>[^<]*</f>))?<v>(\d+)<'
)


class NotATable(AutomedError):
    """A file that does not open as a table at all."""


@dataclass(frozen=True)
class CellGrid:
    """The rows of a file, or of one sheet in it, without the blank ones."""

    rows: list[Line]
    title: str = ""
    """The sheet's name, in a workbook of several."""
    header: list[str] | None = None
    """The columns' names, where the format fixes them."""
    fault: str = ""
    """The grid's fault, which matters only if the grid is used."""
    has_blank_formulas: bool = False


def is_table(name: str) -> bool:
    """Whether a file is named as a table."""
    return name.lower().endswith(_SUFFIXES)


def read_grids(file: Path) -> list[CellGrid]:
    """The tables in a file: one, or one for each visible sheet."""
    suffix = file.suffix.lower()
    try:
        if suffix == ".parquet":
            return [_parquet(file)]
        _check_size(file, file.stat().st_size)
        if file.name.lower().endswith((*_TEXT, *_PACKED)):
            return [_text(file)]
        return _workbook(file)
    except AutomedError:
        raise
    except Exception as error:  # the libraries raise errors of many types
        raise NotATable(f"{file} cannot be read as a table ({error}). Save it again.") from error


def check_rows(file: Path | str, count: int) -> None:
    """Refuse a table of too many rows."""
    if count > MAX_ROWS:
        raise AutomedError(f"{file} has more than the limit of {MAX_ROWS:,} rows. Use a part.")


def as_text(value: object) -> str:
    """A typed cell as a CSV file would hold it."""
    if isinstance(value, list):
        return "|".join(map(as_text, value))
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value)


def _check_size(file: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise AutomedError(
            f"{file} is past the limit of {MAX_BYTES >> 20} MiB for a table. Drop some columns."
        )


def _filled(rows: Iterable[Iterable[str]]) -> Iterator[Line]:
    for number, row in enumerate(rows, start=1):
        if any(cells := [cell.strip() for cell in row]):
            yield number, cells


def _text(file: Path) -> CellGrid:
    from bs4 import UnicodeDammit

    with gzip.open(file) if file.suffix.lower() == ".gz" else file.open("rb") as stream:
        _check_size(file, len(raw := stream.read(MAX_BYTES + 1)))
    if not raw:
        return CellGrid([])
    # A byte-order mark leads. Latin-1 takes any bytes, so the library never comes to guess.
    decoded = UnicodeDammit(raw, user_encodings=["utf-8", "cp1252", "latin-1"])
    text = re.sub("\r\n?", "\n", decoded.unicode_markup or "")
    check_rows(file, text.count("\n") - _SAMPLED_ROWS)
    if "\0" in text:
        raise NotATable(f'{file} is not text that automed reads. Save it as "CSV UTF-8".')

    def reader(delimiter: str, strict: bool = False) -> Any:
        stream = io.StringIO(text)
        return csv.reader(stream, delimiter=delimiter, skipinitialspace=True, strict=strict)

    def regularity(delimiter: str) -> tuple[float, int]:
        """The share of rows that it divides, and how many of them it divides alike."""
        try:
            widths = [len(row) for _, row in islice(_filled(reader(delimiter)), _SAMPLED_ROWS)]
        except csv.Error:
            return 0, 0
        divided = Counter(width for width in widths if width > 1)
        return divided.total() / max(len(widths), 1), max(divided.values(), default=0)

    delimiter = max("\t;,|", key=regularity)
    if regularity(delimiter)[0] <= 0.5 and (listed := _list_of_files(file, text)):
        return listed
    rows: list[Line] = []
    strict = reader(delimiter if regularity(delimiter)[0] else ",", strict=True)
    try:
        rows.extend(_filled(strict))
    except csv.Error as error:
        fault = (
            f"{file} has a stray or unclosed quote, at or before line {strict.line_num} "
            f"({error}). Mend it, or save the table again."
        )
        return CellGrid(rows, fault=fault)
    return CellGrid(rows)


def _list_of_files(file: Path, text: str) -> CellGrid | None:
    """Lines whose values are set apart by spaces, as in COVIDx's "patient file label source"."""
    lines = list(_filled(line.split() for line in text.split("\n")))
    places = [
        max((at for at, cell in enumerate(cells) if IMAGE_SUFFIX.search(cell)), default=-1)
        for _, cells in lines
    ]
    after = [len(cells) - at - 1 for (_, cells), at in zip(lines, places, strict=True) if at >= 0]
    if after and not any(after):  # bare paths, which may hold spaces
        return None
    if 2 * len(after) <= len(lines) or min(after) > 2:
        regular = len({len(cells) for _, cells in lines}) == 1 and file.suffix.lower() == ".txt"
        return CellGrid(lines) if regular else None
    rows: list[Line] = []
    fault = ""
    for (number, cells), at in zip(lines, places, strict=True):
        if at >= 0 and len(cells) <= at + 3:  # the patient may hold spaces, so the file anchors
            rows.append((number, [" ".join(cells[:at]), *cells[at:]]))
        elif (rows or at >= 0) and not fault:  # else it is a title or a header
            fault = (
                f'{file}, line {number} is not "patient file label [source]", with an image\'s '
                "extension on the file. Mend the line, or use a CSV file with a header."
            )
    header = ["patient", "file", "label", "source"][: max(3, *(len(cells) for _, cells in rows))]
    return CellGrid(rows, header=header, fault=fault)


def _unmerged(cells: list[list[str]], merges: Iterable[Sequence[int]]) -> list[Line]:
    """Rows of one width, in which a cell merged over several rows gives its value to each."""
    width = max(map(len, cells), default=0)
    cells = [row + [""] * (width - len(row)) for row in cells]
    for top, bottom, left in merges:
        for row in cells[top + 1 : bottom + 1] if left < width else ():
            row[left] = cells[top][left]
    return list(_filled(cells))


def _workbook(file: Path) -> list[CellGrid]:
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    members = {}
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            _check_size(file, sum(member.file_size for member in archive.infolist()))
            members = {name: archive.read(name) for name in archive.namelist()}
    is_ods, sheets = file.suffix.lower() == ".ods", {}
    with CalamineWorkbook.from_object(_with_leading_zeros(members) or file) as book:
        for about in book.sheets_metadata:
            if about.visible == SheetVisibleEnum.Visible:
                sheet = book.get_sheet_by_name(about.name, load_merged_cells=not is_ods)
                check_rows(file, sheet.height)
                cells = [list(map(as_text, row)) for row in sheet.to_python(skip_empty_area=False)]
                ranges = [] if is_ods else sheet.merged_cell_ranges
                merges = [(top, bottom, left) for (top, left), (bottom, _) in ranges]
                sheets[about.name] = _unmerged(cells, merges)
    sheets = {title: rows for title, rows in sheets.items() if rows} or {"": []}
    fault = f"{file} has cells that are merged across rows. Save it as .xlsx."
    fault *= _has_merged_ods_cells(members)
    has_blanks = _has_blank_formulas(members)
    return [
        CellGrid(rows, title * (len(sheets) > 1), fault=fault, has_blank_formulas=has_blanks)
        for title, rows in sheets.items()
    ]


def _parquet(file: Path) -> CellGrid:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with pq.ParquetFile(file) as source:
        check_rows(file, source.metadata.num_rows)
        metadata, sizes = source.metadata, Counter[str]()
        for group in map(metadata.row_group, range(metadata.num_row_groups)):
            for chunk in map(group.column, range(group.num_columns)):
                sizes[chunk.path_in_schema] += chunk.total_uncompressed_size
        most = _LONGEST_ID * (metadata.num_rows + 1)  # longer bytes are images
        names = [
            each.name
            for each in source.schema_arrow
            if not (
                pa.types.is_struct(each.type)
                or ("binary" in str(each.type) and sizes[each.name] > most)
            )
        ]
        columns = [map(as_text, column.to_pylist()) for column in source.read(names).columns]
    return CellGrid(list(_filled(zip(*columns, strict=True))), header=names)


def _with_leading_zeros(members: _Archive) -> io.BytesIO | None:
    """The workbook with text for each number that is shown as 007. None if it has no such."""
    widths = _padded_styles(members.get("xl/styles.xml", b"<none/>"))

    def as_shown(cell: re.Match[bytes]) -> bytes:
        width = widths.get(int(cell[2]))
        return b'<c %b t="str"><v>%b<' % (cell[1], cell[3].zfill(width)) if width else cell[0]

    changed = dict(members)
    for name, xml in members.items():
        if name == "content.xml":
            changed[name] = _PADDED_ODS.sub(rb'office:value-type="string"\1', xml)
        elif widths and name.startswith("xl/worksheets/"):
            changed[name] = _WHOLE_XLSX.sub(as_shown, xml)
    if changed == members:
        return None
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, content in changed.items():
            archive.writestr(name, content)
    packed.seek(0)
    return packed


def _has_merged_ods_cells(members: _Archive) -> bool:
    """Whether the workbook is an .ods file with a cell that spans rows."""
    return bool(re.search(rb'number-rows-spanned="(?!1")', members.get("content.xml", b"")))


def _has_blank_formulas(members: _Archive) -> bool:
    """Whether a program wrote formulas into it without working them out."""
    blank = rb'<c (?![^>]*t="str")[^>]*><f[^>]*>(?:[^<]*</f>)?(?:<v ?/>|<v></v>)?</c>'
    return any(re.search(blank, xml) for name, xml in members.items() if "/worksheets/" in name)


def _padded_styles(xml: bytes) -> dict[int, int]:
    styles = ElementTree.fromstring(xml)
    codes = {f.get("numFmtId"): f.get("formatCode", "") for f in styles.iterfind("{*}numFmts/*")}
    used = (codes.get(each.get("numFmtId"), "") for each in styles.iterfind("{*}cellXfs/*"))
    return {style: len(code) for style, code in enumerate(used) if re.fullmatch("00+", code)}
