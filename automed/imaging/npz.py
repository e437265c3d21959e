"""Items of the arrays in an .npz file, as MedMNIST ships them."""

import functools
import math
import shutil
import threading
import weakref
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import numpy as np

from automed.arrays import Array
from automed.errors import Refusal
from automed.plugin.volume import Volume, check_size, temporary_file

MAX_ARRAY_BYTES = 64 * 2**30
_unpacking = threading.Lock()


def read_item(file: Path, item: tuple[str, int]) -> Volume:
    """One image or volume."""
    values = item_values(file, item)
    if values.ndim > 2 and values.shape[-1] == 1:
        values = values[..., 0]
    is_colour = values.ndim > 2 and values.shape[-1] == 3
    frames = values if values.ndim - is_colour == 3 else values[np.newaxis]
    return Volume(frames, modality="picture", freedom="none")


def item_values(file: Path, item: tuple[str, int]) -> Array:
    """The item as it is stored."""
    status, (name, index) = file.stat(), item
    with _unpacking:
        mapper = _unpacked(file, name, (status.st_mtime_ns, status.st_size))
        if isinstance(mapper, Exception):
            raise mapper.with_traceback(None)
        return np.array(mapper()[index], order="C")


def array_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """An array's shape, whether it is in Fortran order, and its type."""
    if np.lib.format.read_magic(stream) == (1, 0):
        return np.lib.format.read_array_header_1_0(stream)
    return np.lib.format.read_array_header_2_0(stream)


def check_images(shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    """Refuse an array that is not a list of images or volumes within the limits."""
    one = shape[1:-1] if len(shape) > 3 and shape[-1] in (1, 3) else shape[1:]
    if dtype.kind not in "buif" or len(one) not in (2, 3):
        raise Refusal(
            f"holds {dtype} of shape {shape}, where numbers of shape N × H × W, N × H × W × 3 "
            "or N × D × H × W are needed."
        )
    if math.prod(shape) * dtype.itemsize > MAX_ARRAY_BYTES:
        raise Refusal(f"holds an array past the limit of {MAX_ARRAY_BYTES >> 30} GiB. Split it.")
    check_size(*(1, *one)[-3:])


@functools.lru_cache(maxsize=6)
def _unpacked(file: Path, name: str, version: tuple[int, int]) -> Callable[[], Array] | Exception:
    """A function that maps the array from a temporary file, for large sets don't fit in memory.

    A failure is returned, so that a damaged array is not unpacked again for every item.
    """
    try:
        with zipfile.ZipFile(file) as archive, archive.open(f"{name}.npy") as stream:
            shape, is_fortran, dtype = array_header(stream)
            check_images(shape, dtype)
            store, order = temporary_file(), "F" if is_fortran else "C"
            mapper = functools.partial(np.memmap, store, dtype, "r", shape=shape, order=order)
            weakref.finalize(mapper, store.close)
            shutil.copyfileobj(stream, store)
        store.flush()
    except OSError:
        raise
    except Exception as error:
        return error
    return mapper
