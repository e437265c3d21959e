"""Results for single images, cached in shards, so that a new image costs only its own work."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from safetensors import safe_open

from automed.arrays import Array, grouped
from automed.cache.keys import key
from automed.cache.store import Cache
from automed.files.storage import read_json, write_arrays, write_json

SHARD = 128
Row = Mapping[str, Array]
Index = Mapping[str, int]
"""A shard's images in order, by digest, and how many of its rows each has."""
_INDEX = "_index.json"


class Shards:
    """Finds images, by digest, among the entries `place/prefix*`. A subclass gives the format."""

    def __init__(self, cache: Cache, place: str, prefix: str = "") -> None:
        self.cache, self._place, self._prefix = cache, place, prefix
        self._shard_of: dict[str, Path] = {}
        self._index_of: dict[Path, Index] = {}

    def missing(self, digests: Iterable[str]) -> list[str]:
        """The distinct digests that no sound shard holds yet, in order."""
        wanted = dict.fromkeys(str(each) for each in digests if each not in self._shard_of)
        shards = (self.cache.folder / self._place).glob(f"{self._prefix}[!_]*") if wanted else ()
        for shard in sorted(shards):
            with suppress(OSError, ValueError, TypeError):  # damaged: its images count as missing
                index = read_json(shard / _INDEX)
                if wanted.keys() & index and self.cache.is_sound(shard):
                    self._remember(shard, index)
        return [digest for digest in wanted if digest not in self._shard_of]

    def _add_shard(self, index: Index, write: Callable[[Path], None]) -> None:
        def build(draft: Path) -> None:
            write_json(draft / _INDEX, index)
            write(draft)

        if index:
            name = self._prefix + key(list(index))
            self._remember(self.cache.entry(self._place, name, build), index)

    def _remember(self, shard: Path, index: Index) -> None:
        self._index_of[shard] = index
        for digest in index:
            self._shard_of.setdefault(digest, shard)

    def _by_shard(self, digests: Iterable[str]) -> dict[Path, list[int]]:
        """For each shard, the places of its images among `digests`."""
        return grouped((self._shard_of[digest], place) for place, digest in enumerate(digests))


class ShardStore(Shards):
    """Named arrays by image digest, for one step under one key, as safetensors."""

    def __init__(self, cache: Cache, step: str, name: str) -> None:
        super().__init__(cache, step, f"{name}-")
        self.name = name

    def add(self, rows: Mapping[str, Row]) -> None:
        """Store rows as one shard."""
        flat = {f"{digest}/{name}": row[name] for digest, row in rows.items() for name in row}
        index = dict.fromkeys(rows, 1)
        self._add_shard(index, lambda draft: write_arrays(draft / "arrays.safetensors", flat))

    def read(self, digests: Iterable[str], *names: str) -> list[Row]:
        """The named arrays of some rows. Only those are read from the disk."""
        digests, rows = list(digests), {}
        for shard, places in self._by_shard(digests).items():
            with safe_open(shard / "arrays.safetensors", "numpy") as file:
                for digest in (digests[place] for place in places):
                    rows[digest] = {name: file.get_tensor(f"{digest}/{name}") for name in names}
        return [rows[digest] for digest in digests]
