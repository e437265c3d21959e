"""A table as a header and rows of text."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from automed.files.storage import read_json
from automed.ingest.manifest import Part
from automed.ingest.part_names import part_mentioned, part_of_folder
from automed.ingest.paths import folder_of
from automed.ingest.spelling import is_blank, place_of
from automed.ingest.tables.grids import Line
from automed.recipe.data import Data

Item = TypeVar("Item")
UNNAMED = "Unnamed: "
"""The name of a column with a blank heading, before its place is added, as in pandas."""
_TRIED = 500


@dataclass(frozen=True)
class Staged:
    """The details that are particular to a table that was given in memory."""

    root: Path
    """The folder that the paths of the table's images start from."""
    shown_root: Path
    """The folder that predictions put before the images' paths."""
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
    """The file's path from the data's folder, and for one of several sheets a slash and title."""
    header: list[str]
    rows: list[Line]
    headless: bool = False
    """Whether the sheet has no header, so that its columns are called "column 1" and so on."""
    title: str = ""
    fault: str = ""
    has_blank_formulas: bool = False
    """Whether some formulas were saved without their results, and so read as blank."""
    staged: Staged | None = None
    _values: dict[int, list[str]] = field(default_factory=dict, init=False)

    def __str__(self) -> str:
        if self.staged:
            return self.name
        return f'{self.file}, sheet "{self.title}"' if self.title else str(self.file)

    def column(self, at: int) -> list[str]:
        """The cells of one column."""
        return [cells[at] for _, cells in self.rows]

    def values(self, at: int) -> list[str]:
        """The distinct cells of one column, but for blanks."""
        if at not in self._values:
            self._values[at] = [c for c in dict.fromkeys(self.column(at)) if not is_blank(c)]
        return self._values[at]

    def is_unnamed(self, at: int) -> bool:
        """Whether a column has no heading, though others have."""
        return not self.header[at] or self.header[at].startswith(UNNAMED)

    @property
    def part(self) -> Part | None:
        """The part that the sheet's title, name or folder mentions."""
        named = part_mentioned(self.title) or part_mentioned(self.file.stem)
        return named or part_of_folder(folder_of(self.name))


def subsample(items: Sequence[Item]) -> Sequence[Item]:
    """A few hundred of some rows or values, from all over the table, which stand for the rest."""
    return items[:: 1 + len(items) // _TRIED]


def staged_sheet(file: Path, data: Data) -> Sheet:
    """The sheet of a staged table, which stands in the working folder.

    Images that it holds lead, unless others are named.
    """
    stored = read_json(file)
    header, held, masks = stored["header"], stored["held"], stored["masks"]
    masks = place_of(data.mask_column, header) if data.mask_column else masks
    chosen = [at for name in data.columns_for("path") for at in place_of(name, header)]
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
