"""Features of cases' images, with or without the cache. They are kept for each slice, unpooled."""

from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from automed.arrays import Array
from automed.cache.decoding import Images, PixelStore
from automed.cache.features import FeatureStore, PatchStore
from automed.cache.keys import key
from automed.cache.shards import SHARD
from automed.cache.workspace import Workspace
from automed.cohort.cases import Case
from automed.encoders import forward
from automed.encoders.activations import Activations, mean_slices
from automed.encoders.compiling import fastest_in
from automed.encoders.devices import Runtime
from automed.encoders.encoder import Encoder, title_of
from automed.imaging.preprocessing import prepare
from automed.imaging.rendering import Rendered
from automed.plugin.patch_layout import side_by_side
from automed.plugin.patches import Patches
from automed.recipe.data import Preprocess

_VERSION = 1


@dataclass(frozen=True)
class Bags:
    """The features of some cases, with a row for each image or slice, case after case."""

    features: Array
    sizes: Array
    """Cases × views: how many rows each has."""
    patches: Patches | None = None
    """The cases' patches, if they were asked for."""
    slices: Sequence[int] = ()
    """How many rows each image has, where the bags come straight from an encoder."""
    outlines: str = ""
    """If the patches end with an outline, what tells it from others in the cache."""

    @classmethod
    def of(
        cls,
        features: Array,
        slices: Sequence[int],
        cases: Sequence[Case],
        patches: Patches | None = None,
    ) -> "Bags":
        """Bags from the rows of the cases' samples, and the number that each sample has."""
        counts = iter(slices)
        sizes = [[sum(islice(counts, samples)) for samples in case.views] for case in cases]
        return cls(features, np.array(sizes), patches, slices)

    @classmethod
    def joined(cls, each: Sequence["Bags"]) -> "Bags":
        """Several encoders' features and patches of the same cases, side by side."""
        if len(each) == 1:
            return each[0]
        grids, cases = [bags.patches for bags in each if bags.patches], range(len(each[0].sizes))

        def read(case: int) -> Array:
            return side_by_side([torch.from_numpy(own[case]) for own in grids]).numpy()

        patches = Patches(read, cases) if len(grids) == len(each) else None
        return replace(each[0], features=np.hstack([b.features for b in each]), patches=patches)

    def patch_tensors(self) -> Iterator[Tensor]:
        """Each case's patches as a batch of one, read in turn."""
        return (torch.from_numpy(case)[None] for case in self.patches or ())

    def __getitem__(self, cases: Array) -> "Bags":
        if len(cases) == len(self.sizes) and (cases == np.arange(len(cases))).all():
            return self
        features = self.features[rows_of(cases, self.sizes.sum(axis=1))]
        return Bags(features, self.sizes[cases], self.patches and self.patches.take(cases))


def rows_of(cases: Array, counts: Array) -> Array:
    """The places of some cases' rows, where the cases lie in order and have `counts` rows."""
    starts, own = (np.cumsum(counts) - counts)[cases], counts[cases]
    return np.repeat(starts - (np.cumsum(own) - own), own) + np.arange(own.sum())


def images_of(cases: Sequence[Case]) -> Images:
    """All the images of some cases, case after case."""
    samples = tuple(sample for case in cases for sample in case.samples)
    return Images(samples, tuple(digest for case in cases for digest in case.digests))


