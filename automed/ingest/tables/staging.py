"""A table in memory, written to a folder, so that it is read just as a study on disk is."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from automed.arrays import grouped
from automed.errors import AutomedError
from automed.files.storage import write_json
from automed.ingest.infer.headings import rank
from automed.ingest.infer.mask_names import headed_as_masks
from automed.ingest.label_lists import NO_LABELS
from automed.ingest.spelling import is_blank
from automed.ingest.tables.grids import STAGED, as_text, check_rows
from automed.ingest.tables.memory_images import HeldImage, as_array, held_image
from automed.ingest.tables.memory_tables import Columns
from automed.process.machine import parallel_map

Place = tuple[int, int]
"""A cell's column and row."""

_LOOSEST_NAME_OF_FILES = 3
_PLAIN_NAME = re.compile(r'(?!\.\.?$)[^\x00-\x1f\\/:*?"<>|]{1,80}(?<![ .])')


def stage(table: Columns, folder: Path) -> Path:
    """Write the table's text and its images into an empty folder. Returns the table's file."""
    check_rows("The table", len(table.index))
    if not (len(table.index) and table.header):
        raise AutomedError("The table is empty. Give it a row for each image or case.")
    numbers = _row_numbers(table.index)
    images = dict(_held_images(table, numbers))
    held = sorted({at for at, _ in images})
    masks = [at for at in held if len(table.header) > 1 and headed_as_masks(table.header[at])]
    cells = [
        [""] * len(numbers) if at in held else _as_cells(values)
        for at, values in enumerate(table.values)
    ]
    shown = {place: image for place, image in images.items() if place[0] not in masks}
    names = _own_names(table, cells, shown)
    paths = names or _by_row(table.header, list(map(str, numbers)), shown)
    files = {
        (at, n): folder / (f"others/{n}/{at}" if at in masks else f"images/{paths[at, n]}")
        for at, n in images
    }
    root = _common_folder([c for at, c in enumerate(cells) if _lists_images(table.header[at], c)])

    def write(places: Sequence[Place]) -> None:
        for at, n in places:
            try:
                images[at, n].write(files[at, n])
            except (OSError, ValueError) as error:
                if getattr(error, "errno", None):
                    raise
                raise _no_image(table.header[at], numbers[n], error) from None
            cells[at][n] = str(files[at, n])

    # Two threads must not load one PIL image.
    by_object = grouped((id(image.content), place) for place, image in images.items())
    parallel_map(write, by_object.values())
    description = {
        "header": table.header,
        "rows": list(zip(numbers, zip(*cells, strict=True), strict=True)),
        "held": held,
        "masks": masks,
        "numbered": bool(shown) and not names,
        "root": root and str(root),
    }
    write_json(folder / STAGED, description)
    return folder / STAGED


def _row_numbers(index: Sequence[Any]) -> list[int]:
    """The index, if it numbers the rows. Else their places, from 0."""
    numbers = all(type(each) is int for each in index) and len(set(index)) == len(index)
    return list(index if numbers else range(len(index)))


def _held_images(table: Columns, numbers: Sequence[int]) -> Iterator[tuple[Place, HeldImage]]:
    """The images of each column that has any. A file that is named among them is copied."""
    for at, (heading, values) in enumerate(zip(table.header, table.values, strict=True)):
        found = []
        for number, value in zip(numbers, values, strict=True):
            try:
                found.append(held_image(value))
            except ValueError as error:
                raise _no_image(heading, number, error) from None
        for n, image in enumerate(found if any(found) else ()):
            if image:
                yield (at, n), image
            elif not is_blank(cell := _as_cell(values[n])):
                if not os.path.isfile(cell):  # noqa: PTH113
                    raise _no_image(heading, numbers[n], f'"{cell[:60]}" is no file')
                yield (at, n), HeldImage(Path(cell), cell)


def _no_image(heading: str, number: int, cause: object) -> AutomedError:
    return AutomedError(
        f'Row {number} has no readable image in the column "{heading}" ({cause}). Give it an '
        "array or a PIL image, or drop the row."
    )


