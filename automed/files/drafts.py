"""Temporary folders: what we write appears whole or not at all, and none outlasts its process."""

import errno
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from automed.errors import NO_ROOM, UnusableCache
from automed.files.folders import cache_folder, temporary_path
from automed.files.locks import file_lock

PREFIX = ".automed-"
_LOCK, _CONTENT = "lock", "draft"
_SECONDS_TO_SPARE_A_DRAFT_WITH_NO_LOCK = 86400


@contextmanager
def replacing(file: Path) -> Iterator[Path]:
    """A file to write, which takes the place of `file` only if the block ends without an error."""
    if file.exists() and not file.is_file():  # a pipe or a device
        yield file
        return
    if file.exists() and not os.access(file, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(file))
    target = file.resolve()
    with draft_folder(target.parent, of=file) as folder:
        draft = folder / target.name
        yield draft
        with draft.open("r+b") as written:
            os.fsync(written.fileno())  # some file systems report a full disk only now
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


@contextmanager
def draft_folder(parent: Path, *, of: Path) -> Iterator[Path]:
    """A private folder in `parent` for the block's length. Errors in it name `of` instead."""
    remove_abandoned_drafts(parent)
    try:
        hidden = Path(tempfile.mkdtemp(prefix=PREFIX, dir=parent))
    except OSError as error:
        error.filename = str(of)
        raise
    lock = file_lock(hidden / _LOCK)
    try:
        try:
            lock.acquire()
        except (OSError, NotImplementedError):  # a file system without locks
            (hidden / _LOCK).unlink(missing_ok=True)
        (hidden / _CONTENT).mkdir()
        yield hidden / _CONTENT
    except OSError as error:
        if error.errno in NO_ROOM and Path(error.filename or hidden).is_relative_to(hidden):
            error.filename = str(of)
        raise
    finally:
        shutil.rmtree(hidden / _CONTENT, ignore_errors=True)
        lock.release()
        shutil.rmtree(hidden, ignore_errors=True)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A draft folder in the cache, where a cluster's workers see it, or else among the system's."""
    with ExitStack() as stack:
        try:
            folder = stack.enter_context(draft_folder(cache_folder(), of=cache_folder()))
        except (OSError, UnusableCache):
            folder = stack.enter_context(draft_folder(temporary_path(), of=temporary_path()))
        yield folder


def remove_abandoned_drafts(parent: Path) -> int:
    """Remove what killed processes left in a folder, for it may name patients. Returns bytes."""
    freed = 0
    for hidden in parent.glob(f"{PREFIX}*"):
        with suppress(OSError, NotImplementedError):  # it is live, another user's, or just gone
            if _is_abandoned(hidden):
                size = sum(file.lstat().st_size for file in hidden.rglob("*") if file.is_file())
                shutil.rmtree(hidden)
                freed += size
    return freed


def _is_abandoned(hidden: Path) -> bool:
    if not re.fullmatch(r"\w{8}", hidden.name.removeprefix(PREFIX)):
        return False
    if (hidden / _CONTENT).exists() and (hidden / _LOCK).exists():  # the lock is taken first
        with file_lock(hidden / _LOCK, timeout=0):
            return True
    return time.time() - hidden.stat().st_mtime > _SECONDS_TO_SPARE_A_DRAFT_WITH_NO_LOCK
