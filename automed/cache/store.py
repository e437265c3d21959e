"""The content-addressed cache.

An entry is a folder, `STEP/KEY`, or `STEP/table-KEY/KEY` for a shard of a Parquet table. It is
built as a draft and renamed when whole, with a manifest of checksums. The names of drafts and
manifests start with an underscore, so that Parquet's readers pass over them.

An entry's modification time says when it was last used, and a run holds a lock in `live/` for as
long as it lasts. So whatever was used since the oldest live run began is in use.
"""

import errno
import math
import os
import re
import shutil
import time
import uuid
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import Timeout

from automed.arrays import Array
from automed.errors import NO_ROOM, AutomedError, UnusableCache
from automed.files.drafts import remove_abandoned_drafts
from automed.files.folders import DOWNLOADS, cache_folder, temporary_path
from automed.files.locks import file_lock
from automed.files.storage import read_arrays, read_json, write_arrays, write_json
from automed.process.clock import Clock, OutOfTime

Arrays = Mapping[str, Array]
MANIFEST = "_manifest.json"
TABLE = "table-"
DEFAULT_LIMIT_GB = 20.0
_ARRAYS = "arrays.safetensors"
_HURRIED = "_hurried"
"""Lies in an entry that rests on hurried learning, and names the one run that may use it."""
_BUILDING = ".building"
"""Lies in a draft while it is built, so that only a process's death leaves it behind."""
_PASSING_TROUBLE = (KeyboardInterrupt, SystemExit, OutOfTime, OSError, MemoryError)
"""The errors that need not happen again, and so spare a draft's checkpoint."""
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)
_OWN_NAME = re.compile(rf"(_?draft-|{TABLE}|\d+-)?[0-9a-f]{{32}}([0-9a-f]{{8}})?(-[0-9a-f]{{32}})?")
STEPS = (
    "survey", "pixels", "pretraining", "activations", "training", "features", "patches",
    "pooling", "selection", "classifier", "audit", "search", "weights", "heat_maps",
    "masks", "decoder", "outlines", "outliers", "fingerprints", "figures",
)  # fmt: skip


