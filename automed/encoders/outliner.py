"""A decoder's network, with the standardising and padding that come before it."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from automed.encoders.compiling import Compiled
from automed.encoders.devices import laid_out
from automed.plugin.decoder import Decoder
from automed.plugin.network import Network
from automed.plugin.patches import STEP

_LEAST_DEVIATION = 0.02
_VOXELS_AT_ONCE, _HALO = 3_000_000, 16


class Outliner(nn.Module):
    """Maps images in [0, 1], N × channels × the grid, to a score for each structure and place."""

    def __init__(
        self,
        decoder: Decoder,
        *,
        channels: int,
        structures: int,
        backbone: Network | None,
        shares_a_scale: bool,
    ) -> None:
        super().__init__()
        side, _, width = backbone.patch_layout.shape if backbone else (0, 0, 0)
        self.head = decoder.build(channels=channels, structures=structures, patches=(width, side))
        self.strides, self.shares_a_scale = decoder.strides, shares_a_scale

    def statistics(self, images: Tensor) -> Tensor:
        """2 × N × channels × 1…: the mean and deviation that standardise each image."""
        axes = tuple(range(2, images.ndim))
        mean = images.mean(axes, keepdim=True)
        if self.shares_a_scale:  # on which brightness itself has a meaning
            return torch.stack([0 * mean + 0.5, 0 * mean + 0.25])
        deviation = (images - mean).square().mean(axes, keepdim=True).sqrt()
        return torch.stack([mean, deviation + _LEAST_DEVIATION])

    def forward(self, images: Tensor, patches: Tensor, statistics: Tensor | None = None) -> Tensor:
        """The images' sides are multiples of the strides. Tiles take their image's `statistics`."""
        mean, deviation = self.statistics(images) if statistics is None else statistics
        return self.head(laid_out((images - mean) / deviation), patches)

    def scores(self, images: Tensor, patches: Tensor) -> Tensor:
        """As `forward`, for images of any shape. A large volume goes through in slabs."""
        own = images.shape[2:]
        gaps = [-count % stride for count, stride in zip(own, self.strides, strict=True)]
        if not any(gaps) and math.prod(own) <= _VOXELS_AT_ONCE:
            return self(images, patches).float()
        ends = [end for gap in gaps[::-1] for end in (gap // 2, gap - gap // 2)]
        scores = self._in_slabs(functional.pad(images, ends, "replicate"), patches)
        return scores[:, :, *(slice(g // 2, g // 2 + n) for g, n in zip(gaps, own, strict=True))]

    def _in_slabs(self, images: Tensor, patches: Tensor) -> Tensor:
        statistics, stride, length = self.statistics(images), self.strides[0], images.shape[2]
        halo = stride * math.ceil(_HALO / stride)
        step = max(_VOXELS_AT_ONCE // math.prod(images.shape[3:]) // stride * stride, halo)
        step, pieces = step if images.ndim == 5 else length, []
        for start in range(0, length, step):
            first = max(start - halo, 0)
            slab = images[:, :, first : start + step + halo]
            scores = resized(self(slab, patches, statistics).float(), slab.shape[2:])
            pieces.append(scores[:, :, start - first : start - first + step])
        return torch.cat(pieces, dim=2)


def patches_for(backbone: Network | Compiled | None, images: Tensor) -> Tensor:
    """The backbone's patches as a decoder's input, if the decoder uses a backbone."""
    if backbone is None:
        return images[:, :0]
    return as_channels(backbone.features_and_patches(in_colour(images))[1])


def as_channels(patches: Tensor) -> Tensor:
    """Patches with channels first, from the stored N × side × side × channels of whole numbers."""
    return STEP * patches.permute(0, 3, 1, 2)


def in_colour(images: Tensor) -> Tensor:
    """Three channels for a backbone: a grey repeated, or the first three sequences."""
    return laid_out(images[:, [each % images.shape[1] for each in range(3)]])


def resized(images: Tensor, shape: Sequence[int]) -> Tensor:
    """N × channels × `shape`, interpolated."""
    if images.shape[2:] == tuple(shape):
        return images
    return functional.interpolate(images, shape, mode="trilinear" if shape[2:] else "bilinear")