@dataclass(frozen=True)
class Embedder:
    """Embeds the images that the cache lacks. The encoder is asked for only if there are any."""

    work: Workspace
    encoder: Callable[[], Encoder]
    identity: str
    """The key that the features are stored under."""
    pixels: PixelStore
    runtime: Runtime
    flips: bool
    patches: bool = False
    """Whether the pass keeps the patches too. They are of the images as they are, unmirrored."""

    @classmethod
    def of(
        cls, work: Workspace, encoder: Encoder, options: Preprocess, patches: bool = False
    ) -> "Embedder":
        """The embedder whose features are stored under the digest of the encoder's weights."""
        return cls(
            work,
            encoder=lambda: encoder,
            identity=encoder.identities[-1],
            pixels=PixelStore(work.cache, encoder.backbone.size, options),
            runtime=encoder.runtime,
            flips=encoder.flips,
            patches=patches,
        )

    def store(self, mirrored: bool) -> FeatureStore:
        """The store of the embedder's features."""
        name = key(_VERSION, self.identity, self.pixels.name, self.runtime, mirrored)
        return self.work.features(name)

    @property
    def patch_store(self) -> PatchStore:
        """The store of the embedder's patches."""
        return self.work.patches(self.store(mirrored=False).name)

    def missing(self, digests: Sequence[str], mirrored: bool) -> list[str]:
        """The distinct images that need a pass through the network, in order."""
        lacking = set(self.store(mirrored).missing(digests))
        if self.patches and not mirrored:
            lacking.update(self.patch_store.missing(digests))
        return [digest for digest in dict.fromkeys(digests) if digest in lacking]

    def bags(self, cases: Sequence[Case], keep: bool = True) -> Bags:
        """The cases' features. Without `keep`, they are not stored."""
        images, patches = images_of(cases), None
        features, slices = self._features(images, mirrored=False, keep=keep)
        if self.flips:
            features = (features + self._features(images, mirrored=True, keep=keep)[0]) / 2
        if self.patches:
            patches = Patches.of_bytes(self.patch_store.read, [case.digests for case in cases])
        return Bags.of(features, slices, cases, patches)

    def _features(self, images: Images, *, mirrored: bool, keep: bool) -> tuple[Array, list[int]]:
        """The features of all the images' slices, and the number of slices that each image has."""
        store, unstored = self.store(mirrored), dict[str, Array]()
        if missing := self.missing(images.digests, mirrored):
            wanted, new = set(missing), set(store.missing(missing))  # some lack only their patches
            rows = [row for row, digest in enumerate(images.digests) if digest in wanted]
            embed, size = self._embedding_pass(images[rows], mirrored)
            title, clock = f"Features from {title_of(self.encoder().backbone)}", self.work.clock
            save = store.add if keep else unstored.update
            for made in forward.in_shards(embed, missing, size=size, title=title, clock=clock):
                save({digest: own for digest, own in made.items() if digest in new})
        if not unstored:
            return store.read(images.digests), store.slices(images.digests)
        unstored |= store.stream([digest for digest in images.digests if digest not in unstored])
        features = [unstored[digest] for digest in images.digests]
        return np.concatenate(features), [len(each) for each in features]

    def _embedding_pass(
        self, images: Images, mirrored: bool
    ) -> tuple[Callable[[Sequence[str]], list[Array]], int]:
        """The function that embeds, from stored activations or pixels, and its shard's size."""
        encoder, runtime, patches = self.encoder(), self.runtime, self.patches and not mirrored
        found = [] if mirrored or patches else Activations.stored(self.work, encoder, self.pixels)

        def from_activations(some: Sequence[str]) -> list[Array]:
            rows = found[0].rows(some)
            return forward.embed_activations(encoder.network, rows, found[0].stop, runtime)

        if found and found[0].fill(images):
            return from_activations, found[0].shard
        with self.work.clock.step("read"):
            self.pixels.fill(images)
        network = fastest_in(self.work, encoder, patches=patches)

        def whole(some: Sequence[str]) -> list[Array]:
            if not patches:
                return forward.embed(network, self.pixels.slices(some), runtime, mirrored)
            features, grids = forward.embed_with_patches(network, self.pixels.slices(some), runtime)
            self.patch_store.add(dict(zip(some, grids, strict=True)))
            return features

        return whole, max(round(SHARD / mean_slices(self.pixels, images)), 1)


@dataclass(frozen=True)
class FeatureExtractor:
    """The part of a model that comes before any head."""

    preprocess: Preprocess
    encoders: Sequence[Encoder]

    @property
    def with_patches(self) -> Container[int]:
        """The places of the encoders whose patches are needed."""
        return ()

    def pixels(self, rendered: Rendered) -> list[Array]:
        """One sample's preprocessed slices, for each encoder."""
        sizes = [encoder.backbone.size for encoder in self.encoders]
        slices, options = rendered.slices, self.preprocess
        at = {size: prepare(slices, size, options, on_all_cores=True) for size in set(sizes)}
        return [at[size] for size in sizes]

    def embed(self, pixels: Sequence[Sequence[Array]], cases: Sequence[Case]) -> list[Bags]:
        """Each encoder's features, from what `pixels` gave for each of the cases' samples."""
        by_encoder = zip(*pixels, strict=True)
        return [self._bags(place, samples, cases) for place, samples in enumerate(by_encoder)]

    def _bags(self, place: int, samples: Sequence[Array], cases: Sequence[Case]) -> Bags:
        encoder, patches = self.encoders[place], None
        network, runtime = encoder.network, encoder.runtime
        if place in self.with_patches:
            features, grids = forward.embed_with_patches(network, samples, runtime)
            of_samples = iter(grids)
            by_case = [list(islice(of_samples, sum(case.views))) for case in cases]
            patches = Patches.of_bytes(np.asarray, by_case)
        else:
            features = forward.embed(network, samples, runtime)
        rows = np.concatenate(features)
        if encoder.flips:
            rows = (
                rows + np.concatenate(forward.embed(network, samples, runtime, mirrored=True))
            ) / 2
        return Bags.of(rows, [len(each) for each in samples], cases, patches)
