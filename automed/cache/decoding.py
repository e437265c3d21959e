"""Decoding each image once, into the cache: its summary, and its pixels at each size needed."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from automed.cache.keys import key
from automed.cache.shards import SHARD, Row, Shelf
from automed.cache.store import Cache
from automed.data import preprocessing
from automed.data import readers as reading
from automed.data import thumbnails as survey
from automed.data.dataset import Sample
from automed.data.thumbnails import Survey
from automed.errors import AutomedError, UnreadableImage
from automed.machine import parallel_map
from automed.plugin.exhibits import Array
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


class _Decodings(Shelf):
    """A shelf of something made from decoded images."""

    def __init__(
        self,
        cache: Cache,
        step: str,
        name: str,
        options: Preprocess,
        make: Callable[[reading.Decoded], Row],
    ) -> None:
        super().__init__(cache, step, key(reading, preprocessing, name))
        self.reading = (options.window, options.slices)
        self.make = make


class Pixels(_Decodings):
    """Preprocessed images of one size."""

    def __init__(self, cache: Cache, size: int, options: Preprocess) -> None:
        def make(decoded: reading.Decoded) -> Row:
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


def survey_samples(
    cache: Cache,
    samples: Sequence[Sample],
    options: Preprocess,
    meanwhile: Sequence[Pixels] = (),
    watch: Watch | None = None,
) -> tuple[Images, Survey, dict[str, str]]:
    """The readable samples, their survey, and the errors of the others by path."""
    digested = parallel_map(partial(_or_error, reading.sample_digest), samples)
    found = [row for row, digest in enumerate(digested) if isinstance(digest, str)]
    images = Images(tuple(samples), tuple(map(str, digested)))[found]
    shelf = _Decodings(
        cache, "survey", key(survey, options.window, options.slices), options, survey.summarise
    )
    unique = {each.name: each for each in meanwhile}
    broken = _decode(images, [shelf, *unique.values()], watch)
    errors = {
        sample.path: str(digest) if isinstance(digest, UnreadableImage) else broken[digest]
        for sample, digest in zip(samples, digested, strict=True)
        if isinstance(digest, UnreadableImage) or digest in broken
    }
    images = images[[row for row, digest in enumerate(images.digests) if digest not in broken]]
    summaries = shelf.read(images.digests, "thumbnail", "tint", "shape", "format", "windowed")
    return images, Survey.of(images.digests, summaries), errors


def shards(items: Sequence[Item], size: int = SHARD) -> Iterator[Sequence[Item]]:
    """The items, a shard at a time."""
    return (items[start : start + size] for start in range(0, len(items), size))


def _decode(
    images: Images, shelves: Sequence[_Decodings], watch: Watch | None = None
) -> dict[str, str]:
    """Fill the shelves. Returns the errors by digest."""
    sample_of = dict(zip(images.digests, images.samples, strict=True))
    missing = {shelf: set(shelf.missing(images.digests)) for shelf in shelves}
    todo = [digest for digest in sample_of if any(digest in each for each in missing.values())]

    def rows_for(digest: str) -> dict[_Decodings, Row]:
        decodings: dict[object, reading.Decoded] = {}
        rows = {}
        for shelf in (each for each in shelves if digest in missing[each]):
            if shelf.reading not in decodings:
                decodings[shelf.reading] = reading.read_sample(sample_of[digest], *shelf.reading)
            rows[shelf] = shelf.make(decodings[shelf.reading])
        return rows

    errors: dict[str, str] = {}
    began, done = time.monotonic(), 0
    with progress("Reading images", len(todo)) as advance:
        for shard in shards(todo):
            made = dict(zip(shard, parallel_map(partial(_or_error, rows_for), shard), strict=True))
            errors |= {d: str(e) for d, e in made.items() if isinstance(e, UnreadableImage)}
            sound = {digest: rows for digest, rows in made.items() if isinstance(rows, dict)}
            for shelf in shelves:
                shelf.add({digest: rows[shelf] for digest, rows in sound.items() if shelf in rows})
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
