"""A small U-Net, in 2D or 3D, sized to the data's spacing and to the time."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np
import pydantic

import automed
from automed import Array, Survey

if TYPE_CHECKING:
    from torch import nn

_PIXELS_ACROSS = 4
"""The least that the thinnest structure should keep, if the images have that many."""
_SIZES, _WHOLE_UP_TO, _TILE = (128, 768), 192, 96
_VOXELS_IN_TEN_MINUTES, _MOST_VOXELS = 100_000, 2_500_000
_SMALLEST_SIDE = 4
_MOST_MEMBERS, _MOST_VOXELS_IN_ALL_MEMBERS = 4, 500_000
_SECONDS_TO_A_MEMBER, _SECONDS_TO_A_VOXEL = 140, 12e-6
"""A member needs the longer of these: enough steps, and about 15 passes over the study."""


class UNet(automed.Decoder):
    """A U-Net that learns from the pixels alone, for thin structures and for volumes."""

    name = "unet"
    width: int = pydantic.Field(16, ge=4)
    """The channels at full size. Each level below has twice as many, up to 128."""
    halvings: tuple[pydantic.NonNegativeInt, ...] | None = None
    """How often each axis is halved. By default, as suits the tile and the spacing."""
    members: pydantic.PositiveInt | None = None
    """Networks that share the steps, and are averaged. By default one or, where that would have
    time to learn a small study by heart, up to four."""

    def planned(self, survey: Survey) -> automed.Decoder:
        """Volumes go in 3D. The grid is as coarse as the time asks and the structures allow."""
        own = self
        if not (self.size or self.spacing):
            is_flat = survey.shape[0] == 1
            grid = {"size": _size(survey)} if is_flat else {"spacing": _spacing(survey)}
            own = self.changed(**grid)
        spacing = np.array(own.spacing or (1, 1))
        shape = np.array(own.grid.shape(survey.shape, survey.spacing)[-len(spacing) :])
        tile = np.array(own.tile or _tile(shape, spacing, survey.seconds))
        is_whole = bool((tile >= shape).all())
        halvings = own.halvings or _halvings(tile, spacing, 3 if own.spacing else 2 + 2 * is_whole)
        strides = 2 ** np.array(halvings)
        tile = np.maximum(np.floor(tile / strides + 0.7), 1).astype(int) * strides
        members = own.members or _members(survey, int(shape.prod()))
        own = own.changed(halvings=halvings, tile=tuple(tile.tolist()), members=members)
        return super(UNet, own).planned(survey)

    @property
    def strides(self) -> tuple[int, ...]:
        """Two to the power of its halvings."""
        return tuple(2**each for each in self.halvings or ())

    def build(self, *, channels: int, structures: int, patches: tuple[int, int]) -> nn.Module:
        """The U-Nets, whose scores are on the pixels' own grid."""
        from automed_plugins.decoders.networks import Ensemble, UNetwork

        return Ensemble(
            UNetwork(self.width, self.halvings or (), channels=channels, structures=structures)
            for _ in range(self.members or 1)
        )

    def in_prose(self) -> automed.Prose:
        return automed.Prose(
            f"a {len(self.strides)}D U-Net",
            f"It had {1 + max(self.halvings or [0])} levels, with {self.width} channels in the "
            "first, residual blocks and batch normalisation."
            + f" The steps were shared among {self.members} such networks, which were averaged."
            * ((self.members or 1) > 1),
            references=[
                "Ronneberger O, Fischer P, Brox T. U-Net: convolutional networks for biomedical "
                "image segmentation. MICCAI 2015.",
            ],
        )

    @pydantic.model_validator(mode="after")
    def _halves_each_axis(self) -> UNet:
        if self.halvings and len(self.halvings) != (3 if self.spacing else 2):
            raise ValueError("needs two halvings with a size, and three with a spacing.")
        return self


def _size(survey: Survey) -> int:
    side = math.sqrt(survey.shape[1] * survey.shape[2])
    wanted = _PIXELS_ACROSS * side * survey.spacing[1] / survey.thickness
    return 16 * max(round(min(np.clip(wanted, *_SIZES), side) / 16), 1)


def _voxels(seconds: float) -> float:
    """The number of voxels in a tile that leaves time for enough steps."""
    return _VOXELS_IN_TEN_MINUTES * (1 if math.isinf(seconds) else max(seconds / 600, 0.1) ** 0.5)


def _members(survey: Survey, voxels: int) -> int:
    """As many members as there is time to train, while outlining stays quick."""
    if math.isinf(survey.seconds):
        return 1
    needed = max(_SECONDS_TO_A_MEMBER, _SECONDS_TO_A_VOXEL * voxels * survey.images)
    most = min(_MOST_MEMBERS, _MOST_VOXELS_IN_ALL_MEMBERS // voxels)
    return max(min(int(survey.seconds / needed), most), 1)


def _spacing(survey: Survey) -> tuple[float, ...]:
    """The finest axes get coarser, until a scan fits a tile or its structures would blur."""
    own = np.array(survey.spacing)
    extent, finest = own * survey.shape, float(own.min())
    most = _MOST_VOXELS * min(_voxels(survey.seconds) / _VOXELS_IN_TEN_MINUTES, 2) ** 2
    while (voxels := np.prod(extent / np.maximum(own, finest))) > _voxels(survey.seconds):
        if finest >= survey.thickness / _PIXELS_ACROSS and voxels <= most:
            break
        finest *= 1.05
    return tuple(float(f"{each:.3g}") for each in np.maximum(own, finest))


def _tile(shape: Array, spacing: Array, seconds: float) -> Array:
    """The whole image if it is small, and else a part of about equal sides in millimetres."""
    if len(shape) == 2:
        return shape if shape[0] <= _WHOLE_UP_TO else np.array([_TILE, _TILE])
    tile = shape.copy()
    while tile.prod() > 1.1 * _voxels(seconds):
        tile[(tile * spacing).argmax()] -= 1
    return tile


def _halvings(tile: Array, spacing: Array, most: int) -> tuple[int, ...]:
    """An axis that is coarse already is halved less often, and a short one too."""
    coarseness = np.log2(spacing / spacing.min()).round()
    allowed = np.minimum(most - coarseness, np.log2(tile / _SMALLEST_SIDE))
    return tuple(allowed.clip(0).astype(int).tolist())


@automed.hookimpl
def automed_decoders() -> list[type[automed.Decoder]]:
    return [UNet]
