"""The image that decided a case, and where in it the model looked."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import torch
from PIL import Image
from scipy.ndimage import gaussian_filter
from torch import Tensor
from torch.nn import functional

from automed.arrays import Array
from automed.cache.keys import key
from automed.cache.workspace import Workspace
from automed.cohort.cases import Case
from automed.encoders.devices import full_float32
from automed.encoders.embedding import Bags
from automed.imaging.preprocessing import prepare
from automed.imaging.reading import read_sample
from automed.imaging.rendering import Rendered
from automed.model.head import Head
from automed.model.model import Model
from automed.model.variables import codes_of
from automed.plugin.network import Network
from automed.plugin.patch_layout import as_grid, resampled
from automed.plugin.pooling import PatchPooling

_VERSION = 3
_PICTURE_SIDE = 192
_LEAST_STEP = 0.5
_PROBES = 192
_LEAST_SIDE = 4
_BLUR = 0.05
"""The blur, as a share of the side. Neighbouring patches share their effects almost at random."""


@dataclass(frozen=True)
class KeyImage:
    """The image or slice that speaks most for what a model says of a case."""

    row: int
    """The image's place among all the case's images and slices."""
    rows: int
    features: Sequence[Bags]
    """The image's features, from each encoder."""
    codes: Tensor
    answer: Array
    """The outputs for the whole case."""
    evidence: Array | None = None
    """Side × side, if the model pools patches."""
    lesion: Array | None = None
    """Side × side: how likely each place is lesion, if the model outlines one."""

    @classmethod
    def of(
        cls, model: Model, features: Sequence[Bags], case: Case, codes: Tensor | None = None
    ) -> "KeyImage":
        """A case's key image, from each encoder's features and any `codes` that its table gave."""
        [sizes] = features[0].sizes
        codes = codes_of(model.variables, [case]) if codes is None else codes
        [answer] = model.outputs(features, codes)
        alone = np.repeat(np.eye(len(sizes), dtype=int), sizes, axis=0)
        singly = [Bags(each.features, alone) for each in features]
        evidence, row = None, 0
        if model.with_patches:
            every = evidence_of(model, features, codes=codes, answer=answer)
            row = int(every.max(axis=(1, 2)).argmax())
            evidence = every[row]
        elif len(alone) > 1:
            outputs = model.outputs(singly, codes.expand(len(alone), -1))
            row = int(model.target.objective.evidence(outputs, answer).argmax())
        own = [each[np.array([row])] for each in singly]
        return cls(row, len(alone), own, codes, answer, evidence, outline_of(model, features, row))

    def where(self, model: Model) -> str:
        """The image's place in words, if its case has several."""
        if self.rows == 1:
            return ""
        place = f"image {self.row + 1} of {self.rows}"
        if views := model.about["views"]:
            place += f", in the view {views[int(self.features[0].sizes.argmax())]}"
        return place

    def read_image(self, model: Model, case: Case) -> Array:
        """The image's pixels, read again."""
        decodings = (read_sample(sample, model.preprocess) for sample in case.samples)
        return next(islice((s for rendered in decodings for s in rendered.slices), self.row, None))

    def heat(self, model: Model, image: Array, side: int) -> Array:
        """Side × side in [0, 1]: how much each place of its `image` bears on the answer."""
        if self.evidence is None:
            pixels = [each[0] for each in model.pixels(Rendered([image]))]
            return gradient_map(model, pixels, self.directions(model), side)
        sizes = Image.fromarray(np.abs(self.evidence))
        heat = np.asarray(sizes.resize((side, side), Image.Resampling.BICUBIC)).clip(0)
        return heat / max(heat.max(), 1e-12)

    def outline(self, height: int, width: int) -> Array | None:
        """The model's own outline of the lesion, as 0 and 1, if it draws one."""
        if self.lesion is None:
            return None
        lesion = Image.fromarray(self.lesion).resize((width, height), Image.Resampling.BICUBIC)
        return (np.asarray(lesion) > 0.5).astype(np.uint8)

    def directions(self, model: Model) -> list[Array]:
        """For each encoder, the change in its pooled features that strengthens the answer."""
        return directions_for(model, self.features, codes=self.codes, answer=self.answer)


