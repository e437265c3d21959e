"""A small decoder on a frozen backbone's patches."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

import pydantic

import automed

if TYPE_CHECKING:
    from torch import nn


class PatchDecoder(automed.Decoder):
    """Outlines from a frozen backbone's patches, with a light path from the pixels for the edges.

    The backbone already tells things apart, so this learns from a few dozen masks.
    """

    name = "patches"
    uses_patches: ClassVar[bool] = True
    width: int = pydantic.Field(64, ge=8, multiple_of=8)
    """The channels on the patches' grid."""
    attention: pydantic.NonNegativeInt = 2
    """Layers in which each place looks at all the others."""
    dropout: float = pydantic.Field(0.3, ge=0, lt=1)
    """The share of the patches' channels that a training step leaves out."""

    def build(self, *, channels: int, structures: int, patches: tuple[int, int]) -> nn.Module:
        """With pixels, its scores are on a grid four times as fine as the patches'."""
        from automed_plugins.decoders.networks import PatchNetwork

        return PatchNetwork(self, channels=channels, structures=structures, patches=patches)

    def in_prose(self) -> automed.Prose:
        return automed.Prose(
            "a decoder on frozen patch features",
            f"It had {self.attention + 1} convolutional and {self.attention} attention layers of "
            f"{self.width} channels"
            + ", and then two upsampling layers that also saw the pixels" * bool(self.size)
            + ".",
        )


@automed.hookimpl
def automed_decoders() -> list[type[automed.Decoder]]:
    return [PatchDecoder]
