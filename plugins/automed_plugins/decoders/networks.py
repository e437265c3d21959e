"""The networks of the bundled decoders. They are narrow, so that two cores can train them."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch.nn import functional

if TYPE_CHECKING:
    from automed_plugins.decoders.patches import PatchDecoder

_MOST_CHANNELS = 128
_HEADS = 4
_RARE = -2.0
"""The first score of every structure, since most places are background."""


def _layer(
    before: int, after: int, *, axes: int = 2, kernel: int = 3, stride: Any = 1
) -> nn.Module:
    convolution, norm = (nn.Conv2d, nn.BatchNorm2d) if axes == 2 else (nn.Conv3d, nn.BatchNorm3d)
    return nn.Sequential(
        convolution(before, after, kernel, stride, kernel // 2, bias=False),
        norm(after),
        nn.ReLU(inplace=True),
    )


def _scorer(channels: int, structures: int, axes: int = 2) -> nn.Module:
    layer = (nn.Conv2d if axes == 2 else nn.Conv3d)(channels, structures, 1)
    assert layer.bias is not None
    nn.init.constant_(layer.bias, _RARE)
    return layer


class _Attention(nn.Module):
    """A transformer's block, on a grid of places."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.projection = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.merging = nn.Linear(width, width)
        self.mixing = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )

    def forward(self, grid: Tensor) -> Tensor:
        places = grid.flatten(2).mT
        heads = self.projection(places).unflatten(2, (3, _HEADS, -1)).permute(2, 0, 3, 1, 4)
        gathered = functional.scaled_dot_product_attention(heads[0], heads[1], heads[2])
        places = places + self.merging(torch.cat(gathered.unbind(1), dim=2))
        return (places + self.mixing(places)).mT.unflatten(2, grid.shape[2:])


class PatchNetwork(nn.Module):
    """Works on the patches' grid, then doubles it twice, each time adding the pixels' detail."""

    def __init__(
        self, options: PatchDecoder, *, channels: int, structures: int, patches: tuple[int, int]
    ) -> None:
        super().__init__()
        width, self.side = options.width, patches[1]
        self.entry = nn.Sequential(
            nn.Dropout2d(options.dropout), _layer(patches[0], width, kernel=1)
        )
        self.local = nn.ModuleList(_layer(width, width) for _ in range(options.attention + 1))
        self.distant = nn.ModuleList(_Attention(width) for _ in range(options.attention))
        widths = [width, width // 2, width // 4][: 3 if channels else 1]
        self.narrowing = nn.ModuleList(nn.Conv2d(*each, 1) for each in pairwise(widths))
        self.detail = nn.ModuleList(
            nn.Sequential(nn.PixelUnshuffle(step), _layer(channels * step**2, own, kernel=1))
            for step, own in zip((4, 2), widths[1:], strict=False)
        )
        self.refining = nn.ModuleList(_layer(each, each) for each in widths[1:])
        self.scorer = _scorer(widths[-1], structures)

    def forward(self, pixels: Tensor, patches: Tensor) -> Tensor:
        """N × structures × the patches' grid or, with pixels, one four times as fine."""
        hidden = self.entry(patches)
        for local, distant in zip(self.local, [*self.distant, nn.Identity()], strict=True):
            hidden = distant(hidden + local(hidden))
        if self.detail:
            pixels = functional.interpolate(pixels, 8 * self.side, mode="bilinear")
        for narrow, detail, refine in zip(self.narrowing, self.detail, self.refining, strict=True):
            finer = functional.interpolate(narrow(hidden), scale_factor=2, mode="bilinear")
            hidden = refine(finer + detail(pixels))
        return self.scorer(hidden)


class UNetwork(nn.Module):
    """A U-Net whose skips are added, with one convolution at each level on the way up."""

    def __init__(
        self, width: int, halvings: Sequence[int], *, channels: int, structures: int
    ) -> None:
        super().__init__()
        axes, depth = len(halvings), max(halvings)
        widths = [min(width * 2**level, max(_MOST_CHANNELS, width)) for level in range(depth + 1)]
        # An axis with fewer halvings has them last, once the others are as coarse as it is.
        strides = [tuple(1 + (level >= depth - n) for n in halvings) for level in range(depth)]
        levels = list(zip(widths, widths[1:], strides, strict=False))
        transposed: Any = nn.ConvTranspose2d if axes == 2 else nn.ConvTranspose3d
        self.entry = _layer(channels, width, axes=axes)
        self.down = nn.ModuleList(_layer(a, b, axes=axes, stride=s) for a, b, s in levels)
        self.across = nn.ModuleList(_layer(b, b, axes=axes) for _, b, _ in levels)
        self.up = nn.ModuleList(transposed(b, a, s, s) for a, b, s in levels)
        self.refining = nn.ModuleList(_layer(a, a, axes=axes) for a, _, _ in levels)
        self.scorer = _scorer(width, structures, axes)

    def forward(self, pixels: Tensor, patches: Tensor) -> Tensor:
        """N × structures × the pixels' grid."""
        skips = [self.entry(pixels)]
        for down, across in zip(self.down, self.across, strict=True):
            coarser = down(skips[-1])
            skips.append(coarser + across(coarser))
        hidden = skips.pop()
        for up, refine in zip(self.up[::-1], self.refining[::-1], strict=True):
            hidden = refine(up(hidden) + skips.pop())
        return self.scorer(hidden)


class Ensemble(nn.ModuleList):
    """Networks whose scores are averaged. A training step goes to one of them, at random."""

    def forward(self, pixels: Tensor, patches: Tensor) -> Tensor:
        """The mean of the members' scores or, in training, the scores of one at random."""
        takes_turns = self.training and len(self) > 1
        members = [self[int(torch.randint(len(self), ()))]] if takes_turns else list(self)
        return torch.stack([each(pixels, patches) for each in members]).mean(dim=0)
