"""Where a model of pooled features looked, whatever its classifier.

A linear stand-in is fitted to the classifier's answers between the image's features and the
training clusters. A place's effect is that stand-in's gradient times how far the place's
activations are from the image's mean ones. The map is the size of the effects, for the answer or
against it, over the later half of each network. One late stage alone would not do: a transformer
has by then gathered what it found into its class token.
"""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from torch import Tensor
from torch.nn import functional

from automed.arrays import Array
from automed.encoders.devices import full_float32
from automed.encoders.embedding import Bags
from automed.model.model import Model
from automed.plugin.network import Network
from automed.plugin.patch_layout import as_grid

_PROBES = 192
_LEAST_SIDE = 4
_BLUR = 0.05
"""The blur, as a share of the side. Neighbouring patches share their effects almost at random."""


@full_float32()
def gradient_map(
    model: Model, pixels: Sequence[Array], directions: Sequence[Array], side: int
) -> Array:
    """Side × side in [0, 1]: where one slice moves each encoder's features along its direction."""
    total = torch.zeros(side, side)
    for encoder, view, direction in zip(model.encoders, pixels, directions, strict=True):
        for grid in _effects(encoder.network, encoder.runtime.images([view]), direction):
            squares = (grid.cpu() * grid.numel()).square()[None, None]
            total += functional.interpolate(squares, (side, side), mode="bilinear")[0, 0]
    heat = np.sqrt(gaussian_filter(total.numpy(), _BLUR * side))
    heat = np.maximum(heat - np.median(heat), 0)
    return heat / max(heat.max(), 1e-12)


def directions_for(
    model: Model, image: Sequence[Bags], *, codes: Tensor, answer: Array
) -> list[Array]:
    """For each encoder, the change in an image's features that strengthens the answer."""
    features = [each.features[0] for each in image]
    outliers, rng = model.outliers, np.random.default_rng(0)
    ends = np.cumsum([len(each) for each in features])[:-1]
    here = (np.concatenate(features) - outliers.mean) / outliers.scale
    toward = outliers.centres[rng.integers(len(outliers.centres), size=_PROBES)] - here
    steps = toward * rng.uniform(0, 1.2, (_PROBES, 1))
    steps[0] = 0
    probes = ((here + steps) * outliers.scale + outliers.mean).astype(np.float32)
    alone = image[0].sizes.repeat(_PROBES, axis=0)
    bags = [Bags(each, alone) for each in np.split(probes, ends, axis=1)]
    outputs = model.outputs(bags, codes.expand(_PROBES, -1))
    odds = model.target.objective.evidence(outputs, answer)
    steps -= steps.mean(axis=0)
    gram = steps @ steps.T
    ridge = (1e-3 * np.trace(gram) + 1e-9) * np.eye(_PROBES)
    slope = steps.T @ np.linalg.solve(gram + ridge, odds - odds.mean())
    return np.split((slope / outliers.scale).astype(np.float32), ends)


def _effects(network: Network, image: Tensor, direction: Array) -> list[Tensor]:
    """Each place's effect, for the later half of the stages whose grids are fine enough."""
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
    fine = [output for output in outputs if as_grid(output).shape[1] >= _LEAST_SIDE]
    if not (late := fine[len(fine) // 2 :]):
        return []
    places = (as_grid(output.detach())[0] for output in late)
    gradients = (as_grid(each)[0] for each in torch.autograd.grad(score, late))
    return [
        (gradient * (values - values.mean(dim=(0, 1)))).sum(dim=2)
        for values, gradient in zip(places, gradients, strict=True)
    ]
