"""Changed views of the training slices, with a frozen backbone's patches of each, cached."""

from collections.abc import Sequence
from itertools import count, islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from automed.cache.decoding import shards
from automed.cache.keys import key
from automed.cache.workspace import Workspace
from automed.encoders.compiling import Compiled, fastest
from automed.encoders.encoder import Encoder, title_of
from automed.encoders.outliner import in_colour
from automed.encoders.tiles import Item, Tiles, chances_of, marks_of
from automed.plugin.network import Network
from automed.process.progress import progress

_VERSION = 1


class View(NamedTuple):
    """A slice, changed in the way that its number stands for. Number 0 is unchanged."""

    item: Item
    number: int

    @property
    def name(self) -> str:
        """The key that the view's patches are stored under."""
        return f"{self.item.digest} {self.item.place} {self.number}"


class Views:
    """All slices once, the marked ones sooner, and then again and again."""

    def __init__(self, work: Workspace, tiles: Tiles, encoder: Encoder, *, pixels: str) -> None:
        self.work, self.tiles, self.encoder = work, tiles, encoder
        changes = tiles.decoder.rotation, tiles.decoder.mirror
        runtime = encoder.runtime.device, encoder.runtime.precision
        self.store = work.patches(key(_VERSION, encoder.identities[-1], pixels, changes, runtime))

    def first(self, views: int) -> list[View]:
        """The first views, up to a given number."""
        items, chances = self.tiles.items, chances_of(marks_of(self.tiles.items))
        order = np.argsort(np.random.default_rng(0).exponential(size=len(items)) / chances)
        return list(islice((View(items[at], n) for n in count() for at in order), views))

    def tile(self, view: View) -> tuple[Tensor, Tensor]:
        """A view's pixels and mask."""
        rng = np.random.default_rng(list(view.name.encode())) if view.number else None
        return self.tiles.tile(view.item, rng)

    def fill(self, views: Sequence[View]) -> None:
        """Embed the views that the cache lacks."""
        named = {view.name: view for view in views}
        if not (missing := self.store.missing(named)):
            return
        backbone, clock = self.encoder.backbone, self.work.clock
        with clock.step("compile"):
            runtime = self.encoder.runtime.for_work(len(missing), backbone.size)
            network = fastest(self.encoder.network, runtime, patches=True)
        title = f"Patches from {title_of(backbone)}"
        with clock.step("embed"), progress(title, len(missing)) as advance:
            for some in shards(missing):
                patches = self.patches([named[name] for name in some], network)
                self.store.add(dict(zip(some, patches[:, None].numpy(), strict=True)))
                advance(len(some))

    def patches(self, views: Sequence[View], network: Network | Compiled) -> Tensor:
        """Views × side × side × channels of int8, with no cache."""
        runtime = self.encoder.runtime

        def forward(rows: Sequence[int]) -> list[Tensor]:
            images = torch.stack([self.tile(views[row])[0] for row in rows]).to(runtime.device)
            return [network.features_and_patches(in_colour(images))[1].to(torch.int8)]

        return runtime.infer(forward, len(views), runtime.batch_for(network.size))[0]
