"""Decoding each image once, into the cache: its summary, and its pixels at each size needed."""

import time
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from automed import imaging
from automed.arrays import Array, grouped
from automed.cache.keys import key
from automed.cache.shards import SHARD, Row, ShardStore
from automed.cache.store import Cache
from automed.errors import AutomedError, UnreadableImage
from automed.imaging import preprocessing, thumbnails
from automed.imaging.files import Opened, mask_digest, open_sample, sample_digest
from automed.imaging.formats import readers
from automed.imaging.rendering import evenly_spaced, render
from automed.imaging.scales import Levels
from automed.imaging.thumbnails import Thumbnails
from automed.ingest.manifest import Sample
from automed.process.machine import cores, parallel_map
from automed.process.progress import progress
from automed.recipe.data import Preprocess

_SHARD_BYTES = 2e8
Item = TypeVar("Item")
Result = TypeVar("Result")
Watch = Callable[[float, int], None]
"""A callback given, after each shard, the seconds of reading to come and the number of images."""
Prefetch = Callable[[Sequence[tuple[str, Sequence[Levels]]]], Sequence["Decodings"]]
"""Gives the stores to fill in the same pass, from the views and levels of a few of the images."""
_PROBES = 3


@dataclass(frozen=True)
class Images:
    """Samples, with the digests of their content."""

    samples: tuple[Sample, ...] = ()
    digests: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.samples)

    @property
    def contents(self) -> list[str]:
        """The digests of just their files and masks, whatever their views."""
        return [digest.partition("-")[0] for digest in self.digests]

    def __getitem__(self, rows: Sequence[int] | Array) -> "Images":
        return Images(tuple(self.samples[r] for r in rows), tuple(self.digests[r] for r in rows))

    def without(self, digests: Container[str]) -> "Images":
        return self[[row for row, digest in enumerate(self.digests) if digest not in digests]]

    def __add__(self, other: "Images") -> "Images":
        return Images(self.samples + other.samples, self.digests + other.digests)


class Decodings(ShardStore):
    """A store of something made from opened images."""

    def __init__(
        self,
        cache: Cache,
        step: str,
        name: str,
        *,
        options: Preprocess,
        make: Callable[[Opened], Row],
    ) -> None:
        super().__init__(cache, step, key(imaging.VERSION, name, readers(options.readers)))
        self.options, self.make = options, make
        self.opening = key(options.readers)
        """Stores for which this is the same can share an opened sample."""

    def fill(self, images: Images) -> None:
        """Decode the images that are not in the cache yet."""
        if errors := self.errors_in_filling(images):
            raise AutomedError("\n".join(errors.values()))

    def errors_in_filling(self, images: Images) -> dict[str, str]:
        """Fill the store, passing over the images that fail. Returns their errors by digest."""
        return _decode(images, [self])


class PixelStore(Decodings):
    """Preprocessed images of one size."""

    def __init__(self, cache: Cache, size: int, options: Preprocess) -> None:
        def make(opened: Opened) -> Row:
            return {"views": preprocessing.prepare(render(opened, options).slices, size, options)}

        name = key(size, {option: value for option, value in options if option != "flips"})
        super().__init__(cache, "pixels", name, options=options, make=make)

    def slices(self, digests: Sequence[str]) -> list[Array]:
        """For each sample, slices × size × size × channels of bytes."""
        return [row["views"] for row in self.read(digests, "views")]


