"""A network's features, cached as a Parquet table with a row for each image or slice."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from automed.arrays import Array
from automed.cache.shards import Shards
from automed.cache.store import TABLE, Cache
from automed.process.machine import parallel_map

_FILE = "features.parquet"
_MOST_RECENT_BYTES = 1e9


class RecentShards:
    """The shards that were read last, kept decoded, since every fold and trial reads them again."""

    def __init__(self, most_bytes: float = _MOST_RECENT_BYTES) -> None:
        self._rows: dict[Path, Array] = {}
        self._room, self._lock = most_bytes, threading.Lock()

    def rows(self, shard: Path) -> Array:
        """A shard's rows × features."""
        if (rows := self._rows.get(shard)) is None:
            rows = _read(shard / _FILE)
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
        index = {digest: len(rows) for digest, rows in features.items()}
        self._add_shard(index, lambda draft: _write(draft / _FILE, features))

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
        row = pq.read_schema(next(iter(shards)) / _FILE).field("features").type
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


def _read(file: Path) -> Array:
    with pq.ParquetFile(file, memory_map=True, pre_buffer=False) as opened:
        [lists] = opened.read(["features"], use_threads=False)["features"].chunks
    return np.from_dlpack(lists.values).reshape(len(lists), -1)


def _write(file: Path, features: Mapping[str, Array]) -> None:
    """Features don't compress, and are quickest to read when plain and declared to have no null."""
    matrix = np.concatenate(list(features.values()))
    values = pa.array(matrix.ravel())
    row = pa.list_(pa.field("element", values.type, nullable=False), matrix.shape[1])
    columns = {
        "digest": pa.array([digest for digest, rows in features.items() for _ in rows]),
        "slice": pa.array([n for rows in features.values() for n in range(len(rows))], pa.int32()),
        "features": pa.FixedSizeListArray.from_arrays(values, type=row),
    }
    schema = pa.schema(pa.field(name, each.type, nullable=False) for name, each in columns.items())
    with file.open("wb") as stream:  # so that a full disk is Python's own OSError
        pq.write_table(
            pa.table(columns, schema),
            stream,
            compression="none",
            use_dictionary=False,
            write_statistics=False,
        )
