"""Locks on files, which the system releases when their holder dies."""

from pathlib import Path

from filelock import BaseFileLock, FileLock


def file_lock(file: Path, timeout: float = -1) -> BaseFileLock:
    """A private lock. On a file system without locks, taking it is an OSError."""
    return FileLock(file, timeout, mode=0o600, fallback_to_soft=False)