def illustrate(work: Workspace, model: Model, case: Case, chosen: KeyImage) -> dict[str, Any]:
    """The `picture`, `heat` and `outline` of a case's key image, through the cache."""

    def draw() -> dict[str, Array]:
        image = chosen.read_image(model, case)
        picture = prepare([image], _PICTURE_SIDE, model.preprocess)[0]
        return {"picture": picture, "heat": chosen.heat(model, image, _PICTURE_SIDE)}

    networks = [(encoder.backbone, encoder.weights) for encoder in model.encoders]
    shown = chosen.directions(model) if chosen.evidence is None else chosen.evidence
    name = key(_VERSION, networks, model.preprocess, shown, case.digests, chosen.row)
    arrays = work.cache.arrays("heat_maps", name, draw)
    return {**arrays, "outline": chosen.outline(_PICTURE_SIDE, _PICTURE_SIDE)}


@torch.no_grad()
def evidence_of(model: Model, features: Sequence[Bags], *, codes: Tensor, answer: Array) -> Array:
    """Images × side × side: how far each place speaks for the answer, or below 0 against it.

    Args:
        model: At least one of its members pools patches. The others have no part in this.
        features: Each encoder's features of one case.
        codes: The case's variables.
        answer: The model's outputs for it.
    """
    parts = []
    for member in model.members:
        head, pooling = member.head, member.head.pooler.pooling
        if isinstance(pooling, PatchPooling):
            [patches] = Bags.joined([features[place] for place in member.networks]).patch_tensors()
            patches = head.pooler.marked(patches)
            row = head.pooler.pool(patches)
            direction = _direction(model, head, row, codes=codes, answer=answer)
            [own] = pooling.evidence(head.pooler.state, patches, direction)
            parts.append(member.weight * own[..., None] * own[0].numel())
    side = max(each.shape[1] for each in parts)
    total = torch.stack([resampled(each, side) for each in parts]).sum(dim=(0, 4))
    return (total / side**2).numpy()


def outline_of(model: Model, features: Sequence[Bags], row: int) -> Array | None:
    """Side × side: how likely each place of one image is lesion, if a member outlines it."""
    for member in model.members:
        if localiser := member.head.pooler.localiser:
            [patches] = Bags.joined([features[place] for place in member.networks]).patch_tensors()
            return localiser.probabilities(patches[:, row])[0, ..., 0].numpy()
    return None


def _direction(model: Model, head: Head, row: Tensor, *, codes: Tensor, answer: Array) -> Tensor:
    """The slope of the answer's evidence along each column of a pooled row.

    The steps are wide, so that a classifier of votes has a slope too. If it has none even so, the
    row stands in.
    """
    step = max(float(row.square().mean().sqrt()), _LEAST_STEP)
    steps = step * torch.eye(row.shape[1])
    probes = torch.cat([row + steps, row - steps])
    raw = head.forward(probes, sizes=None, codes=codes.expand(len(probes), -1), target=model.target)
    evidence = model.target.objective.evidence(model.calibration.forward(raw).numpy(), answer)
    higher, lower = torch.tensor(evidence, dtype=torch.float32).chunk(2)
    return (higher - lower) / (2 * step) if (higher != lower).any() else row[0]


@full_float32()
def gradient_map(
    model: Model, pixels: Sequence[Array], directions: Sequence[Array], side: int
) -> Array:
    """Side × side in [0, 1]: where one slice moves each encoder's features along its direction.

    A place's effect is the gradient times how far its activations are from the image's mean ones.
    The map is the size of the effects over the later half of each network. One late stage alone
    would not do: a transformer has by then gathered what it found into its class token.
    """
    total = torch.zeros(side, side)
    for encoder, image, direction in zip(model.encoders, pixels, directions, strict=True):
        for grid in _effects(encoder.network, encoder.runtime.images([image]), direction):
            squares = (grid.cpu() * grid.numel()).square()[None, None]
            total += functional.interpolate(squares, (side, side), mode="bilinear")[0, 0]
    heat = np.sqrt(gaussian_filter(total.numpy(), _BLUR * side))
    heat = np.maximum(heat - np.median(heat), 0)
    return heat / max(heat.max(), 1e-12)


def directions_for(
    model: Model, image: Sequence[Bags], *, codes: Tensor, answer: Array
) -> list[Array]:
    """For each encoder, the change in an image's features that strengthens the answer.

    It is the slope of a linear stand-in for the classifier, fitted to its answers between the
    image's features and the training clusters.
    """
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
