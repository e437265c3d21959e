"""A small summary of each image: enough to group and audit a set without a network."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields

import numpy as np

from automed.arrays import Array
from automed.data.preprocessing import as_bytes, grey, resized
from automed.data.readers import Decoded

SIDE = 64


@dataclass(frozen=True)
class Thumbnails:
    """Arrays with a row for each sample."""

    digests: Array
    grey: Array
    """64 × 64 grey bytes, of a volume's middle slice."""
    tints: Array
    """8 × 8 × 3 bytes."""
    shapes: Array
    """Height, width, channels and views."""
    formats: Array
    windowed: Array
    """Whether the recipe's CT window applied."""

    def __len__(self) -> int:
        return len(self.digests)

    def __getitem__(self, rows: Array) -> "Thumbnails":
        return Thumbnails(*(getattr(self, field.name)[rows] for field in fields(self)))

    def __add__(self, other: "Thumbnails") -> "Thumbnails":
        names = (field.name for field in fields(self))
        return Thumbnails(*(np.concatenate([getattr(self, n), getattr(other, n)]) for n in names))

    @classmethod
    def of(cls, digests: Iterable[str], summaries: Iterable[Mapping[str, Array]]) -> "Thumbnails":
        """The survey of what `summarise` gave."""
        rows = list(summaries)
        thumbnails, tints, shapes, windowed = (
            np.array([row[name] for row in rows])
            for name in ("thumbnail", "tint", "shape", "windowed")
        )
        formats = np.array([row["format"].tobytes().decode() for row in rows])
        return cls(np.array(list(digests)), thumbnails, tints, shapes, formats, windowed.ravel())


def summarise(decoded: Decoded) -> dict[str, Array]:
    """One sample's row of a survey."""
    view = decoded.views[len(decoded.views) // 2]
    small = resized(view, SIDE)
    return {
        "thumbnail": as_bytes(grey(small)),
        "tint": as_bytes(np.atleast_3d(resized(small, 8)) * np.ones(3)),
        "shape": np.array([*np.atleast_3d(view).shape, len(decoded.views)]),
        "format": np.frombuffer(decoded.format.encode(), np.uint8),
        "windowed": np.array([decoded.windowed]),
    }
