"""Augmented tiles of the training images and their masks, for a decoder to learn from."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import count, islice
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from automed.arrays import Array
from automed.cache.keys import key
from automed.cache.masks import GridStore
from automed.cache.shards import SHARD, Row
from automed.cache.workspace import Workspace
from automed.encoders.compiling import Compiled, fastest
from automed.encoders.encoder import Encoder, title_of
from automed.encoders.forward import in_shards
from automed.encoders.outliner import in_colour
from automed.plugin.decoder import Decoder
from automed.plugin.network import Network

_BYTES_HELD = 6e8
_LEAST_FOREGROUND = 0.5
"""The least share of the tiles that have some of a structure."""
_PLACES = 200
_ZOOM, _SHIFT = 0.15, 0.08
_GAMMA, _GAIN, _TINT, _OFFSET = 0.2, 0.12, 0.04, 0.04
_VERSION = 1


class Item(NamedTuple):
    """A slice or, in 3D, a volume, from which tiles are cut."""

    digest: str
    place: int | None
    """Among the image's slices."""
    foreground: Array
    """Places that its mask marks: as many of a small structure as of a large one."""
    statistics: list[Any]
    """Not a tensor, since many small ones that last would keep freed memory from being reused."""


class Tiles:
    """Reads images from the cache, and holds as many as fit in a little memory."""

    def __init__(
        self,
        store: GridStore,
        digests: Sequence[str],
        *,
        decoder: Decoder,
        statistics: Callable[[Tensor], Tensor],
    ) -> None:
        def read(digest: str) -> tuple[Tensor, Tensor]:
            [row] = [held[digest]] if digest in held else store.read([digest], "image", "mask")
            return torch.from_numpy(row["image"]), torch.from_numpy(row["mask"])

        # Before any other work, since arrays that are kept between passing ones fragment the heap.
        held, room = dict[str, Row](), _BYTES_HELD
        for digest in digests:
            [held[digest]] = store.read([digest], "image", "mask")
            if (room := room - sum(each.nbytes for each in held[digest].values())) < 0:
                break
        self.read, self.decoder = lru_cache(1)(read), decoder
        self.items: list[Item] = []
        for digest in digests:
            for place in [None] if decoder.spacing else range(self.read(digest)[0].shape[1]):
                image, mask = self._arrays(digest, place)
                foreground = np.concatenate(list(map(_places, mask.numpy())))
                own = statistics(image[None] / 255)[:, 0].tolist()
                self.items.append(Item(digest, place, foreground, own))

    def tile(self, item: Item, rng: np.random.Generator | None) -> tuple[Tensor, Tensor]:
        """A changed tile and its mask, from 0 to 1. Without `rng`, the item as it is."""
        image, mask = self._arrays(item.digest, item.place)
        if rng is None:
            return image / 255, mask / 255
        own = np.array(image.shape[1:])
        tile = np.array(self.decoder.tile or own)
        centre = rng.uniform(0, own)
        if len(item.foreground) and rng.random() < _LEAST_FOREGROUND:
            centre = rng.choice(item.foreground) + rng.uniform(-0.3, 0.3, len(own)) * tile
        reach = np.minimum(tile, own) / 2
        centre = centre.clip(reach, own - reach) + rng.uniform(-_SHIFT, _SHIFT, len(own)) * tile
        both = _sampled([image, mask], tile, centre=centre, matrix=self._matrix(len(own), rng))
        gamma, gain, offset = rng.uniform(-1, 1, 3) * (_GAMMA, _GAIN, _OFFSET)
        gains = torch.tensor(1 + gain + rng.uniform(-_TINT, _TINT, len(image)), dtype=torch.float32)
        changed = both[: len(image)] ** math.exp(gamma) * gains.view(-1, *[1] * len(own)) + offset
        return changed.clamp(0, 1), both[len(image) :]

    def _arrays(self, digest: str, place: int | None) -> tuple[Tensor, Tensor]:
        image, mask = self.read(digest)
        return (image, mask) if place is None else (image[:, place], mask[:, place])

    def _matrix(self, axes: int, rng: np.random.Generator) -> Array:
        """From steps in a tile to steps in its image. It turns within the slices."""
        angle = math.radians(rng.uniform(-1, 1) * self.decoder.rotation)
        signs = np.ones(axes)
        if self.decoder.mirror:
            angle, signs = angle + rng.integers(4) * math.pi / 2, rng.choice([-1, 1], axes)
        turn = np.eye(axes)
        turn[-2:, -2:] = [[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]]
        zoom = np.exp(_ZOOM * (rng.uniform(-1, 1) + rng.uniform(-0.3, 0.3, axes)))
        return turn * signs * zoom


def _places(shares: Array) -> Array:
    marked = np.flatnonzero(shares)
    chosen = np.linspace(0, len(marked), _PLACES * bool(len(marked)), endpoint=False).astype(int)
    return np.column_stack(np.unravel_index(marked[chosen], shares.shape)).astype(np.int32)


def sampling_weights(has_foreground: Sequence[bool] | Array) -> Array:
    """How often to draw each, so that a few marked slices are not lost among the empty ones."""
    marked = np.asarray(has_foreground)
    weights = np.where(marked, max((~marked).sum() / max(marked.sum(), 1), 1), 1)
    return np.asarray(weights / weights.sum())


def _sampled(arrays: Sequence[Tensor], tile: Array, *, centre: Array, matrix: Array) -> Tensor:
    """Arrays of bytes on one grid, as the channels of a tile. Their edges go on outside them."""
    own, reach = np.array(arrays[0].shape[1:]), np.abs(matrix) @ tile / 2 + 1
    low = np.clip(centre - reach, 0, own - 1).astype(int)
    high = np.clip(np.ceil(centre + reach), low + 1, own).astype(int)
    box = torch.cat([each[:, *map(slice, low, high)] for each in arrays])[None] / 255
    theta = np.column_stack([(matrix * tile)[:, ::-1], 2 * centre - low - high])
    theta = (theta / (high - low)[:, None])[::-1].astype(np.float32)
    grid = functional.affine_grid(torch.tensor(theta)[None], [1, 1, *tile.tolist()], False)
    return functional.grid_sample(box, grid, "bilinear", "border", False)[0]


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