def read_thumbnails(
    cache: Cache,
    samples: Sequence[Sample],
    options: Preprocess,
    prefetch: Prefetch | None = None,
    watch: Watch | None = None,
    *,
    needs_masks: bool = False,
) -> tuple[Images, Thumbnails, dict[str, str]]:
    """The readable samples, their thumbnails, and the errors of the others by path.

    Thumbnails are read in the default way, so that no recipe changes a group or a fingerprint.
    Their digests are of the content alone, which finds copies. Those of the images cover the masks
    and the view too, and key the cache.
    """

    def digests(sample: Sample) -> tuple[str, str]:
        content, masks = sample_digest(sample), or_error(mask_digest, sample)
        if isinstance(masks, UnreadableImage) and (needs_masks or options.crop == "mask"):
            raise masks
        has_masks = masks and isinstance(masks, str)
        whole = key(content, masks, versions=False) if has_masks else content
        return content, f"{whole}-{key(sample.view, versions=False)[:8]}" if sample.view else whole

    def summary(opened: Opened) -> Row:
        return thumbnails.summarise(render(opened, plain))

    both = parallel_map(partial(or_error, digests), samples)
    content_of = {each[1]: each[0] for each in both if isinstance(each, tuple)}
    digested = [each[1] if isinstance(each, tuple) else each for each in both]
    found = [row for row, digest in enumerate(digested) if isinstance(digest, str)]
    images, plain = Images(tuple(samples), tuple(map(str, digested)))[found], options.plain
    store = Decodings(cache, "survey", key(thumbnails.VERSION, plain), options=plain, make=summary)
    stores = {each.name: each for each in prefetch(_probed(images, store))} if prefetch else {}
    broken = _decode(images, [store, *stores.values()], watch)
    errors = {
        sample.path: str(digest) if isinstance(digest, UnreadableImage) else broken[digest]
        for sample, digest in zip(samples, digested, strict=True)
        if isinstance(digest, UnreadableImage) or digest in broken
    }
    images = images.without(broken)
    summaries = store.read(images.digests, *thumbnails.STORED)
    return images, Thumbnails.of(map(content_of.__getitem__, images.digests), summaries), errors


def _probed(images: Images, store: Decodings) -> list[tuple[str, Sequence[Levels]]]:
    """A few images of each view mostly give the scale that the development cases will."""
    by_view = grouped((sample.view, row) for row, sample in enumerate(images.samples)).values()
    probes = images[[rows[at] for rows in by_view for at in evenly_spaced(len(rows), _PROBES)]]
    probes = probes.without(store.errors_in_filling(probes))
    seen = Thumbnails.of(probes.digests, store.read(probes.digests, *thumbnails.STORED))
    return [(sample.view, own) for sample, own in zip(probes.samples, seen.levels, strict=True)]


def shards(items: Sequence[Item], size: int = SHARD) -> Iterator[Sequence[Item]]:
    """The items, a shard at a time."""
    return (items[start : start + size] for start in range(0, len(items), size))


def _decode(
    images: Images, stores: Sequence[Decodings], watch: Watch | None = None
) -> dict[str, str]:
    """Fill the first store, and the others where that is cheap. Returns the errors by digest."""
    sample_of = dict(zip(images.digests, images.samples, strict=True))
    missing = {store: set(store.missing(images.digests)) for store in stores}
    todo = [digest for digest in sample_of if any(digest in each for each in missing.values())]

    def rows_for(digest: str) -> dict[Decodings, Row]:
        shared: dict[str, Opened] = {}
        rows = {}
        for store in (each for each in stores if digest in missing[each]):
            if store.opening not in shared:
                shared[store.opening] = open_sample(sample_of[digest], store.options.readers)
            rows[store] = store.make(opened := shared[store.opening])
            if min(opened.volumes[0].shape) > 1 and len(stores) > 2:
                break  # a volume is too large to keep at several sizes in case they are wanted
        return rows

    errors: dict[str, str] = {}
    held: dict[str, dict[Decodings, Row]] = {}
    began, done, room = time.monotonic(), 0, SHARD
    with progress("Reading images", len(todo)) as advance:
        while some := todo[done : done + (room - len(held) if done else 2 * cores())]:
            made = dict(zip(some, parallel_map(partial(or_error, rows_for), some), strict=True))
            errors |= {d: str(e) for d, e in made.items() if isinstance(e, UnreadableImage)}
            held |= {digest: rows for digest, rows in made.items() if isinstance(rows, dict)}
            advance(len(some))
            done += len(some)
            arrays = (a for rows in held.values() for row in rows.values() for a in row.values())
            usual = sum(each.nbytes for each in arrays) / max(len(held), 1)
            room = int(np.clip(_SHARD_BYTES // (usual + 1), cores(), SHARD))
            if len(held) >= room or done == len(todo):
                for store in stores:
                    store.add({d: rows[store] for d, rows in held.items() if store in rows})
                held.clear()
                if watch:
                    watch((time.monotonic() - began) * (len(todo) / done - 1), len(images))
    return errors


def or_error(work: Callable[[Item], Result], item: Item) -> Result | UnreadableImage:
    """The result, or why the image cannot be read."""
    try:
        return work(item)
    except UnreadableImage as error:
        return error
