"""Where a model looked, whatever its classifier.

A linear stand-in is fitted to the classifier's answers between the image's features and the
training clusters. The map is that stand-in's gradient times the activations of a late stage.
"""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from automed.arrays import Array
from automed.cache.keys import key
from automed.cache.workspace import Workspace
from automed.data.cases import Case
from automed.data.preprocessing import prepare
from automed.data.readers import read_sample
from automed.encoders.embedding import Bags
from automed.model.model import Model, mean_features
from automed.plugin.network import Network
from automed.storage import read_arrays, write_arrays

_VERSION = 1
_PROBES = 192
_LEAST_SIDE = 4
_PICTURE_SIDE = 192


def illustrate(work: Workspace, model: Model, case: Case) -> tuple[Array, Array]:
    """The middle slice of a case, and its heat map, through the cache."""

    def build(draft: Path) -> None:
        decoded = read_sample(case.samples[0], model.preprocess)
        middle = len(decoded.views) // 2
        views = [each[middle] for each in model.pixels(decoded)]
        features = [mean_features([each])[0] for each in model.cached_features(work, [case])]
        picture = prepare(decoded.views[middle : middle + 1], _PICTURE_SIDE, model.preprocess)[0]
        heat = heat_map(model, views, features, _PICTURE_SIDE)
        write_arrays(draft / "arrays.safetensors", {"picture": picture, "heat": heat})

    networks = [(encoder.backbone, encoder.weights) for encoder in model.encoders]
    fitted = vars(model.head), model.calibration.description(), vars(model.outliers)
    name = key(_VERSION, networks, model.preprocess, fitted, case.digests)
    arrays = read_arrays(work.cache.entry("heat_maps", name, build) / "arrays.safetensors")
    return arrays["picture"], arrays["heat"]


def heat_map(model: Model, pixels: Sequence[Array], features: Sequence[Array], side: int) -> Array:
    """Side × side in [0, 1]: the evidence for the predicted class in one slice.

    `pixels` and `features` hold that slice, and its case's features, for each encoder.
    """
    total = torch.zeros(side, side)
    for encoder, view, direction in zip(
        model.encoders, pixels, _directions(model, features), strict=True
    ):
        grid = _evidence(encoder.network, encoder.runtime.images([view]), direction).cpu()
        spread = functional.interpolate(grid[None, None], (side, side), mode="bicubic")[0, 0]
        total += spread * grid.numel()
    total = (total - total.median()).clamp(min=0)
    return (total / total.max().clamp(min=1e-12)).numpy()


def _directions(model: Model, features: Sequence[Array]) -> list[Array]:
    """For each network, the change in its features that makes the predicted class likelier."""
    outliers, rng = model.outliers, np.random.default_rng(0)
    ends = np.cumsum([len(each) for each in features])[:-1]
    here = (np.concatenate(features) - outliers.mean) / outliers.scale
    toward = outliers.centres[rng.integers(len(outliers.centres), size=_PROBES)] - here
    steps = toward * rng.uniform(0, 1.2, (_PROBES, 1))
    steps[0] = 0
    probes = ((here + steps) * outliers.scale + outliers.mean).astype(np.float32)
    alone = np.ones(_PROBES, int)
    given = model.predict([Bags(each, alone) for each in np.split(probes, ends, axis=1)])
    answers = given.outputs[:, given.predicted[0]].clip(1e-6, 1 - 1e-6)
    odds = np.log(answers / (1 - answers))
    steps -= steps.mean(axis=0)
    gram = steps @ steps.T
    ridge = (1e-3 * np.trace(gram) + 1e-9) * np.eye(_PROBES)
    slope = steps.T @ np.linalg.solve(gram + ridge, odds - odds.mean())
    return np.split((slope / outliers.scale).astype(np.float32), ends)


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
