"""Decoders turn pixels, and a backbone's patches, into an outline."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self

import pydantic
from pydantic import PositiveFloat, PositiveInt

from automed.plugin.component import Component

if TYPE_CHECKING:
    from torch import nn

_USUAL_SIZE, _USUAL_STEPS, _STEPS_FOR_POOLING = 128, 1000, 100


@dataclass(frozen=True)
class Survey:
    """The development cases' images and masks, by their medians, and the time that there is."""

    images: int
    shape: tuple[int, ...]
    """Slices, rows and columns, as they are shown. A picture has one slice."""
    spacing: tuple[float, ...]
    """The spacing along the axes of `shape`: in millimetres, or else 1."""
    structures: int
    thickness: float
    """The thinnest structure's size, in the unit of `spacing`: a vessel's width, or a round
    lesion's radius."""
    seconds: float = math.inf


class Grid(NamedTuple):
    """The grid for resampling images: square slices of a `size`, or else voxels of a `spacing`."""

    size: int | None
    spacing: tuple[float, ...] | None

    def shape(self, own: Sequence[int], spacing: Sequence[float]) -> tuple[int, ...]:
        """The slices, rows and columns that an image comes to."""
        if self.spacing is None:
            return own[0], self.size or own[1], self.size or own[2]
        axes = zip(own, spacing, self.spacing, strict=True)
        return tuple(max(round(count * old / new), 1) for count, old, new in axes)


class Decoder(Component):
    """Builds a network that outlines. The engine resamples, augments and trains."""

    kind: ClassVar[str] = "decoder"
    uses_patches: ClassVar[bool] = False
    """Whether it takes the frozen backbone's patches. It then sees whole slices, at its size."""

    size: int | None = pydantic.Field(None, ge=16, le=2048)
    """The side that each picture or slice is resized to. With patches it is backbone.size."""
    spacing: tuple[PositiveFloat, PositiveFloat, PositiveFloat] | None = None
    """In place of `size`: outline volumes in 3D, on voxels of so many millimetres between slices,
    rows and columns."""
    tile: tuple[PositiveInt, ...] | None = None
    """The part of an image that a step trains on, by its two or three sides. By default all."""
    steps: PositiveInt | None = None
    """Training steps: by default 1,000, or with optimizer.minutes as many as there is time for.
    For a pooling, 100."""
    batch: PositiveInt | None = None
    """Tiles to a step. By default 8, and in 3D 2."""
    learning_rate: PositiveFloat = 1e-2
    """The highest rate of Muon, on the scale of Adam's."""
    rotation: float = pydantic.Field(15, ge=0, le=180)
    """The most degrees that training turns an image by."""
    mirror: bool | None = None
    """Also train on mirrored and transposed images. By default, only on pictures with one
    structure, since it would confuse a left one with a right one."""
    views: PositiveInt | None = None
    """With patches: how many slices, changed at random, the backbone gives the patches of. By
    default 1,000, or with optimizer.minutes as many as a share of the time allows."""

    @abstractmethod
    def build(self, *, channels: int, structures: int, patches: tuple[int, int]) -> nn.Module:
        """A module whose `forward(pixels, patches)` gives a score for each structure and place.

        Pixels are N × `channels` × the grid, standardised. Patches are N × channels × side ×
        side, with the channels and side in `patches`, or else empty. Scores are N × `structures` ×
        any grid over the same field, and above 0 a structure is likelier than the background.
        For a pooling, `channels` is 0 and the pixels are empty.
        """

    def planned(self, survey: Survey) -> Decoder:
        """The decoder that will be trained, with the options that were left open filled in."""
        suits_mirroring = survey.shape[0] == survey.structures == 1
        whole = self.spacing and self.grid.shape(survey.shape, survey.spacing)
        padded = (n + -n % stride for n, stride in zip(whole or (), self.strides, strict=False))
        return self.changed(
            size=self.size or (None if self.spacing else _USUAL_SIZE),
            tile=self.tile or tuple(padded) or None,
            steps=self.steps or _USUAL_STEPS,
            views=self.views or _USUAL_STEPS,
            batch=self.batch or (2 if self.spacing else 8),
            mirror=suits_mirroring if self.mirror is None else self.mirror,
        )

    def for_pooling(self) -> Decoder:
        """As `planned`, for a pooling that uses an outline. It will be given the patches alone."""
        steps, batch = self.steps or _STEPS_FOR_POOLING, self.batch or 8
        return self.changed(steps=steps, batch=batch, mirror=self.mirror is not False)

    def in_brief(self) -> str:
        """A sentence for the terminal, once it is planned."""
        grid = f"{self.size} pixels"
        if self.spacing:
            grid = f"voxels of {' × '.join(f'{each:g}' for each in self.spacing)} mm"
        views = f", on {self.views:,} views" * self.uses_patches
        return f'The decoder is "{self.name}" at {grid}, for {self.steps:,} steps{views}.'

    def changed(self, **options: object) -> Self:
        """A copy, with some options replaced."""
        return self.model_copy(update=options)

    @property
    def strides(self) -> tuple[int, ...]:
        """The number that each side of the input must be a multiple of. The engine pads to it."""
        return (1, 1, 1) if self.spacing else (1, 1)

    @property
    def grid(self) -> Grid:
        """The grid that the decoder's images are resampled to."""
        return Grid(self.size, self.spacing)

    @pydantic.model_validator(mode="after")
    def _one_grid(self) -> Self:
        if self.spacing and (self.size or self.uses_patches):
            raise ValueError("has a spacing, which is for 3D, beside a size or patches. Drop it.")
        if self.tile and (self.uses_patches or len(self.tile) != (3 if self.spacing else 2)):
            raise ValueError(
                "has a tile, which needs two sides with a size and three with a spacing, and is "
                "not for a decoder of patches."
            )
        return self
