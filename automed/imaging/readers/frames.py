"""A volume's frames are kept as they were stored, and are shown one at a time."""

import os
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import IO, Any, overload

import numpy as np
from numpy.typing import NDArray

from automed.errors import UnusableCache
from automed.folders import cache_folder

Shades = NDArray[np.float32]

BYTES_IN_MEMORY = 2**29


@dataclass(frozen=True)
class Views(Sequence[Shades]):
    """Views that are made when they are asked for, and are not kept."""

    make: Callable[[int], Shades]
    keys: Sequence[int]
    """What `make` is given for each view."""
    name: str = "An image"
    """What messages call the sample."""

    def __len__(self) -> int:
        return len(self.keys)

    def __iter__(self) -> Iterator[Shades]:
        return map(self.make, self.keys)

    @overload
    def __getitem__(self, place: int) -> Shades: ...
    @overload
    def __getitem__(self, place: slice) -> "Views": ...
    def __getitem__(self, place: int | slice) -> "Shades | Views":
        if isinstance(place, slice):
            return replace(self, keys=self.keys[place])
        return self.make(self.keys[place])

    def then(self, change: Callable[[Shades], Shades]) -> "Views":
        """These views, each with one more change."""
        return replace(self, make=lambda key: change(self.make(key)))


class FrameStore:
    """Frames by their numbers: in memory up to `BYTES_IN_MEMORY`, and the rest on disk."""

    def __init__(self) -> None:
        self._held: dict[int, NDArray[Any]] = {}
        self._spilled: dict[int, tuple[int, tuple[int, ...], np.dtype[Any]]] = {}
        self._bytes = 0
        self._file: IO[bytes] | None = None
        self._seeking = threading.Lock()

    def __setitem__(self, number: int, frame: NDArray[Any]) -> None:
        if frame.dtype == np.float64:  # views have no more precision than this
            frame = frame.astype(np.float32)
        self._bytes += frame.nbytes
        if self._bytes <= BYTES_IN_MEMORY or not self._held:
            self._held[number] = frame
            return
        if self._file is None:
            self._file = temporary_file()
            weakref.finalize(self, self._file.close)
        self._spilled[number] = self._file.seek(0, os.SEEK_END), frame.shape, frame.dtype
        self._file.write(np.ascontiguousarray(frame).data)

    def __getitem__(self, number: int) -> NDArray[Any]:
        if self._file is None or number in self._held:
            return self._held[number]
        start, shape, dtype = self._spilled[number]
        with self._seeking:
            self._file.seek(start)
            content = self._file.read(int(np.prod(shape)) * dtype.itemsize)
        return np.frombuffer(content, dtype).reshape(shape)


def temporary_file() -> IO[bytes]:
    """In the cache if that can be written, since the system's folder may lie in memory."""
    try:
        return tempfile.TemporaryFile(dir=cache_folder())
    except (OSError, UnusableCache):
        return tempfile.TemporaryFile()
