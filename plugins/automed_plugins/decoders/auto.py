"""The choice between the bundled decoders."""

from __future__ import annotations

from typing import TYPE_CHECKING

import automed
from automed_plugins.decoders.patches import PatchDecoder
from automed_plugins.decoders.unet import UNet

if TYPE_CHECKING:
    from torch import nn

_THIN = 1 / 40
"""The least thickness, as a share of a picture's side, for which patches are fine enough."""


class Auto(automed.Decoder):
    """The decoder on patches for pictures, and the U-Net for thin structures and for volumes."""

    name = "auto"

    def planned(self, survey: automed.Survey) -> automed.Decoder:
        """The chosen one, with this one's options."""
        is_thin = survey.thickness < _THIN * max(survey.shape[1:]) * survey.spacing[1]
        by_pixels = is_thin or survey.shape[0] > 1 or self.spacing or self.size or self.tile
        return (UNet if by_pixels else PatchDecoder)(**dict(self)).planned(survey)

    def for_pooling(self) -> automed.Decoder:
        """A small decoder on patches, since each fold trains one."""
        return PatchDecoder(**dict(self), width=32, attention=1).for_pooling()

    def build(self, *, channels: int, structures: int, patches: tuple[int, int]) -> nn.Module:
        """Never asked for, since its plan is another decoder."""
        raise NotImplementedError

    def in_prose(self) -> automed.Prose:
        return automed.Prose("a decoder chosen from the images' shape and the masks' thickness")


@automed.hookimpl
def automed_decoders() -> list[type[automed.Decoder]]:
    return [Auto]
