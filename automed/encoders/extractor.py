"""From rendered images to features, with no cache."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from automed.arrays import Array
from automed.cohort.cases import Case
from automed.encoders.embedding import Bags
from automed.encoders.encoder import Encoder
from automed.encoders.forward import embed, embed_with_patches
from automed.imaging.preprocessing import prepare
from automed.imaging.rendering import Rendered
from automed.plugin.patches import Patches
from automed.recipe.data import Preprocess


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
            features, grids = embed_with_patches(network, samples, runtime)
            of_samples = iter(grids)
            by_case = [list(islice(of_samples, sum(case.views))) for case in cases]
            patches = Patches.of_bytes(np.asarray, by_case)
        else:
            features = embed(network, samples, runtime)
        rows = np.concatenate(features)
        if encoder.flips:
            rows = (rows + np.concatenate(embed(network, samples, runtime, mirrored=True))) / 2
        return Bags.of(rows, [len(each) for each in samples], cases, patches)
