"""Where automed keeps what it can rebuild."""

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    """The cache's folder, made if need be. Only its owner can enter what automed makes there."""
    chosen = os.environ.get("AUTOMED_CACHE")
    folder = Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("automed")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder.resolve()
