"""Where automed keeps what it can rebuild."""

import os
import tempfile
from pathlib import Path

import platformdirs

from automed.errors import UnusableCache

DOWNLOADS = "downloads"
"""The folder of named data sets, in the cache."""


def cache_path() -> Path:
    """Where the cache is, or would be."""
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
