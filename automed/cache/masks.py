"""Cached summaries and grids, made from images with their masks."""

import json
from collections.abc import Sequence

import numpy as np

from automed.cache.decoding import Decodings
from automed.cache.keys import key
from automed.cache.shards import Row
from automed.cache.store import Cache
from automed.imaging.files import Opened
from automed.imaging.grids import Geometry, image_on, shares_on
from automed.imaging.mask_summaries import MaskSummary, summarise_mask, with_white_as_255
from automed.plugin.decoder import Grid
from automed.recipe.data import Preprocess

_VERSION = 1


class MaskSummaries(Decodings):
    """A `MaskSummary` for each image."""

    def __init__(self, cache: Cache, options: Preprocess, structures: Sequence[str]) -> None:
        plain = options.plain.model_copy(update={"planes": options.planes})

        def make(opened: Opened) -> Row:
            summary = summarise_mask(opened, plain, structures)
            return {"summary": np.frombuffer(json.dumps(summary).encode(), np.uint8)}

        name = key(_VERSION, plain, list(structures))
        super().__init__(cache, "masks", name, options=options, make=make)

    def summaries(self, digests: Sequence[str]) -> list[MaskSummary]:
        """The mask summaries of some images that the store holds."""
        rows = (row["summary"].tobytes() for row in self.read(digests, "summary"))
        return with_white_as_255([MaskSummary(*json.loads(each)) for each in rows])


class GridStore(Decodings):
    """Each `image` and its `mask` on a decoder's grid, with the channels and structures first."""

    def __init__(
        self,
        cache: Cache,
        options: Preprocess,
        *,
        grid: Grid,
        channels: int,
        structures: Sequence[str],
    ) -> None:
        def make(opened: Opened) -> Row:
            geometry = Geometry.of(opened, options)
            shape = grid.shape(geometry.shape, geometry.orientation.spacing)
            return {
                "image": image_on(opened, options, shape=shape, channels=channels),
                "mask": shares_on(geometry.mask(options, structures), len(structures), shape),
            }

        name = key(_VERSION, options, grid, channels, list(structures))
        super().__init__(cache, "pixels", name, options=options, make=make)
