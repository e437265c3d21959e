"""The workspace that all steps of a run share."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from threadpoolctl import threadpool_limits

from automed.cache.features import FeatureStore, PatchStore, RecentShards
from automed.cache.store import Cache
from automed.process.clock import Clock
from automed.process.machine import cores


@dataclass(frozen=True)
class Workspace:
    """The cache and the clock."""

    cache: Cache = field(default_factory=Cache)
    clock: Clock = field(default_factory=Clock)
    compiled: dict[tuple[str, str], Any] = field(default_factory=dict, init=False)
    """The network that was compiled last, by its key and precision, for the test cases."""

    _stores: dict[str, FeatureStore] = field(default_factory=dict, init=False)
    _patches: dict[str, PatchStore] = field(default_factory=dict, init=False)
    _recent: RecentShards = field(default_factory=RecentShards, init=False)

    def __post_init__(self) -> None:
        self.cache.clock = self.clock

    def features(self, name: str) -> FeatureStore:
        """The features stored under a key. The store is kept, so that it finds its shards once."""
        store = FeatureStore(self.cache, "features", name, self._recent)
        return self._stores.setdefault(name, store)

    def patches(self, name: str) -> PatchStore:
        """The patches stored under a key, likewise."""
        return self._patches.setdefault(name, PatchStore(self.cache, name))

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Hold the cache, and keep the numeric libraries to the cores that a container allows."""
        with self.cache.in_use(), threadpool_limits(cores()):
            yield