def _as_cells(values: Sequence[Any]) -> list[str]:
    """A column as text. Vectors of 0 and 1 are labels by their places, as MedMNIST's are."""
    vectors = [as_array(value) for value in values if value is not None]
    shapes = {() if each is None else each.shape for each in vectors}
    are_vectors = len(shapes) == 1 and shapes.pop() > (1,)
    if are_vectors and np.isin(np.array(vectors), (0, 1)).all():
        places = map(np.flatnonzero, np.array(vectors))
        values = [None if value is None else next(places) for value in values]
    return list(map(_as_cell, values))


def _as_cell(value: Any) -> str:
    if hasattr(value, "detach"):
        value = as_array(value)
    if isinstance(value, np.ndarray) and not value.ndim:
        value = value[()]
    if isinstance(value, Mapping) and "path" in value:  # an image that was left on disk
        value = value["path"]
    if isinstance(value, list | tuple | set | frozenset | np.ndarray):
        return "|".join(map(_as_cell, value)) or NO_LABELS
    if isinstance(value, float | np.floating):
        value = None if np.isnan(value) else float(str(value))
    if isinstance(value, os.PathLike | bytes):
        value = os.fsdecode(value)
    cell = as_text(value).strip()
    return os.path.expanduser(cell) if cell.startswith(("~/", "~\\")) else cell  # noqa: PTH111


def _lists_images(heading: str, cells: Sequence[str]) -> bool:
    first = next((cell for cell in cells if not is_blank(cell)), "")
    return os.path.isabs(first) and not headed_as_masks(heading)  # noqa: PTH117


def _common_folder(columns: Sequence[Sequence[str]]) -> Path | None:
    """The deepest folder that holds some whole paths, unless that is the whole disk."""
    paths = (Path(os.path.normpath(cell)) for cells in columns for cell in cells)
    try:
        folder = Path(os.path.commonpath({path.parent for path in paths if path.is_absolute()}))
    except ValueError:  # there are none, or they are on several drives
        return None
    return folder if folder.name else None


def _own_names(
    table: Columns, cells: Sequence[Sequence[str]], images: Mapping[Place, HeldImage]
) -> dict[Place, str] | None:
    """Names that people gave the images, which often hold their patients.

    They come from a column of files' names, else from the images themselves, else from the index.
    """
    candidates = [
        _by_row(table.header, column, images)
        for sureness in range(_LOOSEST_NAME_OF_FILES + 1)
        for heading, column in zip(table.header, cells, strict=True)
        if rank("path", heading) == sureness and all(column)
    ]
    candidates.append({place: image.name for place, image in images.items()})
    if all(isinstance(each, str) for each in table.index):
        candidates.append(_by_row(table.header, table.index, images))
    for names in candidates:
        root = _common_folder([list(names.values())])
        start = f"{root.as_posix()}/" if root else ""
        names = {place: _tidy(name).removeprefix(start) for place, name in names.items()}
        if _can_name_files(list(names.values())):
            return names
    return None


def _by_row(
    header: Sequence[str], rows: Sequence[str], images: Mapping[Place, HeldImage]
) -> dict[Place, str]:
    """Each image under its row's name. A row of several is a folder of them."""
    columns = sorted({at for at, _ in images})
    plain = _can_name_files([header[at] for at in columns])
    ends = {at: f"/{header[at] if plain else at}" if columns[1:] else "" for at in columns}
    return {(at, n): rows[n] + ends[at] for at, n in images}


def _tidy(name: str) -> str:
    return re.sub(r"^(\.\.?/)+", "", name.replace("\\", "/"))


def _can_name_files(names: Sequence[str]) -> bool:
    """Whether each can be a file of its own under one folder, on any system."""
    keys = {name.casefold() for name in names}
    folders = {key[: slash.start()] for key in keys for slash in re.finditer("/", key)}
    plain = all(_PLAIN_NAME.fullmatch(piece) for name in names for piece in name.split("/"))
    return plain and len(keys) == len(names) and keys.isdisjoint(folders)
