"""Augmented training slices, with a frozen backbone's patches of each, cached."""

from collections.abc import Sequence
from itertools import count, islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from automed.arrays import Array
from automed.cache.keys import key
from automed.cache.shards import SHARD
from automed.cache.workspace import Workspace
from automed.encoders.compiling import Compiled, fastest
from automed.encoders.encoder import Encoder, title_of
from automed.encoders.forward import in_shards
from automed.encoders.outliner import in_colour
from automed.encoders.tiles import Item, Tiles, sampling_weights
from automed.plugin.network import Network

_VERSION = 1


class AugmentedSlice(NamedTuple):
    """A slice, changed in the way that its number stands for. Number 0 is unchanged."""

    item: Item
    number: int

    @property
    def name(self) -> str:
        """The key that the slice's patches are stored under."""
        return f"{self.item.digest} {self.item.place} {self.number}"


class AugmentedSlices:
    """All slices once, the marked ones sooner, and then again and again."""

    def __init__(self, work: Workspace, tiles: Tiles, encoder: Encoder, *, pixels: str) -> None:
        self.work, self.tiles, self.encoder = work, tiles, encoder
        changes = tiles.decoder.rotation, tiles.decoder.mirror
        runtime = encoder.runtime.device, encoder.runtime.precision
        self.store = work.patches(key(_VERSION, encoder.identities[-1], pixels, changes, runtime))

    def first(self, number: int) -> list[AugmentedSlice]:
        """The first so many, in an order that never changes."""
        items = self.tiles.items
        chances = sampling_weights([len(each.foreground) > 0 for each in items])
        order = np.argsort(np.random.default_rng(0).exponential(size=len(items)) / chances)
        every = (AugmentedSlice(items[at], turn) for turn in count() for at in order)
        return list(islice(every, number))

    def tile(self, augmented: AugmentedSlice) -> tuple[Tensor, Tensor]:
        """A slice's pixels and mask."""
        rng = np.random.default_rng(list(augmented.name.encode())) if augmented.number else None
        return self.tiles.tile(augmented.item, rng)

    def fill(self, slices: Sequence[AugmentedSlice]) -> None:
        """Embed the slices that the cache lacks."""
        named = {each.name: each for each in slices}
        if not (missing := self.store.missing(named)):
            return
        backbone, clock = self.encoder.backbone, self.work.clock
        with clock.step("compile"):
            runtime = self.encoder.runtime.for_work(len(missing), backbone.size)
            network = fastest(self.encoder.network, runtime, patches=True)

        def run(names: Sequence[str]) -> list[Array]:
            return list(self.patches([named[name] for name in names], network)[:, None].numpy())

        title = f"Patches from {title_of(backbone)}"
        for patches in in_shards(run, missing, size=SHARD, title=title, clock=clock):
            self.store.add(patches)

    def patches(self, slices: Sequence[AugmentedSlice], network: Network | Compiled) -> Tensor:
        """Slices × side × side × channels of int8, with no cache."""
        runtime = self.encoder.runtime

        def forward(rows: Sequence[int]) -> list[Tensor]:
            images = torch.stack([self.tile(slices[row])[0] for row in rows]).to(runtime.device)
            return [network.features_and_patches(in_colour(images))[1].to(torch.int8)]

        return runtime.infer(forward, len(slices), runtime.batch_for(network.size))[0]
