"""Attention over patches: small networks that learn from cases' labels which places matter."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

import pydantic

import automed
from automed import Array
from automed_plugins.pooling.attention import ILSE_2018

if TYPE_CHECKING:
    from torch import Tensor


class PatchAttention(automed.PatchPooling):
    """Scores from the patches that matter, for a disease in a small part of an image or a scan.

    A small network gives each place a score and a weight, and a case's score is the weighted mean
    over all its images. There is one network for each fold and for each of the patches' two
    depths. A new case gets their mean.
    """

    name = "patches"
    learns: ClassVar[bool] = True
    gives_scores: ClassVar[bool] = True
    hidden: pydantic.PositiveInt = 32
    """The hidden units of each network."""
    epochs: pydantic.PositiveInt = 8
    """Passes over the cases."""
    least_steps: pydantic.PositiveInt = 120
    """Few cases get more passes, to make up this many steps."""
    learning_rate: pydantic.PositiveFloat = 5e-3
    """The highest rate of Adam."""

    def fit(self, task: automed.PoolingTask) -> Mapping[str, Array]:
        """Train all the networks side by side, so that a case is read once for them all."""
        from automed_plugins.pooling.patch_networks import train

        return train(task, self)

    def of_fold(self, state: Mapping[str, Array], fold: int) -> Mapping[str, Array]:
        """The networks that left a fold out."""
        return {name: each[:, fold : fold + 1] for name, each in state.items()}

    def pool(self, state: Mapping[str, Array], rows: Tensor) -> Tensor:
        """Cases × scores."""
        from automed_plugins.pooling.patch_networks import PatchNetworks

        scores, weights = PatchNetworks.of(state, rows).places(rows)
        return (weights * scores).sum(dim=4).mean(dim=(0, 1)).T

    def evidence(self, state: Mapping[str, Array], rows: Tensor, direction: Tensor) -> Tensor:
        """Exact: each place's weight times its score, counted from the least that training saw.

        The weights sum to 1, so the evidence adds up to the pooled score less a constant.
        """
        from automed_plugins.pooling.patch_networks import PatchNetworks

        scores, weights = PatchNetworks.of(state, rows).places(rows)
        least = (rows.new_tensor(state["extremes"]) * direction[:, None]).amin(dim=3)
        terms = weights * (scores * direction[:, None, None] - least[..., None, None])
        return terms.sum(dim=2).mean(dim=(0, 1)).reshape(rows.shape[:4])

    def in_prose(self) -> automed.Prose:
        return automed.Prose(
            "attention-based multiple instance learning",
            f"Networks of {self.hidden} hidden units gave each patch a score and a weight, both "
            "smoothed over its neighbours. One was trained for each fold and each of two depths of "
            f"the backbone, for {self.epochs} epochs or at least {self.least_steps} steps (Adam, "
            f"learning rate {self.learning_rate:g}). The predictor learnt from their out-of-fold "
            "scores, and new cases were given the mean of all.",
            references=[ILSE_2018],
        )


@automed.hookimpl
def automed_pooling() -> list[type[automed.Pooling]]:
    return [PatchAttention]
