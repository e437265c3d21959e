"""Results for single images, cached in shards, so that a new image costs only its own work."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from safetensors import safe_open

from automed.arrays import Array
from automed.cache.keys import key
from automed.cache.store import Cache
from automed.storage import read_json, write_arrays, write_json

SHARD = 128
Row = Mapping[str, Array]


class ShardStore:
    """Named arrays by image digest, for one step under one key."""

    def __init__(self, cache: Cache, step: str, name: str) -> None:
        self.cache, self.step, self.name = cache, step, name
        self._shard_of: dict[str, Path] = {}

    def missing(self, digests: Iterable[str]) -> list[str]:
        """The distinct digests that have no sound row yet, in order."""
        wanted = dict.fromkeys(str(each) for each in digests if each not in self._shard_of)
        shards = (self.cache.folder / self.step).glob(f"{self.name}-*") if wanted else ()
        for shard in sorted(shards):
            with suppress(OSError, ValueError, TypeError):  # damaged: its rows count as missing
                rows = read_json(shard / "rows.json")
                if wanted.keys() & rows and self.cache.is_sound(shard):
                    self._shard_of = dict.fromkeys(rows, shard) | self._shard_of
        return [digest for digest in wanted if digest not in self._shard_of]

    def add(self, rows: Mapping[str, Row]) -> None:
        """Store rows as one shard."""

        def build(draft: Path) -> None:
            write_json(draft / "rows.json", list(rows))
            flat = {f"{digest}/{name}": row[name] for digest, row in rows.items() for name in row}
            write_arrays(draft / "arrays.safetensors", flat)

        if rows:
            shard = self.cache.entry(self.step, f"{self.name}-{key(list(rows))}", build)
            self._shard_of |= dict.fromkeys(rows, shard)

    def read(self, digests: Iterable[str], *names: str) -> list[Row]:
        """The named arrays of some rows. Only those are read from the disk."""
        digests, rows = list(digests), {}
        for shard, wanted in self._by_shard(digests).items():
            with safe_open(shard / "arrays.safetensors", "numpy") as file:
                for digest in wanted:
                    rows[digest] = {name: file.get_tensor(f"{digest}/{name}") for name in names}
        return [rows[digest] for digest in digests]

    def _by_shard(self, digests: Iterable[str]) -> dict[Path, list[str]]:
        shards: dict[Path, list[str]] = {}
        for digest in digests:
            shards.setdefault(self._shard_of[digest], []).append(digest)
        return shards
