"""Published weights at a URL, kept where torch keeps them."""

from http.client import HTTPException
from pathlib import Path

from automed_plugins.backbones.weights import not_downloaded


def cached(url: str) -> Path | None:
    """The file of weights, if it is on this machine."""
    file = _place(url)
    return file if file.is_file() else None


def fetch(url: str) -> Path:
    """The file of weights. It is downloaded only the first time."""
    import torch

    if not (file := _place(url)).is_file():
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            torch.hub.download_url_to_file(url, str(file))
        except (OSError, HTTPException) as error:
            raise not_downloaded(url, error, folder_variable="TORCH_HOME") from None
    return file


def _place(url: str) -> Path:
    import torch

    return Path(torch.hub.get_dir(), "checkpoints", url.rpartition("/")[2])
