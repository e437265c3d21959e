"""Where a model looked, whatever its classifier.

A linear stand-in is fitted to the classifier's answers between the image's features and the
training clusters. The map is that stand-in's gradient times the activations of a late stage.
"""

import math
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from automed.arrays import Array
from automed.cache.decoding import Images
from automed.cache.keys import key
from automed.cache.workspace import Workspace
from automed.data.preprocessing import prepare
from automed.data.readers import read_sample
from automed.model.model import Model
from automed.plugin.network import Network
from automed.storage import read_arrays, write_arrays

_PROBES = 192
_LEAST_SIDE = 4
_PICTURE_SIDE = 192


def illustrate(work: Workspace, model: Model, image: Images) -> tuple[Array, Array]:
    """The middle view of one sample, and its heat map, through the cache."""

    def build(draft: Path) -> None:
        options = model.preprocess
        decoded = read_sample(image.samples[0], options)
        middle = len(decoded.views) // 2
        views = [each[middle] for each in model.pixels(decoded)]
        features = [each[0] for each in model.cached_features(work, image)]
        picture = prepare(decoded.views[middle : middle + 1], _PICTURE_SIDE, options)[0]
        heat = heat_map(model, views, features, _PICTURE_SIDE)
        write_arrays(draft / "arrays.safetensors", {"picture": picture, "heat": heat})

    files = sorted(model.folder.glob("*.safetensors"))
    name = key(sys.modules[__name__], files, model.description, model.backbones, model.classifier,
               image.digests)  # fmt: skip
    arrays = read_arrays(work.cache.entry("heat_maps", name, build) / "arrays.safetensors")
    return arrays["picture"], arrays["heat"]


def heat_map(model: Model, pixels: Sequence[Array], features: Sequence[Array], side: int) -> Array:
    """Side × side in [0, 1]: the evidence for the predicted class in one view.

    `pixels` and `features` hold that view, and its sample's features, for each network.
    """
    total = torch.zeros(side, side)
    for network, view, direction in zip(
        model.networks, pixels, _directions(model, features), strict=True
    ):
        grid = _evidence(network, model.runtime.images([view]), direction).cpu()
        spread = functional.interpolate(grid[None, None], (side, side), mode="bicubic")[0, 0]
        total += spread * grid.numel()
    total = (total - total.median()).clamp(min=0)
    return (total / total.max().clamp(min=1e-12)).numpy()


def _directions(model: Model, features: Sequence[Array]) -> list[Array]:
    """For each network, the change in its features that makes the predicted class likelier."""
    familiar, rng = model.familiar, np.random.default_rng(0)
    ends = np.cumsum([len(each) for each in features])[:-1]
    here = (np.concatenate(features) - familiar.mean) / familiar.scale
    toward = familiar.centres[rng.integers(len(familiar.centres), size=_PROBES)] - here
    steps = toward * rng.uniform(0, 1.2, (_PROBES, 1))
    steps[0] = 0
    probes = ((here + steps) * familiar.scale + familiar.mean).astype(np.float32)
    verdicts = model.judge(np.split(probes, ends, axis=1))
    answers = verdicts.probabilities[:, verdicts.predicted[0]].clip(1e-6, 1 - 1e-6)
    odds = np.log(answers / (1 - answers))
    steps -= steps.mean(axis=0)
    gram = steps @ steps.T
    ridge = (1e-3 * np.trace(gram) + 1e-9) * np.eye(_PROBES)
    slope = steps.T @ np.linalg.solve(gram + ridge, odds - odds.mean())
    return np.split((slope / familiar.scale).astype(np.float32), ends)


def _evidence(network: Network, image: Tensor, direction: Array) -> Tensor:
    """The map at the last stage that has a grid fine enough and a say in the features."""
    outputs: list[Tensor] = []
    hooks = [
        stage.register_forward_hook(lambda _, given, output: outputs.append(output))
        for stage in network.stages
    ]
    try:
        with torch.enable_grad():
            features = network.features(image.requires_grad_())
            score = (features * torch.tensor(direction, device=image.device)).sum()
    finally:
        for hook in hooks:
            hook.remove()
    for output in reversed(outputs):
        [gradient] = torch.autograd.grad(score, output, retain_graph=True)
        grid = _as_grid((gradient * output).detach()[0])
        if len(grid) >= _LEAST_SIDE and grid.any():
            return grid
    return torch.zeros(1, 1)


def _as_grid(values: Tensor) -> Tensor:
    if values.ndim == 2:  # tokens × channels, after any class tokens
        side = math.isqrt(len(values))
        return values[-side * side :].sum(dim=1).view(side, side)
    if values.ndim == 3:
        return values.sum(dim=0 if values.shape[1] == values.shape[2] else 2)
    return torch.zeros(1, 1)
