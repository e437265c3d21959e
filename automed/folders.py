"""Where automed keeps what it can rebuild."""

import os
from pathlib import Path

import platformdirs

from automed.errors import UnusableCache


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
