"""The networks of the pooling "patches", as one set of tensors, and their training."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

import automed
from automed import Array

if TYPE_CHECKING:
    from automed_plugins.pooling.patches import PatchAttention

DEPTHS = 2
_PLACES_TO_A_BLUR = 8
"""The maps are blurred over 3 × 3 places, once for so many along a side."""
_IMAGES_TO_A_STEP, _LEAST_CASES_TO_A_STEP = 16, 4
_IMAGES_AT_ONCE = 32
_SAMPLE = 64
_WHITENING = 0.2
"""From 0, which leaves the patches as they are, to 1. Rare patterns are learnt sooner with some."""
_WARM_UP = 0.1
_FASTER_BIAS = 10
_USUAL_CHANNELS = 256
"""With fewer, each weight moves further in a step, so that a hidden unit learns as fast."""


@dataclass(frozen=True)
class PatchNetworks:
    """Each tensor is depths × folds × one network's own. A depth is half of the channels.

    Both depths score the places, and the earlier one weighs them: its patches still describe their
    own place, where later ones have gathered the whole image.
    """

    inner: Tensor
    """Hidden units × channels."""
    inner_bias: Tensor
    """Hidden units × 1."""
    outer: Tensor
    """(The logarithm of a place's weight, then its scores) × hidden units."""
    outer_bias: Tensor
    """One bias for each score."""

    @classmethod
    def of(cls, state: Mapping[str, Array], like: Tensor) -> PatchNetworks:
        """The networks in a pooling's state."""
        return cls(*(like.new_tensor(state[name]) for name in cls.__dataclass_fields__))

    def maps(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Depths × folds × scores × images × places, and log weights that broadcast to those."""
        depths, folds, hidden, channels = self.inner.shape
        side = images.shape[1]
        patches = images.reshape(-1, depths, channels).permute(1, 2, 0)
        units = torch.baddbmm(self.inner_bias.flatten(1, 2), self.inner.flatten(1, 2), patches)
        outputs = self.outer @ units.relu_().unflatten(1, (folds, hidden))
        near = np.abs(np.arange(side) - np.arange(side)[:, None]) <= 1
        blur = images.new_tensor(np.linalg.matrix_power(near / 3, round(side / _PLACES_TO_A_BLUR)))
        across = (outputs.unflatten(3, (-1, side, side)) @ blur).transpose(4, 5)
        smooth = (across @ blur).transpose(4, 5).flatten(4)
        return smooth[:, :, 1:], smooth[:1, :, :1].expand(depths, -1, -1, -1, -1)

    def scores(self, images: Tensor, counts: Sequence[int]) -> Tensor:
        """Cases × depths × folds × scores, to train on. The cases have so many images each."""
        scores, logs = self.maps(images)
        logs = torch.cat([logs[:1], logs[1:].detach()])
        of_images, masses = (logs.softmax(dim=4) * scores).sum(dim=4), logs.logsumexp(dim=4)
        cases = zip(of_images.split(list(counts), 3), masses.split(list(counts), 3), strict=True)
        means = [(mass.softmax(dim=3) * own).sum(dim=3) for own, mass in cases]
        return torch.stack(means) + self.outer_bias

    def places(self, cases: Tensor) -> tuple[Tensor, Tensor]:
        """Scores and weights as in `maps`, but by cases × the places of all a case's images."""
        maps = self.maps(cases.flatten(0, 1))
        scores, logs = (each.reshape(*each.shape[:3], cases.shape[0], -1) for each in maps)
        return scores + self.outer_bias[..., None, None], logs.softmax(dim=4)


def train(task: automed.PoolingTask, options: PatchAttention) -> dict[str, Array]:
    """The state of networks that have each learnt from one fold's cases to fit."""
    cases, outputs = task.targets.shape
    sample, images = _sample(task)
    mean, whitening = _whitening(sample)
    case_weights = np.zeros((cases, len(task.folds)), np.float32)
    for number, fold in enumerate(task.folds):
        roots = np.sqrt(task.weights[fold.fit])
        case_weights[fold.fit, number] = roots / roots.mean()

    def drawn(*shape: int, deviation: float = 0.0) -> Tensor:
        values = task.rng.normal(0, deviation, (DEPTHS, len(task.folds), *shape))
        return torch.tensor(values, dtype=torch.float32, requires_grad=True)

    hidden, channels = options.hidden, whitening.shape[-1]
    gain = _USUAL_CHANNELS / channels
    inner = drawn(hidden, channels, deviation=0.5 / gain / channels**0.5)
    inner_bias = drawn(hidden, 1)
    outer, outer_bias = drawn(1 + outputs, hidden, deviation=0.02), drawn(outputs)

    def networks() -> PatchNetworks:
        """Whitening goes into the weights, which are far fewer than the patches."""
        weights = gain * (inner.flatten(1, 2) @ whitening).view_as(inner)
        return PatchNetworks(weights, inner_bias - weights @ mean, outer, _FASTER_BIAS * outer_bias)

    def loss(some: Array) -> Tensor:
        bags = [torch.from_numpy(task.bags[case]) for case in some]
        scores = networks().scores(torch.cat(bags), [len(bag) for bag in bags])
        targets = torch.tensor(task.targets[some], dtype=torch.float32)[:, None, None]
        losses = task.losses(scores.flatten(0, 2), targets.expand_as(scores).flatten(0, 2))
        return (losses.view(scores.shape[:3]) * torch.from_numpy(case_weights[some, None])).sum()

    batch = min(max(round(_IMAGES_TO_A_STEP / images), _LEAST_CASES_TO_A_STEP), cases)
    steps = max(math.ceil(options.epochs * cases / batch), options.least_steps)
    pieces = min(math.ceil(batch * images / _IMAGES_AT_ONCE), batch)
    parameters = [inner, inner_bias, outer, outer_bias]
    optimizer = torch.optim.Adam(parameters, betas=(0.9, 0.99), fused=True)
    for done, some in zip(task.schedule(steps), _batches(task, batch), strict=False):
        share = min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP))
        optimizer.param_groups[0]["lr"] = share * options.learning_rate
        optimizer.zero_grad()
        for piece in np.array_split(some, pieces):
            torch.autograd.backward(loss(piece) / batch)
        optimizer.step()
    with torch.no_grad():
        scores = networks().places(sample[None])[0].flatten(3)
        state = vars(networks()) | {"extremes": torch.stack(scores.aminmax(dim=3), dim=3)}
    return {name: each.detach().numpy() for name, each in state.items()}


