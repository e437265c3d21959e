"""Where a model looked, whatever its classifier.

A linear stand-in is fitted to the classifier's answers between the image's features and the
training clusters. A place's effect is that stand-in's gradient times how far the place's
activations are from the image's mean ones. The map is the size of the effects, for the answer or
against it, over the later half of each network. One late stage alone would not do: a transformer
has by then gathered what it found into its class token.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from torch import Tensor
from torch.nn import functional

from automed.arrays import Array
from automed.cache.keys import key
from automed.cache.workspace import Workspace
from automed.data.cases import Case
from automed.data.preprocessing import prepare
from automed.data.readers import Decoded, read_sample
from automed.encoders.devices import full_float32
from automed.encoders.embedding import Bags
from automed.model.model import Model
from automed.model.variables import codes_of
from automed.plugin.network import Network
from automed.storage import read_arrays, write_arrays

_VERSION = 2
_PROBES = 192
_LEAST_SIDE = 4
_PICTURE_SIDE = 192
_BLUR = 0.05
"""As a share of the side. Neighbouring patches share their effects almost at random."""


@dataclass(frozen=True)
class Illustration:
    """The image that spoke most for a case's answer, and where in it the model looked."""

    picture: Array
    heat: Array


@dataclass(frozen=True)
class KeyImage:
    """The image or slice that, judged alone, speaks most for what a model says of a case."""

    row: int
    """Its place among all the case's images and slices."""
    rows: int
    features: Sequence[Bags]
    """Its own, from each encoder."""
    codes: Tensor
    answer: Array
    """The outputs for the whole case."""

    @classmethod
    def of(
        cls, model: Model, features: Sequence[Bags], case: Case, codes: Tensor | None = None
    ) -> "KeyImage":
        """From each encoder's features of one case, and any `codes` that its table gave."""
        [sizes] = features[0].sizes
        codes = codes_of(model.head.variables, [case]) if codes is None else codes
        [answer] = model.outputs(features, codes)
        alone = np.repeat(np.eye(len(sizes), dtype=int), sizes, axis=0)
        singly = [Bags(each.features, alone) for each in features]
        outputs = (
            model.outputs(singly, codes.expand(len(alone), -1)) if len(alone) > 1 else answer[None]
        )
        row = int(model.target.support(outputs, answer).argmax())
        return cls(row, len(alone), [each[np.array([row])] for each in singly], codes, answer)

    def where(self, model: Model) -> str:
        """Which of a case's images it is, if the case has several."""
        if self.rows == 1:
            return ""
        place = f"image {self.row + 1} of {self.rows}"
        if views := model.about["views"]:
            place += f", in the view {views[int(self.features[0].sizes.argmax())]}"
        return place

    def view(self, model: Model, case: Case) -> Array:
        """Its pixels, read again."""
        decodings = (read_sample(sample, model.preprocess) for sample in case.samples)
        return next(islice((v for decoded in decodings for v in decoded.views), self.row, None))


def illustrate(work: Workspace, model: Model, case: Case, chosen: KeyImage) -> Illustration:
    """A case's key image with its heat map, through the cache."""

    def build(draft: Path) -> None:
        view = chosen.view(model, case)
        pixels = [each[0] for each in model.pixels(Decoded([view], ""))]
        picture = prepare([view], _PICTURE_SIDE, model.preprocess)[0]
        heat = heat_map(model, pixels, directions, _PICTURE_SIDE)
        write_arrays(draft / "arrays.safetensors", {"picture": picture, "heat": heat})

    networks = [(encoder.backbone, encoder.weights) for encoder in model.encoders]
    directions = directions_for(model, chosen)
    name = key(_VERSION, networks, model.preprocess, directions, case.digests, chosen.row)
    return Illustration(
        **read_arrays(work.cache.entry("heat_maps", name, build) / "arrays.safetensors")
    )


@full_float32()
def heat_map(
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


def directions_for(model: Model, chosen: KeyImage) -> list[Array]:
    """For each encoder, the change in an image's features that strengthens the answer."""
    features = [each.features[0] for each in chosen.features]
    outliers, rng = model.outliers, np.random.default_rng(0)
    ends = np.cumsum([len(each) for each in features])[:-1]
    here = (np.concatenate(features) - outliers.mean) / outliers.scale
    toward = outliers.centres[rng.integers(len(outliers.centres), size=_PROBES)] - here
    steps = toward * rng.uniform(0, 1.2, (_PROBES, 1))
    steps[0] = 0
    probes = ((here + steps) * outliers.scale + outliers.mean).astype(np.float32)
    alone = chosen.features[0].sizes.repeat(_PROBES, axis=0)
    bags = [Bags(each, alone) for each in np.split(probes, ends, axis=1)]
    outputs = model.outputs(bags, chosen.codes.expand(_PROBES, -1))
    odds = model.target.support(outputs, chosen.answer)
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
    fine = [output for output in outputs if len(_as_grid(output[0])) >= _LEAST_SIDE]
    if not (late := fine[len(fine) // 2 :]):
        return []
    places = (_as_grid(output.detach()[0]) for output in late)
    gradients = (_as_grid(each[0]) for each in torch.autograd.grad(score, late))
    return [
        (gradient * (values - values.mean(dim=(0, 1)))).sum(dim=2)
        for values, gradient in zip(places, gradients, strict=True)
    ]


def _as_grid(values: Tensor) -> Tensor:
    """Rows × columns × channels."""
    if values.ndim == 2:  # tokens × channels, after any class tokens
        side = math.isqrt(len(values))
        return values[-side * side :].reshape(side, side, -1)
    if values.ndim == 3:
        return values.permute(1, 2, 0) if values.shape[1] == values.shape[2] else values
    return values.reshape(1, 1, -1)
