"""What all steps of a run share."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from threadpoolctl import threadpool_limits

from automed.cache.features import FeatureStore
from automed.cache.store import Cache
from automed.clock import Clock
from automed.machine import cores


@dataclass(frozen=True)
class Workspace:
    """The cache and the clock."""

    cache: Cache = field(default_factory=Cache)
    clock: Clock = field(default_factory=Clock)

    stores: dict[str, FeatureStore] = field(default_factory=dict)
    """Stores of features by name, kept so that each finds its shards only once."""

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Hold the cache, and keep the numeric libraries to the cores that a container allows."""
        with self.cache.in_use(), threadpool_limits(cores()):
            yield
