"""Cutting any timm model into stages."""

import copy
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn
from torch.nn import functional

_CONTAINERS = ("features", "stages", "blocks", "layers")
_STATISTICS: dict[str, Callable[[Tensor], Tensor]] = {
    "mean": lambda places: places.mean(dim=1),
    "max": lambda places: places.amax(dim=1),
    "min": lambda places: places.amin(dim=1),
    # The root of 0 has no gradient, and a channel can be constant.
    "std": lambda places: (places.var(dim=1, correction=0) + 1e-8).sqrt(),
}


def whole_patches(model: nn.Module, size: int) -> int:
    """The least side, from `size` up, at which the model's first convolution sees every pixel."""
    first = next((each for each in model.modules() if isinstance(each, nn.Conv2d)), None)
    if first is None or first.padding != (0, 0) or first.kernel_size[0] % first.stride[0]:
        return size  # it does not cut the image into patches
    return size + -size % first.stride[0]


def resize_input(stage: nn.Module, side: int) -> None:
    """Make a stage enlarge its images. A hook does it, which leaves the layers' names alone."""
    stage.register_forward_pre_hook(partial(_resized, side))


def _resized(side: int, stage: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    return functional.interpolate(inputs[0], (side, side), mode="bicubic")


@torch.no_grad()
def sequence(model: Any, size: int, *, perturb: bool) -> list[str]:
    """The first children, if applying them in turn gives just what the model's own code gives.

    `perturb` tries a copy whose constant parameters are changed. Many new layers are the identity
    until they are trained, and would seem to be no part of the sequence.
    """
    if type(model) is VisionTransformer:
        return []
    if perturb:
        model = copy.deepcopy(model)
        for each in model.parameters():
            if each.numel() and each.min() == each.max():
                each += torch.linspace(0.05, 0.1, each.numel()).view_as(each)
    hidden = torch.linspace(-1, 1, 3 * size * size).view(1, 3, size, size)
    expected, names = model.forward_features(hidden), []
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


def cut(model: Any, names: list[str]) -> tuple[list[nn.Module], nn.Module]:
    """The model's stages, and what pools the last one's output. `names` is its `sequence`.

    A model that is no plain sequence of its children makes one stage.
    """
    if type(model) is VisionTransformer:
        blocks = list(model.blocks)
        model.blocks = nn.Sequential()
        return [_Tokens(model), *blocks], TokenPool(model.num_prefix_tokens, model.norm)
    if not names:
        return [_Whole(model)], _Head(model)
    units: list[nn.Module] = []
    for name in names:
        child = getattr(model, name)
        units += child if name in _CONTAINERS and isinstance(child, nn.Sequential) else [child]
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
        tokens = self.norm(tokens.float())
        patches = tokens[:, self.prefix :].mean(dim=1)
        return torch.cat([tokens[:, 0], patches], dim=1) if self.prefix else patches


class Tap(nn.Module):
    """An earlier stage's output, averaged over the image and brought to unit size."""

    def forward(self, output: Tensor) -> Tensor:
        channels_first = output.ndim == 4 and output.shape[2] == output.shape[3]
        places = (2, 3) if channels_first else tuple(range(1, output.ndim - 1))
        mean = output.float().mean(dim=places)
        return functional.layer_norm(mean, mean.shape[1:])


class Statistics(nn.Module):
    """A stage's output, summed up over its patches or places, after any class token.

    Tokens first go through the network's last norm, if `pool` has it. Otherwise each statistic is
    brought to unit size.
    """

    def __init__(self, names: Sequence[str], pool: nn.Module) -> None:
        super().__init__()
        self.names = names
        self.prefix = pool.prefix if isinstance(pool, TokenPool) else None
        # A copy, so that fine-tuning later stages leaves a frozen stage's features alone.
        self.norm = copy.deepcopy(pool.norm) if isinstance(pool, TokenPool) else None

    def forward(self, output: Tensor) -> Tensor:
        """N × features: the class token, and then each statistic of every channel."""
        tokens = output.float()
        if output.ndim == 4:
            channels_first = output.shape[2] == output.shape[3]
            tokens = tokens.flatten(2).transpose(1, 2) if channels_first else tokens.flatten(1, 2)
        if self.norm is not None:
            tokens = self.norm(tokens)
        prefix = before_square(tokens.shape[1]) if self.prefix is None else self.prefix
        found = [tokens[:, 0]] if prefix else []
        found += [_STATISTICS[name](tokens[:, prefix:]) for name in self.names]
        if self.norm is None:
            found = [functional.layer_norm(each, each.shape[1:]) for each in found]
        return torch.cat(found, dim=1)


def before_square(tokens: int) -> int:
    """How many tokens come before the largest square of patches that so many can hold."""
    return tokens - math.isqrt(tokens) ** 2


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


def _is_block(unit: nn.Module) -> bool:
    return sum(isinstance(each, nn.Conv2d | nn.Linear) for each in unit.modules()) > 1
