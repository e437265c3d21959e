"""Cutting any timm model into stages."""

from collections.abc import Iterator
from typing import Any

import torch
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn
from torch.nn import functional

_CONTAINERS = ("features", "stages", "blocks", "layers")


def cut(model: Any, size: int) -> tuple[list[nn.Module], nn.Module]:
    """The model's stages, and what pools the last one's output.

    A model that is no plain sequence of its children makes one stage.
    """
    if type(model) is VisionTransformer:
        blocks = list(model.blocks)
        model.blocks = nn.Sequential()
        return [_Tokens(model), *blocks], TokenPool(model.num_prefix_tokens, model.norm)
    probe = torch.linspace(-1, 1, 3 * size * size).view(1, 3, size, size)
    with torch.no_grad():
        names = _sequence(model, probe, model.forward_features(probe))
    if not names:
        return [_Whole(model)], _Head(model)
    units = [unit for name in names for unit in _units(name, getattr(model, name))]
    for name in names:
        setattr(model, name, nn.Identity())
    has_blocks = any(map(_is_block, units[1:]))
    stages: list[list[nn.Module]] = [[]]
    for before, unit in zip([None, *units], units, strict=False):
        starts = _is_block(unit) if has_blocks else isinstance(before, nn.MaxPool2d)
        if starts and stages[-1]:
            stages.append([])
        stages[-1].append(unit)
    return [nn.Sequential(*stage) for stage in stages], _Head(model)


class TokenPool(nn.Module):
    """A transformer's class token, beside the mean of its patch tokens."""

    def __init__(self, prefix: int, norm: nn.Module) -> None:
        super().__init__()
        self.prefix, self.norm = prefix, norm

    def forward(self, tokens: Tensor) -> Tensor:
        """N × features."""
        tokens = self.norm(tokens.float())
        patches = tokens[:, self.prefix :].mean(dim=1)
        return torch.cat([tokens[:, 0], patches], dim=1) if self.prefix else patches


class Tap(nn.Module):
    """An earlier stage's output, averaged over the image and brought to unit size."""

    def forward(self, output: Tensor) -> Tensor:
        """N × channels."""
        channels_first = output.ndim == 4 and output.shape[2] == output.shape[3]
        places = (2, 3) if channels_first else tuple(range(1, output.ndim - 1))
        mean = output.float().mean(dim=places)
        return functional.layer_norm(mean, mean.shape[1:])


class _Whole(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> Tensor:
        return self.model.forward_features(images)


class _Tokens(_Whole):
    def forward(self, images: Tensor) -> Tensor:
        model = self.model
        return model.norm_pre(model._pos_embed(model.patch_embed(images)))


class _Head(_Whole):
    def forward(self, output: Tensor) -> Tensor:
        return self.model.forward_head(output, pre_logits=True)


def _sequence(model: nn.Module, hidden: Tensor, expected: Tensor) -> list[str]:
    """The first children, if applying them in turn gives just what the model's own code gives."""
    names = []
    for name, child in model.named_children():
        try:
            hidden = child(hidden)
        except (RuntimeError, TypeError, NotImplementedError, ValueError, AssertionError):
            break
        names.append(name)
        if not isinstance(hidden, Tensor):
            break
        if hidden.shape == expected.shape and torch.equal(hidden, expected):
            return names
    return []


def _units(name: str, child: nn.Module) -> Iterator[nn.Module]:
    if name in _CONTAINERS and isinstance(child, nn.Sequential):
        yield from child
    else:
        yield child


def _is_block(unit: nn.Module) -> bool:
    return sum(isinstance(each, nn.Conv2d | nn.Linear) for each in unit.modules()) > 1
