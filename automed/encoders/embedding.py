"""Features of images from one network, through the cache."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from automed.arrays import Array
from automed.cache.decoding import Images, PixelStore, shards
from automed.cache.keys import key
from automed.cache.shards import SHARD, ShardStore, VectorStore
from automed.cache.workspace import Workspace
from automed.encoders import forward as embedding
from automed.encoders.compiling import Compiled, fastest
from automed.encoders.devices import Runtime
from automed.plugin.network import Network
from automed.progress import progress

_MOST_STORED_BYTES = 8e9
_SHARD_BYTES = 2e8


@dataclass(frozen=True)
class Extractor:
    """A network that is loaded only if some result is missing from the cache."""

    work: Workspace
    identity: str
    """A digest of the network's weights and code."""
    network: Callable[[], Network]
    pixels: PixelStore
    runtime: Runtime
    title: str

    def store(self, mirrored: bool) -> VectorStore:
        """Where its features are kept."""
        name = key(embedding, self.identity, self.pixels.name, self.runtime, mirrored)
        return VectorStore(self.work.cache, "features", name)

    def features(
        self, images: Images, flips: bool, fronts: "StoredFronts | None" = None, keep: bool = True
    ) -> Array:
        """Rows × features. `fronts` spares the frozen stages. Without `keep` nothing is stored."""
        sides = [self._side(images, False, fronts, keep)]
        if flips:
            sides.append(self._side(images, True, None, keep))
        return sum(sides[1:], sides[0]) / len(sides)

    def _side(
        self, images: Images, mirrored: bool, fronts: "StoredFronts | None", keep: bool
    ) -> Array:
        store, fresh = self.store(mirrored), []
        missing = store.missing(images.digests) if keep else list(images.digests)
        if missing:
            self._read(images, missing)
            network = self.network().eval()
            whole = network if fronts else self._fastest(None)
        with progress(f"Features from {self.title}", len(missing)) as advance:
            for shard in shards(missing, fronts.shard if fronts else SHARD):
                self.work.clock.check()
                if fronts:
                    rows = fronts.read(shard, "hidden", "tapped")
                    with self.work.clock.step("embed"):
                        made = embedding.embed_from_front(network, rows, fronts.stop, self.runtime)
                else:
                    samples = self.pixels.views(shard)
                    with self.work.clock.step("embed"):
                        made = embedding.embed(whole, samples, self.runtime, mirrored)
                if keep:
                    store.add({d: {"features": row} for d, row in zip(shard, made, strict=True)})
                else:
                    fresh.append(made)
                advance(len(shard))
        return store.matrix(images.digests, "features") if keep else np.concatenate(fresh)

    def fronts(self, images: Images, stop: int) -> "StoredFronts | None":
        """The stored output of the stages before `stop`, unless it would fill the disk."""
        self._read(images, images.digests)
        network = self.network().eval()
        [example] = embedding.run_front(
            network, self.pixels.views(images.digests[:1]), stop, self.runtime
        )
        if example["hidden"].nbytes * len(images) > _MOST_STORED_BYTES:
            return None
        fronts = StoredFronts(self, stop, example["hidden"].nbytes)
        missing = fronts.missing(images.digests)
        front = self._fastest(stop) if missing else network
        with progress(f"Frozen stages of {self.title}", len(missing)) as advance:
            for shard in shards(missing, fronts.shard):
                self.work.clock.check()
                samples = self.pixels.views(shard)
                with self.work.clock.step("embed"):
                    rows = embedding.run_front(front, samples, stop, self.runtime)
                fronts.add(dict(zip(shard, rows, strict=True)))
                advance(len(shard))
        return fronts

    def _fastest(self, stop: int | None) -> Network | Compiled:
        with self.work.clock.step("compile"):
            return fastest(self.network(), self.runtime, stop)

    def _read(self, images: Images, digests: Sequence[str]) -> None:
        wanted = set(digests)
        with self.work.clock.step("read"):
            self.pixels.fill(images[[r for r, d in enumerate(images.digests) if d in wanted]])


class StoredFronts(ShardStore):
    """What an extractor's stages before `stop` give."""

    def __init__(self, of: Extractor, stop: int, row_bytes: int) -> None:
        super().__init__(of.work.cache, "activations", key(of.store(False).name, stop))
        self.stop = stop
        self.shard = int(np.clip(_SHARD_BYTES // row_bytes, 16, SHARD))