class Cache:
    """Entries by step and key. Any number of processes may share its folder."""

    def __init__(self, folder: Path | None = None, run: str | None = None) -> None:
        self.folder, self.run = folder or cache_folder(), run or uuid.uuid4().hex
        self.clock = Clock()
        """The run's. Its count of hurries also rises with each use of a hurried entry."""
        self.built: list[Path] = []
        """The entries that this object built, in order."""
        self._verified: set[Path] = set()
        self._markers: set[Path] = set()

    def entry(self, step: str, name: str, build: Callable[[Path], Any]) -> Path:
        """The entry's folder. If it is absent or damaged, `build` fills a draft of it first.

        `build` may resume from a file in the draft named `resume*`. That survives a kill, Ctrl-C,
        a full disk and running out of time, but no error that would recur.
        """
        folder = self._private(step) / name
        if not self.is_sound(folder):
            with self._lock(name):
                if not self.is_sound(folder):
                    self._build(folder, build)
        self.clock.hurries += (folder / _HURRIED).exists()
        return folder

    def value(self, step: str, name: str, compute: Callable[[], Any]) -> Any:
        """An entry that is one JSON value."""
        folder = self.entry(step, name, lambda draft: write_json(draft / "value.json", compute()))
        return read_json(folder / "value.json")

    def arrays(self, step: str, name: str, compute: Callable[[], Arrays]) -> dict[str, Array]:
        """An entry that is some named arrays."""
        folder = self.entry(step, name, lambda draft: write_arrays(draft / _ARRAYS, compute()))
        return read_arrays(folder / _ARRAYS)

    def has(self, step: str, name: str) -> bool:
        """Whether a sound entry is there."""
        return self.is_sound(self.folder / step / name)

    def was_killed(self, step: str, name: str) -> bool:
        """Whether a process died while it built this entry, and nobody is building it now."""
        mark = self.folder / step / f"_draft-{name}" / _BUILDING
        if not mark.exists():
            return False
        try:
            with self._lock(name, timeout=0):
                return mark.exists()
        except Timeout:
            return False

    def is_sound(self, folder: Path) -> bool:
        """Whether an entry is there and undamaged. Asking marks it as in use."""
        try:
            with self._lock("eviction"):
                os.utime(folder)
            if folder not in self._verified:
                checksums = read_json(folder / MANIFEST)
                is_anothers = _HURRIED in checksums and (folder / _HURRIED).read_text() != self.run
                if is_anothers or checksums != _checksums(folder):
                    return False
        except (OSError, ValueError, TypeError):
            return False
        self._verified.add(folder)
        return True

    def discard(self, folder: Path) -> None:
        self._verified.discard(folder)
        shutil.rmtree(folder, ignore_errors=True)

    def discard_unless_shared(self, folders: Iterable[Path]) -> bool:
        """Remove entries, unless another run is live and may need them. Says whether it did."""
        with self._lock("eviction"):
            if self._live_runs().keys() - self._markers:
                return False
            for folder in folders:
                self.discard(folder)
        return True

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Keep what is used meanwhile from eviction, and keep the cache to its limit."""
        limit = size_limit()
        name = f"{int(time.time()) - 1}-{uuid.uuid4().hex}"
        marker = self.folder / "live" / name
        try:
            with ExitStack() as held:
                with self._lock("eviction"):
                    held.enter_context(self._lock(name, among="live"))
                self._markers.add(marker)
                self.shrink(limit)
                yield
        finally:
            if marker in self._markers:
                self._markers.remove(marker)
                marker.unlink(missing_ok=True)
                self.shrink(limit)

    def contents(self) -> dict[Path, int]:
        """Every entry, draft and table, with its size in bytes."""
        sizes = Counter[Path]()
        for folder, size in self._sizes().items():
            sizes[folder.parent if folder.parent.name.startswith(TABLE) else folder] += size
        return dict(sizes)

    def shrink(self, limit: float) -> int:
        """Remove entries that no live run uses, oldest first, down to `limit`. Returns bytes.

        The temporary files of killed runs go whatever the limit.
        """
        places = (self.folder, self.folder / DOWNLOADS, temporary_path())
        abandoned = sum(map(remove_abandoned_drafts, places))
        with self._lock("eviction"):
            sizes, ages = self._sizes(), {}
            for folder in sizes:
                with suppress(OSError):
                    ages[folder] = folder.stat().st_mtime
            in_use_since = min(self._live_runs().values(), default=math.inf)
            excess, freed = sum(sizes.values()) - limit, 0
            for folder in sorted(ages, key=ages.__getitem__):
                if freed >= excess or ages[folder] >= in_use_since:
                    break
                self.discard(folder)
                freed += sizes[folder]
            if in_use_since == math.inf:
                self._tidy()
        return abandoned + freed

    def _sizes(self) -> dict[Path, int]:
        """The bytes of every entry and draft, those in tables too."""
        sizes = {}
        for found in (each for step in STEPS for each in _own(self.folder / step)):
            for folder in _own(found) if found.name.startswith(TABLE) else [found]:
                with suppress(OSError):  # another run has just renamed or removed it
                    sizes[folder] = sum(file.stat().st_size for file in folder.iterdir())
        return sizes

    def _tidy(self) -> None:
        """Remove the locks and the empty tables, which only a live run needs."""
        for lock in _own(self.folder / "locks"):
            lock.unlink()
        for found in (each for step in STEPS for each in _own(self.folder / step)):
            if found.name.startswith(TABLE) and not any(found.iterdir()):
                found.rmdir()

    def _live_runs(self) -> dict[Path, int]:
        """Each live run's marker, and when the run began."""
        starts = {}
        for marker in _own(self.folder / "live"):
            try:
                with file_lock(marker, timeout=0):
                    pass
                marker.unlink(missing_ok=True)  # its run was killed
            except Timeout:
                starts[marker] = int(marker.name.partition("-")[0])
        return starts

    def _build(self, folder: Path, build: Callable[[Path], Any]) -> None:
        self.discard(folder)
        draft = folder.with_name(f"_draft-{folder.name}")
        draft.mkdir(mode=0o700, exist_ok=True)
        os.utime(draft)
        _keep_only_checkpoints(draft)
        try:
            (draft / _BUILDING).touch(0o600)
            hurries = self.clock.hurries
            build(draft)
            if self.clock.hurries > hurries:
                (draft / _HURRIED).write_text(self.run)
            write_json(draft / MANIFEST, _checksums(draft))
            for file in (*draft.glob("resume*"), draft / _BUILDING):
                file.unlink()
        except BaseException as error:
            if isinstance(error, _PASSING_TROUBLE) and any(draft.glob("resume*")):
                _keep_only_checkpoints(draft)
            else:
                self.discard(draft)
            if isinstance(error, OSError) and error.errno in NO_ROOM:
                error.filename = error.filename or str(folder)  # a failed write names no file
            raise
        for file in draft.iterdir():
            file.chmod(0o600)
        draft.rename(folder)
        self._verified.add(folder)
        self.built.append(folder)

    @contextmanager
    def _lock(self, name: str, *, among: str = "locks", timeout: float = -1) -> Iterator[None]:
        lock = file_lock(self._private(among) / name, timeout)
        with self._usable():
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def _private(self, name: str) -> Path:
        folder = self.folder
        for part in name.split("/"):
            with self._usable():
                (folder := folder / part).mkdir(mode=0o700, exist_ok=True)
        return folder

    @contextmanager
    def _usable(self) -> Iterator[None]:
        """Explain a folder that cannot be written or locked."""
        try:
            yield
        except (OSError, NotImplementedError) as error:
            number = getattr(error, "errno", errno.ENOSYS)
            if number is None or number in NO_ROOM:  # a lock is taken, or the disk is full
                raise
            cause = "its file system has no locks" if number in _NO_LOCKS else os.strerror(number)
            raise UnusableCache(self.folder, cause) from None


def size_limit() -> float:
    """The cache's limit in bytes."""
    text = os.environ.get("AUTOMED_CACHE_GB", DEFAULT_LIMIT_GB)
    try:
        return float(text) * 1e9
    except ValueError:
        raise AutomedError(f'AUTOMED_CACHE_GB is "{text}". Give a number, as in 20.') from None


def _own(folder: Path) -> list[Path]:
    """The files and folders that automed put here. The cache may hold a user's `training/` too."""
    return [each for each in folder.glob("*") if _OWN_NAME.fullmatch(each.name)]


def _keep_only_checkpoints(draft: Path) -> None:
    for file in set(draft.iterdir()) - set(draft.glob("resume*")):
        file.unlink()


def _checksums(folder: Path) -> dict[str, int]:
    files = set(folder.iterdir()) - {folder / MANIFEST, folder / _BUILDING, *folder.glob("resume*")}
    return {file.name: _crc32(file) for file in sorted(files)}


def _crc32(file: Path) -> int:
    """A checksum that finds damage as well as a cryptographic one does, and sooner."""
    checksum = 0
    with file.open("rb", buffering=0) as stream:
        while piece := stream.read(2**17):
            checksum = zlib.crc32(piece, checksum)
    return checksum
