"""The networks of the pooling "patches", as one set of tensors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from automed import Array

DEPTHS = 2
_PLACES_TO_A_BLUR = 8
"""The maps are blurred over 3 × 3 places, once for so many along a side."""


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
    def of(cls, state: Mapping[str, Array], like: Tensor) -> "PatchNetworks":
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
