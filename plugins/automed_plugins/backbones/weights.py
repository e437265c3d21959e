"""Finding and reading weights, for the bundled backbones."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import automed

if TYPE_CHECKING:
    from torch import Tensor, nn

Weights = Literal["pretrained", "none"] | Path
_HUB_FILE = "model.safetensors"


def downloaded(repository: str) -> Path | None:
    """A repository's weights, if they are on this machine."""
    import huggingface_hub

    with suppress(ValueError):  # no repository could have this name
        found = huggingface_hub.try_to_load_from_cache(repository, _HUB_FILE)
        return Path(found) if isinstance(found, str) else None
    return None


def hub_file(model: str) -> Path:
    """The published weights of a timm model. They are downloaded only the first time."""
    import huggingface_hub
    import timm

    repository = timm.models.get_pretrained_cfg_value(model, "hf_hub_id")
    if not repository:
        raise automed.AutomedError(f'"{model}" has no published weights. Set backbone.weights.')
    if file := downloaded(repository):
        return file
    try:
        return Path(huggingface_hub.hf_hub_download(repository, _HUB_FILE))
    except Exception as error:
        raise not_downloaded(f"huggingface.co/{repository}", error) from None


def not_downloaded(source: str, error: Exception) -> automed.AutomedError:
    """The error for weights that could not be fetched."""
    return automed.AutomedError(
        f"The weights could not be downloaded from {source} ({type(error).__name__}). Check the "
        "network. Without one, name a file in backbone.weights, or see Installing in the manual."
    )


def read(file: Path) -> dict[str, Tensor]:
    """The tensors in a safetensors or PyTorch file. No code in it runs."""
    import safetensors.torch
    import torch

    try:
        if file.suffix == ".safetensors":
            return safetensors.torch.load_file(file)
        saved = torch.load(file, map_location="cpu", weights_only=True)
        return dict(saved.get("state_dict", saved))
    except Exception as error:
        raise automed.AutomedError(
            f"{file} cannot be read as weights ({type(error).__name__}). Give a .safetensors file, "
            "or a .pth file that holds only a state dict."
        ) from None


def load(module: nn.Module, tensors: dict[str, Tensor], file: Path) -> None:
    """Fill every weight of the module. Spare tensors, such as an old head, are passed over."""
    wanted = {n: t for n, t in module.state_dict().items() if "num_batches_tracked" not in n}
    unfit = [n for n, t in wanted.items() if n not in tensors or tensors[n].shape != t.shape]
    if unfit:
        raise automed.AutomedError(
            f"{file} does not fit this network: {len(unfit)} of its {len(wanted)} tensors are "
            f'missing or of another shape, such as "{unfit[0]}". Check backbone.weights.'
        )
    module.load_state_dict({name: tensors[name] for name in wanted}, strict=False)
