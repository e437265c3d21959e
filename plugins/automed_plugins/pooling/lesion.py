"""Pooling the patches inside and around a lesion that the model outlines by itself."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

import pydantic

import automed
from automed import Array

if TYPE_CHECKING:
    from torch import Tensor

_LEAST_WEIGHT = 1e-3
"""A weight spread over all places, so that a case with no outline gives its mean patch."""


class Lesion(automed.PatchPooling):
    """The mean patch inside the model's own outline, and the mean patch around it.

    Some training cases need masks, and new cases need none.
    """

    name = "lesion"
    uses_outline: ClassVar[bool] = True
    margin: pydantic.PositiveInt = 1
    """How many patches wide the lesion's surroundings are."""

    def pool(self, state: Mapping[str, Array], rows: Tensor) -> Tensor:
        """Cases × twice the patches' channels."""
        means = self._weights(rows).flatten(2) @ rows[..., :-1].flatten(1, 3)
        return means.flatten(1)

    def evidence(self, state: Mapping[str, Array], rows: Tensor, direction: Tensor) -> Tensor:
        """Each place's weights, times how far its patch lies from the case's mean."""
        patches = rows[..., :-1]
        apart = (patches - patches.mean(dim=(1, 2, 3), keepdim=True)) @ direction.view(2, -1).T
        return (self._weights(rows) * apart.movedim(4, 1)).sum(dim=1)

    def _weights(self, rows: Tensor) -> Tensor:
        """Cases × inside and around × images × side × side. Each sums to 1 over a case."""
        import torch

        inside = rows[..., -1]
        near = torch.nn.functional.max_pool2d(inside, 2 * self.margin + 1, 1, self.margin)
        weights = torch.stack([inside, near - inside], dim=1) + _LEAST_WEIGHT / inside[0].numel()
        return weights / weights.sum(dim=(2, 3, 4), keepdim=True)

    def in_prose(self) -> automed.Prose:
        return automed.Prose(
            "their means inside and around the model's own outline of the lesion",
            f"The surroundings were {self.margin} of the patches wide.",
        )


@automed.hookimpl
def automed_pooling() -> list[type[automed.Pooling]]:
    return [Lesion]
