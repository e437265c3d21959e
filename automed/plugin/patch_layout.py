"""How a network's patches are made, in the pass that gives its pooled features.

Saved models rest on this, so a change here needs a new format.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from automed.arrays import Array
from automed.plugin.patches import STEP

_CHANNELS = 256
"""The most that each of the two depths gives."""
_STILL_LOCAL = 6
"""A transformer's patches describe their own place up to about this block, or to its middle."""
_LEAST_SIDE = 2
_PIXELS_TO_A_PATCH = 12
_FINE_ENOUGH = 8


def as_grid(output: Tensor) -> Tensor:
    """A stage's output as images × side × side × channels. What is no grid is one place."""
    if output.ndim == 3:  # tokens, after any class tokens
        side = math.isqrt(output.shape[1])
        return output[:, -side * side :].unflatten(1, (side, side))
    if output.ndim == 4 and output.shape[2] == output.shape[3]:
        return output.permute(0, 2, 3, 1)
    if output.ndim == 4 and output.shape[1] == output.shape[2]:
        return output
    return output.flatten(1)[:, None, None]


def resampled(grid: Tensor, side: int) -> Tensor:
    """… × side × side × channels, each place the mean of what it covers."""
    own = grid.shape[-2]
    if own == side:
        return grid
    shares = grid.new_tensor(np.eye(own).repeat(side, axis=0).reshape(side, own, own).mean(axis=1))
    return torch.einsum("ri,...ijc->...rjc", shares, shares @ grid)


def side_by_side(grids: Sequence[Tensor]) -> Tensor:
    """Several networks' patches on the finest of their grids, with all inner stages still first."""
    if len(grids) == 1:
        return grids[0]
    side = max(each.shape[-2] for each in grids)
    inner, last = zip(*(resampled(each, side).chunk(2, dim=-1) for each in grids), strict=True)
    return torch.cat([*inner, *last], dim=-1)


@dataclass(frozen=True)
class PatchLayout:
    """Which of a network's stages give its patches, and how they are brought to one grid."""

    stages: Sequence[int]
    side: int
    rotations: Sequence[Array]
    """For each stage, its channels × its half of the patches' channels."""

    @classmethod
    def of(cls, outputs: Sequence[Tensor], size: int) -> "PatchLayout":
        """From each stage's output for images of some size: an inner stage, and the last."""
        shapes = {stage: as_grid(each).shape for stage, each in enumerate(outputs)}
        grids = [s for s, shape in shapes.items() if shape[1] >= _LEAST_SIDE] or list(shapes)
        inner = min(2 * (len(grids) - 1) // 3, max(len(grids) // 2, _STILL_LOCAL))
        stages = [grids[inner], grids[-1]]
        side = max(shapes[stage][1] for stage in stages)
        while side > max(size / _PIXELS_TO_A_PATCH, _FINE_ENOUGH):
            side = math.ceil(side / 2)
        widths = [shapes[stage][3] for stage in stages]
        half = min(max(widths), _CHANNELS)
        return cls(stages, side, [_rotation(width, half) for width in widths])

    @property
    def shape(self) -> tuple[int, int, int]:
        """The shape of an image's patches."""
        return self.side, self.side, sum(each.shape[1] for each in self.rotations)

    def patches(self, outputs: Sequence[Tensor]) -> Tensor:
        """Images × side × side × channels, as whole numbers of `STEP`."""
        halves = []
        for stage, rotation in zip(self.stages, self.rotations, strict=True):
            grid = as_grid(outputs[stage]).float()
            # A token has a scale of its own. In a feature map, a place's size is a finding.
            alike = grid.shape[3:] if outputs[stage].ndim == 3 else grid.shape[1:]
            turned = functional.layer_norm(grid, alike) @ grid.new_tensor(rotation)
            halves.append(resampled(turned.float(), self.side).float())
        return (torch.cat(halves, dim=3) / STEP).round().clamp(-127, 127)


def _rotation(width: int, kept: int) -> Array:
    """Width × kept: cosines with random signs, which spread each channel evenly over the kept."""
    from scipy.fft import idct

    draws, size = np.random.RandomState(0), max(width, kept)  # numpy never changes this stream
    chosen = np.arange(size)[:, None] == draws.permutation(size)[:kept]
    signs = 2 * draws.randint(2, size=(size, 1)) - 1
    cosines = signs * idct(chosen.astype(float), axis=0, norm="ortho")
    return np.asarray(cosines[:width] * np.sqrt(size / width), np.float32)
