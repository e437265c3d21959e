"""A table's header, told from a title above it and from the rows of a table that has none."""

import re
from collections.abc import Sequence
from pathlib import Path

from automed.imaging.formats import IMAGE_SUFFIX
from automed.ingest.infer.headings import roles_in
from automed.ingest.scan import is_excluded
from automed.ingest.tables.grids import STAGED, CellGrid, Line, read_grids
from automed.ingest.tables.sheets import UNNAMED, Sheet, staged_sheet
from automed.recipe.data import Data
from automed.text.numerals import is_number

_HEADER_WITHIN = 50
_COMPARED_ROWS = 100
_LAST_LINE = re.compile(r"(grand )?(totals?|sum):?|```", re.IGNORECASE)


def read_sheets(file: Path, name: str, data: Data) -> list[Sheet]:
    """The tables in a file. The columns that `data` names help to tell a header from a title."""
    if file.name == STAGED:
        return [staged_sheet(file, data)]
    sheets = [_sheet(grid, data, file=file, name=name) for grid in read_grids(file)]
    return [s for s in sheets if not (s.title and is_excluded(s.name, data.exclude))] or sheets


def _sheet(grid: CellGrid, data: Data, *, file: Path, name: str) -> Sheet:
    start, header = (0, grid.header) if grid.header else _header(grid.rows, data)
    body = [(number, cells) for number, cells in grid.rows if number > start and cells != header]
    if body and _ends_in_a_sum(body):
        body.pop()
    headless = not header
    if headless:
        header = [f"column {at + 1}" for at in range(max((len(c) for _, c in body), default=0))]
    fault, width = grid.fault, len(header)
    if long := next((number for number, cells in body if any(cells[width:])), None):
        fault = fault or (
            f"{file}, row {long} has more cells than the header. Name every column, and put "
            "quotes around a value that holds the separator."
        )
    return Sheet(
        file,
        name=f"{name}/{grid.title}" if grid.title else name,
        header=[name or f"{UNNAMED}{at}" for at, name in enumerate(header)],
        rows=[(number, (cells + [""] * width)[:width]) for number, cells in body],
        headless=headless,
        title=grid.title,
        fault=fault,
        has_blank_formulas=grid.has_blank_formulas,
    )


def _ends_in_a_sum(body: Sequence[Line]) -> bool:
    """Whether the last row is a word such as "Total", which no other row has, and numbers."""
    word, *others = filter(None, body[-1][1])
    if not (_LAST_LINE.fullmatch(word) and all(map(is_number, others))):
        return False
    return not any(word in cells for _, cells in body[:-1])


def _header(rows: Sequence[Line], data: Data) -> Line:
    """The header: of the rows above the data, the one that names most roles, and then the widest.

    Without one, it is no names at all, and the number of the last line of any title.
    """
    widths = sorted(_width(cells) for _, cells in rows[:_COMPARED_ROWS])
    usual = widths[len(widths) // 2] if widths else 0
    above = []
    for at, (number, cells) in enumerate(rows[:_HEADER_WITHIN]):
        roles = len(roles_in(cells, data))
        if _usual_names(cells) < 2 and _is_data(cells, rows[at + 1 : at + _COMPARED_ROWS], usual):
            break
        above.append((_width(cells) >= min(2, usual), roles, _width(cells), -number, cells))
    if not above:
        return 0, []
    wide, _, _, number, cells = max(above)
    return (-number, cells) if wide else (-min(each[3] for each in above), [])


def _width(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _is_data(cells: list[str], below: Sequence[Line], usual_width: int) -> bool:
    """Whether a row names an image, or half of its cells are like those under them."""
    if any(IMAGE_SUFFIX.search(cell) and " ." not in cell for cell in cells):
        return _width(cells) > 1 or usual_width == 1
    others = [row for _, row in below if row != cells]
    if cells == list(map(str, range(len(cells)))) and others:  # pandas' names for unnamed columns
        return not any(map(IMAGE_SUFFIX.search, others[0]))
    unlike = [
        cell
        for at, cell in enumerate(cells)
        if cell and _shape(cell) not in {_shape(row[at]) for row in others if at < len(row)}
    ]
    width = _width(cells)
    full = width >= min(2, usual_width) and 2 * width > usual_width
    return full and 2 * len(unlike) <= width and not _usual_names(unlike)


def _usual_names(cells: list[str]) -> int:
    return len(roles_in(cells, Data()))


def _shape(cell: str) -> str:
    """The cell with its numbers, hashes and UUIDs all alike."""
    return re.sub(r"\b(?=[a-f]*\d)[\da-f-]{6,}\b|\d+", "0", cell)
