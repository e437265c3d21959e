"""Building a model of the transformers library, and cutting it into stages."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn

import automed
from automed_plugins.backbones import timm_stages
from automed_plugins.backbones.published import Published

SEQUENTIAL = (
    "clip_vision_model", "convnext", "convnextv2", "dinov2", "dinov2_with_registers", "resnet",
    "siglip_vision_model", "vit",
)  # fmt: skip
"""The architectures that are an embedding, a list of blocks and a norm, applied in turn."""


def create(own: Published, weights: Path | None) -> Any:
    """The network without its head, from the library's own code and never a repository's."""
    if own.architecture not in transformers.CONFIG_MAPPING:
        raise automed.AutomedError(
            f'transformers {transformers.__version__} has no architecture "{own.architecture}", '
            "and automed runs no code from a repository. Upgrade transformers, or choose another "
            "backbone.model."
        )
    config: Any = transformers.AutoConfig.for_model(own.architecture, **own.safe_arguments())
    kind: Any = transformers.MODEL_MAPPING.get(type(config), None)
    takes_images = getattr(kind, "main_input_name", None) == "pixel_values"
    if not takes_images or config.is_encoder_decoder or getattr(config, "num_channels", 3) != 3:
        raise automed.AutomedError(
            f'A "{own.architecture}" network is no encoder of three-channel images. Choose '
            "another backbone.model."
        )
    if hasattr(config, "mask_ratio"):  # a masked autoencoder would hide patches at random
        config.mask_ratio = 0.0
    if not weights:
        return transformers.AutoModel.from_config(config, trust_remote_code=False).eval()
    return _loaded(kind, config, weights)


def cut(model: Any, size: int) -> tuple[list[nn.Module], nn.Module]:
    """The model's stages, and what pools the last one's output. Most architectures make one."""
    side = timm_stages.whole_patches(model, size)
    stages: list[nn.Module] = [_Whole(model)]
    norm: nn.Module = nn.Identity()
    if model.config.model_type in SEQUENTIAL:
        children = dict(model.named_children())
        stem: list[nn.Module] = [_AnySize(children.get("embeddings") or children["embedder"])]
        stem += [children[name] for name in ("pre_layrnorm",) if name in children]
        blocks = next(each for each in model.modules() if isinstance(each, nn.ModuleList))
        stages = [nn.Sequential(*stem), *map(_Block, blocks)]
        norm = children.get("layernorm") or children.get("post_layernorm") or norm
    if side != size:
        timm_stages.resize_input(stages[0], side)
    with torch.no_grad():
        first = stages[0](torch.zeros(1, 3, size, size))
    if first.ndim == 4:
        return stages, nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), norm)
    prefix = timm_stages.before_square(first.shape[1])
    if len(stages) > 1:
        prefix = first.shape[1] - (side // model.config.patch_size) ** 2
    return stages, timm_stages.TokenPool(prefix, norm)


def _loaded(kind: Any, config: Any, weights: Path) -> Any:
    try:
        with _quiet():
            model, found = kind.from_pretrained(
                weights.parent,
                config=config,
                dtype=torch.float32,
                local_files_only=True,
                weights_only=True,
                output_loading_info=True,
            )
    except Exception as error:
        raise automed.AutomedError(
            f"{weights} cannot be read as this network's weights ({type(error).__name__}). "
            "Fetch it again, or choose another backbone.model."
        ) from None
    unused = ("pooler.", "num_batches_tracked", "mask_token")
    if missing := sorted(n for n in found["missing_keys"] if not any(u in n for u in unused)):
        raise automed.AutomedError(
            f'{weights} lacks {len(missing)} of the network\'s tensors, such as "{missing[0]}". '
            "Choose another backbone.model."
        )
    return model.eval()


@contextmanager
def _quiet() -> Iterator[None]:
    """Without the library's progress bar, and its list of the old head's tensors."""
    logging = transformers.logging
    level, had_bar = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if had_bar:
            logging.enable_progress_bar()


class _Block(nn.Module):
    """A module that is given one tensor, and those of `offered` that it has arguments for."""

    offered: tuple[tuple[str, Any], ...] = (("attention_mask", None),)

    def __init__(self, inner: nn.Module) -> None:
        super().__init__()
        taken = inspect.signature(inner.forward).parameters
        self.inner, self.options = inner, {k: v for k, v in self.offered if k in taken}

    def forward(self, hidden: Tensor) -> Any:
        return self.inner(hidden, **self.options)


class _AnySize(_Block):
    offered = (("interpolate_pos_encoding", True),)


class _Whole(_AnySize):
    def forward(self, hidden: Tensor) -> Tensor:
        return super().forward(hidden).last_hidden_state
