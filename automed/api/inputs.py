"""The data that the public functions take: paths, tables in memory, and images alone."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any, Protocol, TypeAlias

from automed.errors import AutomedError
from automed.files.drafts import scratch_folder
from automed.plugin.registry import Registry


class TableInMemory(Protocol):
    """A pandas DataFrame or an Arrow table."""

    @property
    def columns(self) -> Any:
        """The table's columns, or their names."""


Location: TypeAlias = str | os.PathLike[str]
Source: TypeAlias = Location | TableInMemory | Sequence[Location]
"""Labelled data: a folder, a file, a known set's name, a table, or a path for each site."""
_PATH = (str, os.PathLike)


def paths_among(images: Sequence[object]) -> list[Path]:
    """The files and folders among some images, or lists of them."""
    flat = (one for each in images for one in (each if isinstance(each, list | tuple) else [each]))
    return [Path(one).expanduser().resolve() for one in flat if isinstance(one, _PATH)]


def as_path(given: object, wanted: str) -> Path:
    """The path that was given, or an error that says what is `wanted`."""
    if not isinstance(given, _PATH):
        raise _wrong_kind(given, wanted)
    return Path(given).expanduser()


@contextmanager
def as_source(data: object) -> Iterator[str | Path | list[str]]:
    """The data as a value for data.source. A table in memory is on disk for the block's length."""
    if isinstance(data, _PATH):
        yield data if isinstance(data, str) else Path(data)
        return
    if isinstance(data, list | tuple) and data and all(isinstance(d, _PATH) for d in data):
        yield list(map(os.fspath, data))
        return
    from automed.ingest.tables.memory_tables import as_columns
    from automed.ingest.tables.staging import stage

    if (table := as_columns(data)) is None:
        raise _wrong_kind(
            data,
            "the path of a folder or a table, or a pandas or Arrow table with a column of images "
            "and one of labels",
        )
    with scratch_folder() as folder:
        yield stage(table, folder)


@contextmanager
def as_paths(inputs: Iterable[object], *, volumes: bool) -> Iterator[list[Path]]:
    """Files, folders and tables for unlabelled inputs, in their order, for the block's length.

    `volumes` says whether an array of slices is one volume, or else a batch of images.
    """
    from automed.ingest.tables.memory_tables import Columns
    from automed.ingest.tables.staging import stage

    if not (items := [item for given in inputs for item in _items(given, volumes)]):
        raise AutomedError("No image was given. Give files, folders, tables, arrays or PIL images.")
    if items[1:] and any(isinstance(item, Columns) for item in items):
        raise AutomedError("Give a table or a column alone. To use several, concatenate them.")
    sources: list[Path | Columns] = []
    for is_source, run in groupby(enumerate(items), lambda n: isinstance(n[1], Path | Columns)):
        places, alike = zip(*run, strict=True)
        sources += alike if is_source else [Columns(["image"], [list(alike)], places)]
    with ExitStack() as stack:
        yield [
            each if isinstance(each, Path) else stage(each, stack.enter_context(scratch_folder()))
            for each in sources
        ]


def backbone_named(name: str, plugins: Sequence[Path]) -> dict[str, Any]:
    """The recipe's table for a backbone's name, a timm model's, an OWNER/NAME or a folder."""
    components = (entry.component for entry in Registry(plugins).entries)
    if any((each.kind, each.name) == ("backbone", name) for each in components):
        return {"use": name}
    is_timm = name.startswith(("timm/", "hf-hub:")) or not ("/" in name or Path(name).is_dir())
    return {"use": "timm" if is_timm else "huggingface", "model": name}


def _items(given: Any, volumes: bool) -> Iterator[Any]:
    """The paths, tables and single images in one argument."""
    from automed.ingest.tables.memory_images import as_array, held_image, images_in
    from automed.ingest.tables.memory_tables import as_column, as_columns

    if isinstance(given, _PATH):
        yield Path(given)
    elif table := as_columns(given):
        yield table
    elif column := as_column(given):
        are_paths = all(isinstance(each, _PATH) for each in column.values[0])
        yield from map(Path, column.values[0]) if are_paths else [column]
    elif hasattr(given, "shape") and (array := as_array(given)) is not None and array.ndim > 1:
        yield from images_in(array, volumes=volumes)
    elif _is_sequence(given):
        for each in given:
            is_image = hasattr(each, "shape") and as_array(each) is not None and each.ndim > 1
            yield from [each] if is_image else _items(each, volumes)
    elif image := held_image(given):
        yield replace(image, name="")  # it is called by its place
    elif isinstance(given, Mapping) and given.keys() == {"bytes", "path"}:
        yield from _items(given["path"], volumes)
    else:
        raise _wrong_kind(given, "paths, a pandas or Arrow table, PIL images, or arrays of pixels")


def _is_sequence(given: object) -> bool:
    has_items = isinstance(given, Iterable) and getattr(given, "ndim", 1) > 0
    return has_items and not isinstance(given, Mapping | bytes)


def _wrong_kind(given: object, wanted: str) -> AutomedError:
    kind = "None" if given is None else f"an object of type {type(given).__name__}"
    return AutomedError(f"automed cannot use {kind} here. Give {wanted}.")
