"""A table's header, told from a title above it and from the rows of a table that has none."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from automed.errors import AutomedError
from automed.imaging.readers.formats import IMAGE_SUFFIX
from automed.ingest.dataset import Part
from automed.ingest.infer.headings import asked_for, named, place_of, place_of_measure, roles_in
from automed.ingest.names import folder_of, part_mentioned, part_of_folder
from automed.ingest.scan import is_excluded
from automed.ingest.tables.grids import STAGED, CellGrid, Row, is_table, read_grids
from automed.recipe.data import Data
from automed.storage import read_json

_HEADER_WITHIN = 50
_COMPARED_ROWS = 100
_LAST_LINE = re.compile(r"(grand )?(totals?|sum):?|```", re.IGNORECASE)


@dataclass(frozen=True)
class Staged:
    """What is particular to a table that was given in memory."""

    root: Path
    """The folder that its images' paths start from."""
    shown_root: Path
    """What predictions put before those paths."""
    images: tuple[int, ...]
    """The columns that held images."""
    masks: tuple[int, ...]
    numbered: bool
    """Whether the images have no names but the numbers of their rows."""


@dataclass(frozen=True, eq=False)
class Sheet:
    """Rows as wide as the header, without whatever stood above it."""

    file: Path
    name: str
    """Its path from the data's folder, and for one sheet of several a slash and its title."""
    header: list[str]
    rows: list[Row]
    headless: bool = False
    """Whether it has no header, so that its columns are called "column 1" and so on."""
    title: str = ""
    fault: str = ""
    staged: Staged | None = None

    def __str__(self) -> str:
        if self.staged:
            return self.name
        return f'{self.file}, sheet "{self.title}"' if self.title else str(self.file)

    def column(self, at: int) -> list[str]:
        """The cells of one column."""
        return [cells[at] for _, cells in self.rows]

    @property
    def part(self) -> Part | None:
        """The part that its title, its name or its folder mentions."""
        named = part_mentioned(self.title) or part_mentioned(self.file.stem)
        return named or part_of_folder(folder_of(self.name))


def read_sheets(file: Path, name: str, data: Data) -> list[Sheet]:
    """The tables in a file. The columns that `data` names help to tell a header from a title."""
    if file.name == STAGED:
        return [_staged_sheet(file, data)]
    sheets = [_sheet(file, name, grid, data) for grid in read_grids(file)]
    return [s for s in sheets if not (s.title and is_excluded(s.name, data.exclude))] or sheets


def sheets_beside(file: Path, own: Sequence[Sheet], data: Data, patients: bool) -> list[Sheet]:
    """The tables in the same folder that hold `patients`, or a column that the recipe asks for."""
    header = [name for sheet in own for name in sheet.header]
    lacking = [name for name in asked_for(data) if not place_of_measure(name, header)]
    if own[0].staged or not (patients or lacking):
        return []
    sheets = []
    for folder in dict.fromkeys((file.parent, data.images or file.parent)):
        for other in sorted(folder.glob("[!.~]*")):
            if is_table(other.name) and other != file and not is_excluded(other.name, data.exclude):
                try:
                    sheets += read_sheets(other, other.name, data)
                except AutomedError:  # nobody asked for it
                    continue
    return [
        sheet
        for sheet in sheets
        if (patients and "patient" in roles_in(sheet.header, data))
        or any(place_of(name, sheet.header) for name in lacking)
    ]


def _staged_sheet(file: Path, data: Data) -> Sheet:
    """It stands in the working folder. Images that it holds lead, unless others are named."""
    stored = read_json(file)
    header, held, masks = stored["header"], stored["held"], stored["masks"]
    masks = place_of(data.mask_column, header) if data.mask_column else masks
    chosen = [at for name in named("path", data) for at in place_of(name, header)]
    images = [at for at in chosen or held if at in held and at not in masks]
    shown = Path() if images else data.images or Path(stored["root"] or "")
    staged = Staged(
        root=file.with_name("images") if images else shown.absolute(),
        shown_root=shown,
        images=tuple(images),
        masks=tuple(masks),
        numbered=bool(images) and stored["numbered"],
    )
    place, rows = (data.images or Path.cwd()) / "table", list(map(tuple, stored["rows"]))
    return Sheet(place, name="the table", header=header, rows=rows, staged=staged)


def _sheet(file: Path, name: str, grid: CellGrid, data: Data) -> Sheet:
    start, header = (0, grid.header) if grid.header else _header(grid.rows, data)
    body = [(number, cells) for number, cells in grid.rows if number > start and cells != header]
    if body and _LAST_LINE.fullmatch(next(filter(None, body[-1][1]))):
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
        header=header,
        rows=[(number, (cells + [""] * width)[:width]) for number, cells in body],
        headless=headless,
        title=grid.title,
        fault=fault,
    )


def _header(rows: Sequence[Row], data: Data) -> Row:
    """Of the rows above the data, the one that names most roles, and then the widest.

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


def _is_data(cells: list[str], below: Sequence[Row], usual_width: int) -> bool:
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
