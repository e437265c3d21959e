"""What every reader shares: the request, the limits, and the scale from values to grey."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from automed.errors import AutomedError, suggestion
from automed.imaging.readers.frames import Shades
from automed.recipe.data import Window

ValueRange = tuple[float, float]

MAX_PIXELS = 80_000_000
MAX_FRAMES = 10_000
MAX_VOXELS = 4_000_000_000
MAX_VOXELS_AT_ONCE = 600_000_000

WINDOWS: dict[str, tuple[float, float]] = {
    "lung": (-600, 1500),
    "mediastinum": (50, 350),
    "abdomen": (40, 400),
    "liver": (30, 150),
    "brain": (40, 80),
    "stroke": (40, 40),
    "bone": (400, 1800),
}


class Refusal(Exception):
    """Why a file gives no image, in words that follow the file's name."""


@dataclass(frozen=True)
class Layout:
    """How a file's stored voxels became its views, so that a mask can be laid over them."""

    shape: tuple[int, ...]
    """The stored planes, rows and columns."""
    axes: tuple[int, ...] = (0, 1, 2)
    """The stored axes that run through the views, down and to the right."""
    signs: tuple[int, ...] = (1, 1, 1)
    """−1 where one of those is stored the other way round."""
    pixel: tuple[float, ...] = (1, 1)
    """A stored pixel's height and width in a view, in millimetres."""
    steps: NDArray[Any] | None = None
    """Where the stored axes point in the patient, if the file says."""
    centre: NDArray[Any] | None = None
    """Where a volume's middle lies in the patient, in millimetres, if the file says."""


@dataclass(frozen=True)
class Decoded:
    """What one sample looks like."""

    views: Sequence[Shades]
    """One for an image, several for a volume. Each is H × W or H × W × 3, from 0 to 1.

    A volume's views are made anew each time that they are asked for: take them one by one.
    """
    format: str
    windowed: bool = False
    """Whether the fixed CT window was applied. It is not, to anything but CT."""
    hounsfield: bool = False
    """Whether the values are CT's, so that a window applies if one is asked for."""
    frames: int = 1
    """How many slices there are in all, of which the views may be only some."""
    spacing: float | None = None
    """The millimetres between neighbouring slices, if the file says."""
    layout: Layout | None = None
    """None where the views are the pixels as they are stored."""


@dataclass(frozen=True)
class Request:
    """How much of a file is wanted, and through which window."""

    window: ValueRange | None = None
    """The Hounsfield units that become black and white."""
    slices: int | None = None
    flat: bool = False
    """Whether to refuse a volume."""
    at_once: bool = False
    """Whether all the views will be held in memory together."""
    version: int = 2
    """1 shows files as automed 0.1.0 did, for the models that were trained on that."""

    def choose(self, frames: int, height: int, width: int) -> list[int]:
        """The frames to show. Readers ask before they decode, so the limits cost nothing."""
        if min(frames, height, width) < 1:
            raise Refusal("holds no pixels. Export it again.")
        if height * width > MAX_PIXELS:
            raise Refusal(
                f"has {width:,} × {height:,} pixels, past the limit of {MAX_PIXELS:,}. "
                "Scale it down, or cut it into tiles."
            )
        if frames > MAX_FRAMES or frames * height * width > MAX_VOXELS:
            raise Refusal(
                f"has {frames:,} frames of {width:,} × {height:,}, past the limit of "
                f"{MAX_FRAMES:,} frames or {MAX_VOXELS:,} voxels. Save a part of it."
            )
        if self.flat and frames > 1:
            raise Refusal(f"is a volume of {frames} slices. Read it with automed.read_volume.")
        count = min(frames, self.slices or frames)
        if self.at_once and count * height * width > MAX_VOXELS_AT_ONCE:
            raise Refusal(
                f"would give more than the limit of {MAX_VOXELS_AT_ONCE:,} voxels at once. "
                "Ask for fewer slices."
            )
        # The middles of equal slabs: the first and last slices of a scan are often empty.
        return [(2 * slab + 1) * frames // (2 * count) for slab in range(count)]


def check_one_volume(volumes: int) -> None:
    """Refuse a file of several volumes, since no one of them can stand for the rest."""
    if volumes > 1:
        raise Refusal(f"holds {volumes} volumes, such as times or contrasts. Export one by itself.")


def window_range(window: Window | None) -> ValueRange | None:
    """The Hounsfield units at the two ends of a window."""
    if window is None:
        return None
    if isinstance(window, str) and window not in WINDOWS:
        raise AutomedError(f'There is no CT window "{window}". {suggestion(window, WINDOWS)}')
    centre, width = WINDOWS[window] if isinstance(window, str) else window
    if not width > 0:
        raise AutomedError(f"A CT window is (centre, width), with a width above 0, not {width}.")
    return centre - width / 2, centre + width / 2


class Extent:
    """The lowest and highest finite values of the frames seen so far."""

    def __init__(self) -> None:
        self._low, self._high = np.inf, -np.inf

    def add(self, values: NDArray[Any]) -> None:
        """Take in one more frame."""
        if not values.size:
            return
        low, high = float(values.min()), float(values.max())
        if np.isfinite([low, high]).all():
            self._low, self._high = min(self._low, low), max(self._high, high)
        else:
            self.add(values[np.isfinite(values)])

    def is_empty(self) -> bool:
        """Whether no finite value was seen."""
        return self._low > self._high

    def full(self) -> ValueRange:
        """From the lowest value to the highest."""
        if self.is_empty():
            raise Refusal("has no pixel that is a finite number. Export it again.")
        return self._low, self._high

    def customary(self) -> ValueRange:
        """The range for a picture of more than 8 bits, whose file does not say what white is.

        Values that fill a customary range keep their brightness, so that a deeper copy of a
        picture looks like the original. Any others are stretched.
        """
        low, high = self.full()
        for white, enough in ((1, 0.1), (255, 128), (4095, 2048), (65535, 32768)):
            if low >= 0 and high <= white:
                return (0, white) if high - low >= enough or high == low else (low, high)
        return low, high


def shade(values: NDArray[Any], black: float, white: float) -> Shades:
    """The values on a scale from 0 to 1. What is not a number, as outside a mask, is 0."""
    pixels = np.array(values, dtype=np.float32, order="C")
    if black:
        pixels -= np.float32(black)
    if white > black:
        pixels /= np.float32(white - black)
    if values.dtype.kind == "f":
        pixels[np.isnan(pixels)] = 0
    return np.clip(pixels, 0, 1, out=pixels)


def inverted(view: Shades) -> Shades:
    """The view, changed in place, with black for white."""
    return np.subtract(1, view, out=view)
