"""Decoding each image once, into the cache: its summary, and its pixels at each size needed."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from automed.arrays import Array
from automed.cache.keys import key
from automed.cache.shards import SHARD, Row, ShardStore
from automed.cache.store import Cache
from automed.data import preprocessing, readers, thumbnails
from automed.data.dataset import Sample
from automed.data.thumbnails import Thumbnails
from automed.errors import AutomedError, UnreadableImage
from automed.machine import parallel_map
from automed.progress import progress
from automed.recipe.data import Preprocess

Item = TypeVar("Item")
Result = TypeVar("Result")
Watch = Callable[[float, int], None]
"""Is told, after each shard, the seconds of reading still to come and the number of images."""


@dataclass(frozen=True)
class Images:
    """Samples, with the digests of their content."""

    samples: tuple[Sample, ...] = ()
    digests: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, rows: Sequence[int] | Array) -> "Images":
        return Images(tuple(self.samples[r] for r in rows), tuple(self.digests[r] for r in rows))

    def __add__(self, other: "Images") -> "Images":
        return Images(self.samples + other.samples, self.digests + other.digests)


class _Decodings(ShardStore):
    """A store of something made from decoded images."""

    def __init__(
        self,
        cache: Cache,
        step: str,
        name: str,
        options: Preprocess,
        make: Callable[[readers.Decoded], Row],
    ) -> None:
        super().__init__(cache, step, key(readers.VERSION, name))
        self.reading = options.reading
        self.make = make

    def decode(self, sample: Sample, done: dict[Preprocess, readers.Decoded]) -> readers.Decoded:
        """The sample as this store reads it. `done` shares decodings among the stores."""
        if self.reading not in done:
            done[self.reading] = readers.read_sample(sample, self.reading)
        return done[self.reading]


class _ThumbnailStore(_Decodings):
    def __init__(self, cache: Cache) -> None:
        name = key(thumbnails.VERSION)
        super().__init__(cache, "survey", name, Preprocess(), thumbnails.summarise)

    def decode(self, sample: Sample, done: dict[Preprocess, readers.Decoded]) -> readers.Decoded:
        try:
            return super().decode(sample, done)
        except UnreadableImage:  # a volume may be too large to read whole, but not in part
            return readers.read_sample(sample, Preprocess(slices=thumbnails.SLICES))


class PixelStore(_Decodings):
    """Preprocessed images of one size."""

    def __init__(self, cache: Cache, size: int, options: Preprocess) -> None:
        def make(decoded: readers.Decoded) -> Row:
            return {"views": preprocessing.prepare(decoded.views, size, options)}

        name = key(size, {option: value for option, value in options if option != "flips"})
        super().__init__(cache, "pixels", name, options, make)

    def fill(self, images: Images) -> None:
        """Decode those that are not in the cache yet."""
        if errors := _decode(images, [self]):
            raise AutomedError("\n".join(errors.values()))

    def views(self, digests: Sequence[str]) -> list[Array]:
        """For each sample, views × size × size × channels of bytes."""
        return [row["views"] for row in self.read(digests, "views")]


def read_thumbnails(
    cache: Cache,
    samples: Sequence[Sample],
    options: Preprocess,
    prefetch: Sequence[PixelStore] = (),
    watch: Watch | None = None,
) -> tuple[Images, Thumbnails, dict[str, str]]:
    """The readable samples, their thumbnails, and the errors of the others by path.

    Thumbnails are read in the default way, so that no recipe changes a group or a fingerprint.
    `options` only sets how many views a volume counts as.
    """
    digested = parallel_map(partial(_or_error, readers.sample_digest), samples)
    found = [row for row, digest in enumerate(digested) if isinstance(digest, str)]
    images = Images(tuple(samples), tuple(map(str, digested)))[found]
    store = _ThumbnailStore(cache)
    unique = {each.name: each for each in prefetch}
    broken = _decode(images, [store, *unique.values()], watch)
    errors = {
        sample.path: str(digest) if isinstance(digest, UnreadableImage) else broken[digest]
        for sample, digest in zip(samples, digested, strict=True)
        if isinstance(digest, UnreadableImage) or digest in broken
    }
    images = images[[row for row, digest in enumerate(images.digests) if digest not in broken]]
    made = Thumbnails.of(images.digests, store.read(images.digests, *thumbnails.STORED))
    if options.slices != "all":
        made.shapes[:, 3] = np.minimum(made.shapes[:, 3], options.slices)
    return images, made, errors


def shards(items: Sequence[Item], size: int = SHARD) -> Iterator[Sequence[Item]]:
    """The items, a shard at a time."""
    return (items[start : start + size] for start in range(0, len(items), size))


def _decode(
    images: Images, stores: Sequence[_Decodings], watch: Watch | None = None
) -> dict[str, str]:
    """Fill the stores. Returns the errors by digest."""
    sample_of = dict(zip(images.digests, images.samples, strict=True))
    missing = {store: set(store.missing(images.digests)) for store in stores}
    todo = [digest for digest in sample_of if any(digest in each for each in missing.values())]

    def rows_for(digest: str) -> dict[_Decodings, Row]:
        decodings: dict[Preprocess, readers.Decoded] = {}
        wanting = (store for store in stores if digest in missing[store])
        return {each: each.make(each.decode(sample_of[digest], decodings)) for each in wanting}

    errors: dict[str, str] = {}
    began, done = time.monotonic(), 0
    with progress("Reading images", len(todo)) as advance:
        for shard in shards(todo):
            made = dict(zip(shard, parallel_map(partial(_or_error, rows_for), shard), strict=True))
            errors |= {d: str(e) for d, e in made.items() if isinstance(e, UnreadableImage)}
            sound = {digest: rows for digest, rows in made.items() if isinstance(rows, dict)}
            for store in stores:
                store.add({digest: rows[store] for digest, rows in sound.items() if store in rows})
            advance(len(shard))
            done += len(shard)
            if watch:
                watch((time.monotonic() - began) * (len(todo) / done - 1), len(images))
    return errors


def _or_error(work: Callable[[Item], Result], item: Item) -> Result | UnreadableImage:
    try:
        return work(item)
    except UnreadableImage as error:
        return error
