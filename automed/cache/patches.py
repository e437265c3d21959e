"""A network's patches, cached as a Parquet table of bytes, with a row group for each image."""

import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from automed.arrays import Array
from automed.cache.shards import Shards
from automed.cache.store import TABLE, Cache

_FILE = "patches.parquet"


class PatchStore(Shards):
    """Slices × side × side × channels of int8, by image digest. None is held in memory."""

    def __init__(self, cache: Cache, name: str) -> None:
        super().__init__(cache, f"patches/{TABLE}{name}")
        self._footers: dict[Path, tuple[pq.FileMetaData, list[int], dict[str, int]]] = {}

    def add(self, patches: Mapping[str, Array]) -> None:
        """Store some images' patches as one shard."""
        index = {digest: len(slices) for digest, slices in patches.items()}
        self._add_shard(index, lambda draft: _write(draft / _FILE, patches))

    def read(self, digest: str) -> Array:
        """The patches of an image that `missing` has found, or that was added."""
        shard = self._shard_of[digest]
        if shard not in self._footers:
            footer = pq.read_metadata(shard / _FILE)
            groups = {each: group for group, each in enumerate(self._index_of[shard])}
            self._footers[shard] = footer, json.loads(footer.metadata[b"shape"]), groups
        footer, shape, groups = self._footers[shard]
        with pq.ParquetFile(shard / _FILE, metadata=footer, pre_buffer=False) as opened:
            table = opened.read_row_group(groups[digest], ["patches"], use_threads=False)
        slices = table["patches"].combine_chunks()
        values = np.frombuffer(slices.buffers()[1], np.int8, len(slices) * slices.type.byte_width)
        return values.reshape(-1, *shape)


def _write(file: Path, patches: Mapping[str, Array]) -> None:
    """Each slice is one binary value, for Parquet would widen a list's bytes to four each."""
    first = next(iter(patches.values()))[0]
    types = {"digest": pa.string(), "slice": pa.int32(), "patches": pa.binary(first.size)}
    fields = [pa.field(name, each, nullable=False) for name, each in types.items()]
    schema = pa.schema(fields, {"shape": json.dumps(first.shape)})
    with (
        file.open("wb") as stream,  # so that a full disk is Python's own OSError
        pq.ParquetWriter(
            stream, schema, compression="none", use_dictionary=False, write_statistics=False
        ) as writer,
    ):
        for digest, slices in patches.items():
            columns = [digest] * len(slices), range(len(slices)), [s.tobytes() for s in slices]
            writer.write_table(pa.table(dict(zip(types, columns, strict=True)), schema))
