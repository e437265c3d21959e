"""Items of the arrays in an .npz file, as MedMNIST ships them."""

import functools
import math
import shutil
import threading
import weakref
import zipfile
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
    frames = values if _is_volume(values.shape) else values[np.newaxis]
    return Volume(frames, modality="picture", freedom="none")


def item_values(file: Path, item: tuple[str, int]) -> Array:
    """The item as it is stored."""
    status = file.stat()
    with _unpacking:
        array = _unpacked(file, item[0], (status.st_mtime_ns, status.st_size))
        return array.item(item[1])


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


def _is_volume(shape: tuple[int, ...]) -> bool:
    return len(shape) - (shape[-1] == 3 and len(shape) > 2) == 3


class _Unpacked:
    """An array in a nameless temporary file, since the larger sets do not fit in memory."""

    def __init__(self, file: Path, name: str) -> None:
        with zipfile.ZipFile(file) as archive, archive.open(f"{name}.npy") as stream:
            self._shape, self._fortran, self._dtype = array_header(stream)
            check_images(self._shape, self._dtype)
            self._store = temporary_file()
            weakref.finalize(self, self._store.close)
            shutil.copyfileobj(stream, self._store)
        self._store.flush()

    def item(self, index: int) -> Array:
        order: Any = "F" if self._fortran else "C"
        mapped = np.memmap(self._store, self._dtype, "r", shape=self._shape, order=order)
        return np.array(mapped[index], order="C")


@functools.lru_cache(maxsize=6)
def _unpack(file: Path, name: str, version: tuple[int, int]) -> _Unpacked | Exception:
    """The array or, so that a damaged one is not unpacked again for every item, the failure."""
    try:
        return _Unpacked(file, name)
    except OSError:
        raise
    except Exception as error:
        return error


def _unpacked(file: Path, name: str, version: tuple[int, int]) -> _Unpacked:
    if isinstance(array := _unpack(file, name, version), Exception):
        raise array.with_traceback(None)
    return array
