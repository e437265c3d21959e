"""The poolings that learn nothing."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import pydantic

import automed

if TYPE_CHECKING:
    from torch import Tensor


class Mean(automed.Pooling):
    """The mean: for a disease that shows in most images."""

    name = "mean"

    def pool(self, state: Mapping[str, automed.Array], rows: Tensor) -> Tensor:
        return rows.mean(dim=0)

    def in_prose(self) -> automed.Prose:
        return automed.Prose("their mean")


class Max(automed.Pooling):
    """The maximum: for a lesion that one image may show alone."""

    name = "max"

    def pool(self, state: Mapping[str, automed.Array], rows: Tensor) -> Tensor:
        return rows.amax(dim=0)

    def in_prose(self) -> automed.Prose:
        return automed.Prose("their maximum")


class TopK(automed.Pooling):
    """The mean of the highest few: steadier than the maximum."""

    name = "top_k"
    k: pydantic.PositiveInt = 3
    """How many images count. A case with fewer gives the mean of all."""

    def pool(self, state: Mapping[str, automed.Array], rows: Tensor) -> Tensor:
        """The mean of each column's k highest values."""
        import torch

        # torch 2.9 drops a slice from an exported graph if its example has fewer rows than k.
        counts = (torch.arange(rows.shape[0], device=rows.device) < self.k).to(rows.dtype)
        return (rows.sort(dim=0, descending=True).values * counts[:, None]).sum(0) / counts.sum()

    def in_prose(self) -> automed.Prose:
        return automed.Prose(f"the mean of the highest {self.k}")


@automed.hookimpl
def automed_pooling() -> list[type[automed.Pooling]]:
    return [Mean, Max, TopK]
