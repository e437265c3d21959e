"""The masks of a study with labels, cached: where each lesion is, and its measurements."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from automed.arrays import Array
from automed.cache.decoding import Decodings, Images, or_error
from automed.cache.keys import key
from automed.cache.shards import Row
from automed.cache.store import Cache
from automed.cohort.cases import Case
from automed.imaging.files import Opened, mask_digest
from automed.imaging.masks import mask_on
from automed.imaging.measurements import measure
from automed.imaging.preprocessing import prepare
from automed.imaging.rendering import render_mask
from automed.recipe.data import Preprocess

_VERSION = 1
_SIDE = 48


class Lesion(NamedTuple):
    """The whole region that one image's masks mark."""

    shares: Array
    """Slices × side × side of bytes, over the slices that a network is shown."""
    measurements: Array


class LesionStore(Decodings):
    """A `Lesion` for each image that has masks."""

    def __init__(self, cache: Cache, options: Preprocess) -> None:
        options = options.model_copy(update={"clahe": False, "flips": False, "scales": {}})

        def make(opened: Opened) -> Row:
            mask = mask_on(opened, options, as_one=True) > 0
            slices = render_mask(opened, mask.view(np.uint8), options)
            shares = prepare(slices, _SIDE, options)[..., 0]
            return Lesion(shares, np.array(measure(opened, mask, options)))._asdict()

        super().__init__(cache, "masks", key(_VERSION, options), options=options, make=make)
        self.errors: dict[str, str] = {}
        """The errors of the masks that could not be read, by the image's path."""

    def lesions(self, cases: Sequence[Case]) -> list[list[Lesion | None]]:
        """The lesion in each of each case's images. None where a mask is missing or unreadable."""
        images = self.images(cases)
        errors = self.errors_in_filling(images)
        pairs = list(zip(images.samples, images.digests, strict=True))
        self.errors |= {sample.path: errors[digest] for sample, digest in pairs if digest in errors}
        sound = {sample.path: digest for sample, digest in pairs if digest not in errors}
        rows = zip(sound, self.read(sound.values(), *Lesion._fields), strict=True)
        found = {path: Lesion(**row) for path, row in rows}
        return [[found.get(sample.path) for sample in case.samples] for case in cases]

    @staticmethod
    def images(cases: Sequence[Case]) -> Images:
        """The images with masks, under new digests: their own miss a mask told by its pixels."""
        pairs = [p for c in cases for p in zip(c.samples, c.digests, strict=True) if p[0].masks]
        digests = (key(digest, str(or_error(mask_digest, sample))) for sample, digest in pairs)
        return Images(tuple(sample for sample, _ in pairs), tuple(digests))
