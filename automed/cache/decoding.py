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
from automed.errors import AutomedError, UnreadableImage
from automed.imaging import preprocessing, readers, thumbnails
from automed.imaging.thumbnails import Thumbnails
from automed.ingest.manifest import Sample
from automed.machine import cores, parallel_map
from automed.progress import progress
from automed.recipe.data import Preprocess

_SHARD_BYTES = 2e8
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
    Their digests are of the content alone, which finds copies. Those of the images cover the masks
    too, and key the cache. `options` says whether a mask must be readable.
    """

    def digests(sample: Sample) -> tuple[str, str]:
        content, masks = readers.sample_digest(sample), _or_error(readers.mask_digest, sample)
        if isinstance(masks, UnreadableImage) and options.crop == "mask":
            raise masks
        has_masks = masks and isinstance(masks, str)
        return content, key(content, masks, versions=False) if has_masks else content

    both = parallel_map(partial(_or_error, digests), samples)
    content_of = {each[1]: each[0] for each in both if isinstance(each, tuple)}
    digested = [each[1] if isinstance(each, tuple) else each for each in both]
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
    summaries = store.read(images.digests, *thumbnails.STORED)
    return images, Thumbnails.of(map(content_of.__getitem__, images.digests), summaries), errors


def shards(items: Sequence[Item], size: int = SHARD) -> Iterator[Sequence[Item]]:
    """The items, a shard at a time."""
    return (items[start : start + size] for start in range(0, len(items), size))


def _decode(
    images: Images, stores: Sequence[_Decodings], watch: Watch | None = None
) -> dict[str, str]:
    """Fill the first store, and the others where that is cheap. Returns the errors by digest."""
    sample_of = dict(zip(images.digests, images.samples, strict=True))
    missing = {store: set(store.missing(images.digests)) for store in stores}
    todo = [digest for digest in sample_of if any(digest in each for each in missing.values())]

    def rows_for(digest: str) -> dict[_Decodings, Row]:
        decodings: dict[Preprocess, readers.Decoded] = {}
        rows = {}
        for store in (each for each in stores if digest in missing[each]):
            decoded = store.decode(sample_of[digest], decodings)
            rows[store] = store.make(decoded)
            if len(decoded.views) > 1 and len(stores) > 2:
                break  # a volume is too large to keep at several sizes in case they are wanted
        return rows

    errors: dict[str, str] = {}
    held: dict[str, dict[_Decodings, Row]] = {}
    began, done, room = time.monotonic(), 0, SHARD
    with progress("Reading images", len(todo)) as advance:
        while some := todo[done : done + (room - len(held) if done else 2 * cores())]:
            made = dict(zip(some, parallel_map(partial(_or_error, rows_for), some), strict=True))
            errors |= {d: str(e) for d, e in made.items() if isinstance(e, UnreadableImage)}
            held |= {digest: rows for digest, rows in made.items() if isinstance(rows, dict)}
            advance(len(some))
            done += len(some)
            arrays = (a for rows in held.values() for row in rows.values() for a in row.values())
            usual = sum(each.nbytes for each in arrays) / max(len(held), 1)
            room = int(np.clip(_SHARD_BYTES // (usual + 1), cores(), SHARD))
            if len(held) >= room or done == len(todo):
                for store in stores:
                    store.add(
                        {digest: rows[store] for digest, rows in held.items() if store in rows}
                    )
                held.clear()
                if watch:
                    watch((time.monotonic() - began) * (len(todo) / done - 1), len(images))
    return errors


def _or_error(work: Callable[[Item], Result], item: Item) -> Result | UnreadableImage:
    try:
        return work(item)
    except UnreadableImage as error:
        return error
