"""Finding a study's tables, and telling a header from a title above it and from rows of data."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from automed.errors import AutomedError
from automed.imaging.formats import IMAGE_SUFFIX
from automed.ingest.infer import headings, joins
from automed.ingest.infer.headings import asked_for, roles_in
from automed.ingest.paths import folder_of, stem_of
from automed.ingest.plan import Purpose
from automed.ingest.scan import Listing, is_excluded
from automed.ingest.spelling import place_of, place_of_measure
from automed.ingest.tables.grids import STAGED, CellGrid, Line, NotATable, is_table, read_grids
from automed.ingest.tables.sheets import UNNAMED, Sheet, staged_sheet
from automed.recipe.data import Data
from automed.text.numerals import is_number

_HEADER_WITHIN = 50
_COMPARED_ROWS = 100
_LAST_LINE = re.compile(r"(grand )?(totals?|sum):?|```", re.IGNORECASE)
_MOST_ALIKE_TABLES = 100
_PREDICTIONS = ["unlike_training", "error"]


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


def sheets_in(listing: Listing, data: Data) -> tuple[list[Sheet], dict[str, str]]:
    """The tables at any depth, but for notes on single images and runs' own, and why some fail."""
    paths = list(filter(is_table, listing.others))
    stems = set(map(stem_of, listing.images if paths else ()))
    kinds = Counter(re.sub(r"\d+", "", path) for path in paths)
    runs = {folder_of(path) for path in listing.others if path.endswith("/results.json")}
    sheets, unreadable = [], {}
    for path in paths:
        file = listing.root / path
        one_of_many = kinds[re.sub(r"\d+", "", path)] > _MOST_ALIKE_TABLES
        if file.stem in stems or one_of_many or folder_of(path) in runs:
            continue
        try:
            sheets += read_sheets(file, path, data)
        except AutomedError as error:  # a table past a limit may well hold the labels
            if not (isinstance(error, NotATable) or path.lower().endswith(".txt")):
                raise
            unreadable[path] = str(error)
    return [sheet for sheet in sheets if sheet.header[-2:] != _PREDICTIONS], unreadable


def sheets_beside(own: Sequence[Sheet], data: Data, purpose: Purpose) -> list[Sheet]:
    """The tables in the same folder that hold patients, or a column that the recipe asks for."""
    header = [name for sheet in own for name in sheet.header]
    lacking = [name for name in asked_for(data) if not place_of_measure(name, header)]
    has_patients = any(map(headings.names_patients, header))
    has_paths = any(joins.column_of_paths(s, range(len(s.header))) is not None for s in own)
    patients = (purpose.labelled or data.case == "patient") and not (has_patients and has_paths)
    if own[0].staged or not (patients or lacking):
        return []
    file, sheets = own[0].file, []
    for folder in dict.fromkeys((file.parent, data.images or file.parent)):
        for other in sorted(folder.glob("[!.~]*")):
            if is_table(other.name) and other != file and not is_excluded(other.name, data.exclude):
                with suppress(AutomedError):  # nobody asked for it
                    sheets += read_sheets(other, other.name, data)
    return [
        sheet
        for sheet in sheets
        if (patients and "patient" in roles_in(sheet.header, data))
        or any(place_of(name, sheet.header) for name in lacking)
    ]
