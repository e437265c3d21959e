"""The stored output of a network's first stages, which need then run only once for an image."""

from collections.abc import Sequence

import numpy as np
import torch

from automed.cache.decoding import Images, PixelStore
from automed.cache.keys import key
from automed.cache.shards import SHARD, Row, ShardStore
from automed.cache.workspace import Workspace
from automed.encoders import forward
from automed.encoders.compiling import fastest_in
from automed.encoders.encoder import Encoder, title_of

MOST_STORED_BYTES = 8e9
_SHARD_BYTES = 2e8
_VERSION = 1


def mean_slices(pixels: PixelStore, images: Images) -> float:
    """About how many slices each image has, going by a few that the store holds."""
    few = images.digests[:: -(-len(images) // 8)]
    return float(np.mean([len(each) for each in pixels.slices(few)]))


class Activations(ShardStore):
    """The input to stage `stop`. Encoders whose earlier stages are the same share it."""

    def __init__(self, work: Workspace, encoder: Encoder, pixels: PixelStore, stop: int) -> None:
        self._in_any_runtime = key(_VERSION, encoder.identities[stop], stop, pixels.name)
        super().__init__(work.cache, "activations", self._in_any_runtime + key(encoder.runtime)[:8])
        self.work, self.encoder, self.pixels, self.stop = work, encoder, pixels, stop
        self.shard = SHARD
        """How many samples to hold in memory at once."""

    @classmethod
    def stored(cls, work: Workspace, encoder: Encoder, pixels: PixelStore) -> "list[Activations]":
        """The activations that the cache holds for some images, the latest stage first.

        Held in another precision counts too: networks that part at a stage for their development
        cases will part there for their test cases, which are in float32.
        """
        stops = range(len(encoder.identities) - 2, 0, -1)
        every = (cls(work, encoder, pixels, stop) for stop in stops)
        folder = work.cache.folder / "activations"
        return [each for each in every if any(folder.glob(f"{each._in_any_runtime}*"))]

    def fill(self, images: Images) -> bool:
        """Store some images' activations, unless that would fill the disk. Says whether it did."""
        network, runtime, clock = self.encoder.network, self.encoder.runtime, self.work.clock
        with clock.step("read"):
            self.pixels.fill(images)
        blank = runtime.images([np.zeros((network.size, network.size, 1), np.uint8)])
        with torch.no_grad(), runtime.autocast():
            per_slice = network.frozen_forward(blank, self.stop)[0].nbytes
        per_image = mean_slices(self.pixels, images) * per_slice
        if per_image * len(images) > MOST_STORED_BYTES:
            return False
        self.shard = int(np.clip(_SHARD_BYTES // per_image, 1, SHARD))
        if not (missing := self.missing(images.digests)):
            return True
        frozen = fastest_in(self.work, self.encoder, stop=self.stop)

        def run(digests: Sequence[str]) -> list[Row]:
            return forward.run_frozen(frozen, self.pixels.slices(digests), self.stop, runtime)

        title = f"Frozen stages of {title_of(self.encoder.backbone)}"
        for rows in forward.in_shards(run, missing, size=self.shard, title=title, clock=clock):
            self.add(rows)
        return True

    def rows(self, digests: Sequence[str]) -> list[Row]:
        """The stored activations of some samples."""
        return self.read(digests, "hidden", "tapped")
