"""The columns of a pandas or Arrow table, as plain Python values. pandas is never imported."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from automed.ingest.tables.memory_images import from_lists


@dataclass(frozen=True)
class Columns:
    """A table in memory. A gap is None."""

    header: list[str]
    values: list[list[Any]]
    """The values of each column."""
    index: Sequence[Any]
    """The user's name for each row."""


def as_columns(table: Any) -> Columns | None:
    """A DataFrame, or any table that Arrow can take, such as Polars'. Else None."""
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(table, pandas.DataFrame):
        return _of_frame(table)
    if hasattr(table, "__arrow_c_stream__") and as_column(table) is None:
        try:
            table = pa.table(table)
        except (pa.ArrowException, TypeError):  # it streams one column
            return None
        return Columns(table.column_names, list(map(_of_arrow, table.columns)), range(len(table)))
    return None


def as_column(column: Any) -> Columns | None:
    """A Series or an Arrow array, as a table of one column. Else None."""
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(column, pandas.Series):
        return _of_frame(column.to_frame("image"))
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return Columns(["image"], [_of_arrow(column)], range(len(column)))
    return None


def _of_frame(frame: Any) -> Columns:
    """An index that has a name or holds text is a column too: it may be of patients or paths."""
    columns = [(_heading(name), _of_series(column)) for name, column in frame.items()]
    for depth, name in enumerate(frame.index.names):
        level = frame.index.get_level_values(depth)
        heading = "index" if name is None else _heading(name)
        if (name is not None or level.dtype.kind == "O") and heading not in dict(columns):
            columns.append((heading, _of_series(level.to_series())))
    return Columns([name for name, _ in columns], [v for _, v in columns], frame.index.tolist())


def _heading(name: object) -> str:
    return " ".join(map(str, name if isinstance(name, tuple) else [name])).strip()


def _of_series(column: Any) -> list[Any]:
    if hasattr(column.dtype, "pyarrow_dtype"):
        return _of_arrow(pa.array(column.array))
    return [None if gap else value for value, gap in zip(column.array, column.isna(), strict=True)]


def _of_arrow(column: Any) -> list[Any]:
    kind = column.type
    if isinstance(kind, pa.FixedShapeTensorType):
        return [each.to_numpy() if each.is_valid else None for each in column]
    if isinstance(kind, pa.BaseExtensionType) and _is_list(kind.storage_type):
        return _of_arrow(column.cast(kind.storage_type))
    if _is_list(kind) and _is_list(kind.value_type):
        return [_nested(each.values) if each.is_valid else None for each in column]
    if pa.types.is_float32(kind):  # as a double, 0.1 would be 0.10000000149
        return list(column.to_numpy(zero_copy_only=False))
    return column.to_pylist()


def _is_list(kind: Any) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _nested(lists: Any) -> Any:
    """Lists of lists as one array, with no Python object for each pixel."""
    values, shape = lists, [len(lists)]
    while _is_list(values.type):
        lengths = set(np.unique(pc.list_value_length(values)).tolist())
        if len(lengths) != 1:
            return lists.to_pylist()
        values = values.flatten()
        shape.append(lengths.pop())
    return from_lists(values.to_numpy(zero_copy_only=False).reshape(shape))
