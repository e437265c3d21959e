"""A network's features and patches, cached as Parquet tables with a row for each slice."""

import json
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, chain, starmap
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from automed.arrays import Array
from automed.cache.shards import Shards
from automed.cache.store import TABLE, Cache
from automed.process.machine import parallel_map

_FEATURES, _PATCHES = "features.parquet", "patches.parquet"
_MOST_RECENT_BYTES = 1e9


class RecentShards:
    """The shards that were read last, kept decoded, since every fold and trial reads them again."""

    def __init__(self, most_bytes: float = _MOST_RECENT_BYTES) -> None:
        self._rows: dict[Path, Array] = {}
        self._room, self._lock = most_bytes, threading.Lock()

    def rows(self, shard: Path) -> Array:
        """A shard's rows × features."""
        if (rows := self._rows.get(shard)) is None:
            with pq.ParquetFile(shard / _FEATURES, memory_map=True, pre_buffer=False) as opened:
                [lists] = opened.read(["features"], use_threads=False)["features"].chunks
            rows = np.from_dlpack(lists.values).reshape(len(lists), -1)
        with self._lock:
            if self._rows.pop(shard, None) is None:
                self._room -= rows.nbytes
            self._rows[shard] = rows
            while self._room < 0:
                self._room += self._rows.pop(next(iter(self._rows))).nbytes
        return rows


class FeatureStore(Shards):
    """Slices × features by image digest. Its folder opens as one table, with no help from here."""

    def __init__(
        self, cache: Cache, step: str, name: str, recent: RecentShards | None = None
    ) -> None:
        super().__init__(cache, f"{step}/{TABLE}{name}")
        self.name, self._recent = name, recent or RecentShards(most_bytes=0)

    def add(self, features: Mapping[str, Array]) -> None:
        """Store some images' features as one shard."""

        def write(draft: Path) -> None:
            matrix = np.concatenate(list(features.values()))
            values = pa.array(matrix.ravel())
            row = pa.list_(pa.field("element", values.type, nullable=False), matrix.shape[1])
            column = pa.FixedSizeListArray.from_arrays(values, type=row)
            _write(draft / _FEATURES, [_table(features, "features", column)])

        self._add_shard({digest: len(rows) for digest, rows in features.items()}, write)

    def slices(self, digests: Sequence[str]) -> list[int]:
        """The number of rows that each image has."""
        return [self._index_of[self._shard_of[digest]][digest] for digest in digests]

    def stream(self, digests: Sequence[str]) -> Iterator[tuple[str, Array]]:
        """Each image's digest and features, in the order of the shards, read one at a time."""
        for shard, places in self._by_shard(digests).items():
            held = self._read_shard(shard)
            yield from ((digests[place], held[digests[place]]) for place in places)

    def read(self, digests: Sequence[str]) -> Array:
        """The rows of at least one image, image after image, as one matrix."""
        starts = [0, *accumulate(self.slices(digests))]
        shards = self._by_shard(digests)
        row = pq.read_schema(next(iter(shards)) / _FEATURES).field("features").type
        matrix = np.empty((starts[-1], row.list_size), f"f{row.value_type.byte_width}")

        def fill(shard: Path) -> None:
            held = self._read_shard(shard)
            for place in shards[shard]:
                matrix[starts[place] : starts[place + 1]] = held[digests[place]]

        parallel_map(fill, shards)
        return matrix

    def _read_shard(self, shard: Path) -> dict[str, Array]:
        rows, index = self._recent.rows(shard), self._index_of[shard]
        spans = zip(index.items(), accumulate(index.values()), strict=True)
        return {digest: rows[end - count : end] for (digest, count), end in spans}


class PatchStore(Shards):
    """Slices × side × side × channels of int8, by image digest. None is held in memory."""

    def __init__(self, cache: Cache, name: str) -> None:
        super().__init__(cache, f"patches/{TABLE}{name}")
        self._footers: dict[Path, tuple[pq.FileMetaData, list[int], dict[str, int]]] = {}

    def add(self, patches: Mapping[str, Array]) -> None:
        """Store some images' patches as one shard, with a row group for each image."""

        def group(digest: str, slices: Array) -> pa.Table:
            # Each slice is one binary value, for Parquet would widen a list's bytes to four each.
            column = pa.array([each.tobytes() for each in slices], pa.binary(slices[0].size))
            table = _table({digest: slices}, "patches", column)
            return table.replace_schema_metadata({"shape": json.dumps(slices.shape[1:])})

        index = {digest: len(slices) for digest, slices in patches.items()}
        groups = starmap(group, patches.items())
        self._add_shard(index, lambda draft: _write(draft / _PATCHES, groups))

    def read(self, digest: str) -> Array:
        """The patches of an image that `missing` has found, or that was added."""
        shard = self._shard_of[digest]
        if shard not in self._footers:
            footer = pq.read_metadata(shard / _PATCHES)
            groups = {each: group for group, each in enumerate(self._index_of[shard])}
            self._footers[shard] = footer, json.loads(footer.metadata[b"shape"]), groups
        footer, shape, groups = self._footers[shard]
        with pq.ParquetFile(shard / _PATCHES, metadata=footer, pre_buffer=False) as opened:
            table = opened.read_row_group(groups[digest], ["patches"], use_threads=False)
        slices = table["patches"].combine_chunks()
        values = np.frombuffer(slices.buffers()[1], np.int8, len(slices) * slices.type.byte_width)
        return values.reshape(-1, *shape)


def _table(images: Mapping[str, Array], name: str, values: pa.Array) -> pa.Table:
    """A row for each slice of the images. Columns that declare no null are quickest to read."""
    columns = {
        "digest": pa.array([digest for digest, rows in images.items() for _ in rows]),
        "slice": pa.array([n for rows in images.values() for n in range(len(rows))], pa.int32()),
        name: values,
    }
    fields = (pa.field(title, each.type, nullable=False) for title, each in columns.items())
    return pa.table(columns, pa.schema(fields))


def _write(file: Path, row_groups: Iterable[pa.Table]) -> None:
    """Features don't compress, and are quickest to read when they are plain."""
    plain = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    first = next(groups := iter(row_groups))
    # Through Python's own file, so that a full disk is an OSError.
    with file.open("wb") as stream, pq.ParquetWriter(stream, first.schema, **plain) as writer:
        for group in chain([first], groups):
            writer.write_table(group)