def _sample(task: automed.PoolingTask) -> tuple[Tensor, float]:
    """An image's patches from each of some cases, and how many images a case has on average."""
    images, counts = [], []
    for case in np.resize(task.rng.permutation(len(task.bags)), _SAMPLE).tolist():
        bag = task.bags[case]
        images.append(bag[task.rng.integers(len(bag))].copy())
        counts.append(len(bag))
    return torch.from_numpy(np.stack(images)), float(np.mean(counts))


def _whitening(images: Tensor) -> tuple[Tensor, Tensor]:
    """Each depth's mean patch, and the matrix that partly whitens its patches."""
    patches = images.flatten(0, 2).unflatten(1, (DEPTHS, -1))
    mean = patches.mean(dim=0)
    centred = (patches - mean).transpose(0, 1)
    variances, axes = torch.linalg.eigh((centred.mT @ centred).double() / len(patches))
    variances = variances.clamp(min=0) + 1e-3 * variances.mean(dim=1, keepdim=True) + 1e-8
    scales = variances ** (-_WHITENING / 2)
    scales /= (variances * scales**2).mean(dim=1, keepdim=True).sqrt()
    return mean[:, None, :, None], (axes * scales[:, None]).mT.float()


def _batches(task: automed.PoolingTask, size: int) -> Iterator[Array]:
    while True:
        order = task.rng.permutation(len(task.bags))
        yield from np.array_split(order, len(order) // size)
