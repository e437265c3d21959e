"""The volume that a reader gives: values in their own units, where they lie, and what they are."""

import math
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import IO, Any, Literal

import numpy as np

from automed.arrays import Array
from automed.errors import Refusal, UnusableCache
from automed.files.folders import cache_folder

MAX_PIXELS = 80_000_000
MAX_FRAMES = 10_000
MAX_VOXELS = 4_000_000_000
MAX_SEQUENCES = 16
BYTES_IN_MEMORY = 2**29


@dataclass(frozen=True, eq=False)
class Display:
    """A window, or a look-up table, over the values from `black` to `white`."""

    black: float
    white: float
    sigmoid: bool = False
    greys: Array | None = None
    """From 0 to 1, for each whole value from `black` on."""

    def show(self, values: Array) -> Array:
        """The values as float32 from 0 to 1. What is not a number, as outside a mask, is 0."""
        if self.greys is not None:
            places = values.astype(np.int32)
            places -= int(self.black)
            return self.greys[np.clip(places, 0, len(self.greys) - 1, out=places)]
        pixels = np.array(values, dtype=np.float32, order="C")
        if self.black:
            pixels -= np.float32(self.black)
        if self.white > self.black:
            pixels /= np.float32(self.white - self.black)
        if self.sigmoid:
            pixels = (np.tanh(2 * pixels - 1) + 1) / 2
        if values.dtype.kind == "f":
            pixels[np.isnan(pixels)] = 0
        return np.clip(pixels, 0, 1, out=pixels)


@dataclass(frozen=True, eq=False)
class Volume:
    """An image or a scan. A picture is a volume of one slice."""

    values: Array
    """Slices × rows × columns, with any red, green and blue last. Rows × columns is one slice."""
    affine: Array | None = None
    """4 × 4, from a value's three indices to millimetres towards the patient's right, front and
    head, as in nibabel. Without one, the slices are shown as they are."""
    modality: str = ""
    """DICOM's code, such as "CT", "MR" or "PT", or "picture" for mere brightness. If it is blank,
    the values tell."""
    _: KW_ONLY
    is_placed: bool = True
    """False if the affine gives only sizes or directions, so that no mask can be placed by it."""
    depths: Array | None = None
    """Where each slice lies along the first axis, in the affine's steps, if not at 0, 1, 2, …"""
    freedom: Literal["cut", "turn", "none"] = "cut"
    """How the volume may be shown: cut in any plane, its own frames only turned, or neither."""
    display: Display | None = None
    """How the file asks to be shown."""
    is_inverse: bool = False
    """Whether low values are white."""
    array_axes: tuple[int, ...] | None = None
    """The order of the axes in the array that users load from such a file, as for `transpose`."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "values", np.asarray(self.values))
        if self.values.ndim == 2:
            object.__setattr__(self, "values", self.values[np.newaxis])
        if self.affine is not None:
            object.__setattr__(self, "affine", np.asarray(self.affine, float))

    @property
    def shape(self) -> tuple[int, ...]:
        """The slices, rows and columns."""
        return self.values.shape[:3]


def check_size(slices: int, rows: int, columns: int, *, sequences: int = 1) -> None:
    """Refuse an image that is past a limit. Ask before decoding, so that this costs nothing."""
    if min(slices, rows, columns, sequences) < 1:
        raise Refusal("holds no pixels. Export it again.")
    if sequences > MAX_SEQUENCES:
        raise Refusal(
            f"holds {sequences} volumes, past the limit of {MAX_SEQUENCES} sequences. Save those "
            "that matter, or a map that is made from them."
        )
    if rows * columns > MAX_PIXELS:
        raise Refusal(
            f"has {columns:,} × {rows:,} pixels, past the limit of {MAX_PIXELS:,}. "
            "Scale it down, or cut it into tiles."
        )
    if slices > MAX_FRAMES or sequences * slices * rows * columns > MAX_VOXELS:
        raise Refusal(
            f"has {sequences * slices:,} frames of {columns:,} × {rows:,}, past the limit of "
            f"{MAX_FRAMES:,} frames or {MAX_VOXELS:,} voxels. Save a part of it."
        )


def stacked(
    slices: Iterable[Array], shape: Sequence[int], *, places: Sequence[int] | None = None
) -> Array:
    """Slices as one array, which lies in a temporary file if it is large.

    Args:
        slices: Decoded one at a time. None is asked for until the limits are checked.
        shape: How many there are, and their rows and columns.
        places: Where each belongs, if not in the order that they come in.
    """
    check_size(*shape[:3])
    values: Any = None
    for place, each in zip(places or range(shape[0]), slices, strict=True):
        dtype = np.result_type(each.dtype, (each if values is None else values).dtype)
        dtype = np.dtype(np.float32) if dtype == np.float64 else dtype  # which is ample
        if shape[0] == 1:
            values = each[np.newaxis].astype(dtype, copy=False)
            continue
        if values is None or dtype != values.dtype:
            narrower, values = values, _zeros((shape[0], *each.shape), dtype)
            if narrower is not None:
                values[...] = narrower
        values[place] = each
    return values


def _zeros(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    if math.prod(shape) * dtype.itemsize <= BYTES_IN_MEMORY:
        return np.zeros(shape, dtype)
    with temporary_file() as file:
        # Written out, so that a full disk is an error here and no crash later.
        file.writelines([bytes(math.prod(shape[1:]) * dtype.itemsize)] * shape[0])
        file.flush()
        return np.asarray(np.memmap(file, dtype, "r+", shape=shape))


def temporary_file() -> IO[bytes]:
    """A temporary file, in the cache if that is writable: the system's folder may lie in memory."""
    try:
        return tempfile.TemporaryFile(dir=cache_folder())
    except (OSError, UnusableCache):
        return tempfile.TemporaryFile()
