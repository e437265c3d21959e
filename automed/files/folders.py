"""The folders for the cache and for temporary files."""

import os
import tempfile
from pathlib import Path

import platformdirs

from automed.errors import UnusableCache

DOWNLOADS = "downloads"
"""The folder of named data sets, in the cache."""


def cache_path() -> Path:
    """The cache's path, whether or not it exists."""
    chosen = os.environ.get("AUTOMED_CACHE")
    folder = Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("automed")
    return folder.resolve()


def cache_folder() -> Path:
    """The cache's folder, made if need be. Only its owner can enter what automed makes there."""
    folder = cache_path()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise UnusableCache(folder, error.strerror) from None
    return folder


def temporary_path() -> Path:
    """The system's folder for temporary files."""
    return Path(tempfile.gettempdir()).resolve()
