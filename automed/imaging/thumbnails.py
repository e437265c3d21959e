"""A small summary of each image, the same under every recipe: enough to group and audit a set."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from automed.arrays import Array
from automed.imaging.preprocessing import as_bytes, grey, resized
from automed.imaging.rendering import Rendered, evenly_spaced
from automed.imaging.scales import Levels, shared_range, with_scales
from automed.plugin.volume import Display
from automed.recipe.data import Preprocess

VERSION = 3
"""Part of the cache's keys. Raise it when `summarise` comes to give anything else."""
SIDE = 64
SLICES = 8
"""How many of a volume's slices are kept."""
STORED = ("slices", "tint", "facts", "format", "levels")
"""The arrays that `summarise` gives."""

_MOST_LABELS = 64
_FEW_LABELS = 4
_LEAST_EVEN_SHARE = 0.75
_JPEG_RINGING = 24
_LEAST_TWO_TONE_SHARE = 0.97


@dataclass(frozen=True)
class Thumbnails:
    """Arrays with a row for each sample."""

    digests: Array
    grey: Array
    """64 × 64 grey bytes, of a volume's middle slice."""
    slices: Array
    """Each row is an array of its own, of up to 8 slices × 64 × 64. An image has one."""
    tints: Array
    """8 × 8 × 3 bytes."""
    shapes: Array
    """Height, width, channels and slices."""
    formats: Array
    levels: Array
    """Each row is a list, of the `Levels` of each of its sequences."""
    blank: Array
    """Whether all of a sample's pixels are the same."""
    mask_like: Array
    """Whether a sample has a few values only, as a segmentation mask has."""
    features: Array
    """A fixed network's description. It has no columns where that network did not run."""

    def __len__(self) -> int:
        return len(self.digests)

    def __getitem__(self, rows: Array) -> "Thumbnails":
        return Thumbnails(*(getattr(self, field.name)[rows] for field in fields(self)))

    def __add__(self, other: "Thumbnails") -> "Thumbnails":
        shared = min(self.features.shape[1], other.features.shape[1])
        both = [replace(each, features=each.features[:, :shared]) for each in (self, other)]
        names = (field.name for field in fields(self))
        return Thumbnails(*(np.concatenate([getattr(each, n) for each in both]) for n in names))

    def as_shown(self, views: Sequence[str], options: Preprocess) -> "Thumbnails":
        """The thumbnails with `grey` on a model's window or scale, and not on each one's own."""
        images = list(zip(views, self.levels, strict=True))
        options, greys = with_scales(options, images), self.grey.copy()
        for row, (view, levels) in enumerate(images):
            own = levels[middle := len(levels) // 2]
            if ends := shared_range(own, options, view=view, sequence=middle):
                values = np.interp(greys[row], (0, 255), own.range)
                greys[row] = as_bytes(Display(*ends).show(values))
        return replace(self, grey=greys)

    @classmethod
    def of(cls, digests: Iterable[str], summaries: Iterable[Mapping[str, Array]]) -> "Thumbnails":
        """The thumbnails, from a row of `summarise` for each sample."""
        rows = list(summaries)
        slices = np.fromiter((row["slices"] for row in rows), object, len(rows))
        middles = [each[len(each) // 2] for each in slices]
        facts = np.array([row["facts"] for row in rows], int).reshape(-1, 6)
        blank, mask_like = facts[:, 4:].T.astype(bool)
        levels = ([Levels(*each) for each in json.loads(row["levels"].tobytes())] for row in rows)
        return cls(
            digests=np.array(list(digests), str),
            grey=np.array(middles, np.uint8).reshape(-1, SIDE, SIDE),
            slices=slices,
            tints=np.array([row["tint"] for row in rows], np.uint8).reshape(-1, 8, 8, 3),
            shapes=facts[:, :4],
            formats=np.array([row["format"].tobytes().decode() for row in rows], str),
            levels=np.fromiter(levels, object, len(rows)),
            blank=blank,
            mask_like=mask_like,
            features=np.zeros((len(rows), 0), np.float16),
        )


def summarise(rendered: Rendered) -> dict[str, Array]:
    """One sample's row of the thumbnails."""
    slices = rendered.slices
    small = [resized(slices[place], SIDE) for place in evenly_spaced(len(slices), SLICES)]
    mask_like = _is_mask_like(slices)
    blank = mask_like and all((each == slices[0][0, 0]).all() for each in slices)
    shape = (*np.atleast_3d(slices[0]).shape, len(slices))
    return {
        "slices": np.stack([as_bytes(grey(each)) for each in small]),
        "tint": as_bytes(np.atleast_3d(resized(small[len(small) // 2], 8)) * np.ones(3)),
        "facts": np.array([*shape, blank, mask_like]),
        "format": np.frombuffer(rendered.format.encode(), np.uint8),
        "levels": np.frombuffer(json.dumps(rendered.levels).encode(), np.uint8),
    }


def _is_mask_like(slices: Sequence[Array]) -> bool:
    """A few values in even patches, or black and white with the ringing that JPEG adds."""
    some_rows = (each[:: max(len(each) // 32, 1)] for each in slices)
    values = np.concatenate([as_bytes(grey(rows)).ravel() for rows in some_rows])
    counts = np.bincount(values, minlength=256)
    levels = np.count_nonzero(counts)
    even = np.mean(values[1:] == values[:-1]) if len(values) > 1 else 1
    black, white = counts[:_JPEG_RINGING].sum(), counts[-_JPEG_RINGING:].sum()
    between = len(values) - black - white
    return bool(
        levels <= _FEW_LABELS
        or (levels <= _MOST_LABELS and even >= _LEAST_EVEN_SHARE)
        or (between < white and black + white >= _LEAST_TWO_TONE_SHARE * len(values))
    )
