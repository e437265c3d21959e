"""How outlines are learnt, and cleaned of specks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from automed.arrays import Array, bounding_box, components
from automed.recipe.schema import Evaluation
from automed.targets.objective import Calibration, Objective
from automed.targets.problems import Problem
from automed.targets.segmentation.outputs import drawn

if TYPE_CHECKING:
    from torch import Tensor


_RARE, _MARGIN, _MOST_SHARE = 0.05, 0.5, 0.1


@dataclass(frozen=True)
class Postprocessing(Calibration):
    """Drops the pieces of an outline that are far smaller than the true masks' ever are."""

    least_shares: Sequence[float]
    """For each structure, the smallest piece that is kept, as a share of the largest."""
    tolerance: float
    """The surface Dice's."""
    bias: float = 0.0
    """The amount that an adaptation adds to every structure's log-odds."""

    def cleaned(self, labels: Array) -> Array:
        """A label map, changed in place."""
        for number, share in enumerate(self.least_shares, 1):
            part = labels[bounding_box(labels == number)]
            numbers, sizes = components(part == number)
            part[np.r_[False, sizes < share * sizes.max(initial=0)][numbers]] = 0
        return labels

    def forward(self, raw: Tensor) -> Tensor:
        return raw

    def decide(self, outputs: Array) -> Array:
        return drawn(outputs)


def with_background(scores: Tensor) -> Tensor:
    """A decoder's scores for the structures, after a score of 0 for the background."""
    import torch

    return torch.cat([torch.zeros_like(scores[:, :1]), scores], dim=1).float()


def outline_losses(scores: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy plus soft Dice. The labels are each structure's share of each pixel.

    Half of the Dice is each image's own, so that small lesions count. The other half is the
    batch's, which also teaches the images that have none.
    """
    logs, labels = with_background(scores).log_softmax(dim=1).flatten(2), labels.flatten(2)
    entropy = -(logs[:, 0] * (1 - labels.sum(dim=1)) + (logs[:, 1:] * labels).sum(dim=1))
    chances = logs[:, 1:].exp()
    shared, total = 2 * (chances * labels).sum(dim=2), (chances + labels).sum(dim=2)
    dice = (shared + 1) / (total + 1) + (shared.sum(dim=0) + 1) / (total.sum(dim=0) + 1)
    return entropy.mean(dim=1) + 1 - dice.mean(dim=1) / 2


class OutlineObjective(Objective):
    calibration_type = Postprocessing
    output_name = "masks"

    @property
    def outputs(self) -> int:
        return len(self.classes)

    def problems(self, labels: Array, numeric: bool) -> list[Problem]:
        """The list is empty, since no classifier takes part."""
        return []

    def losses(self, scores: Tensor, labels: Tensor, kind: str) -> Tensor:
        return outline_losses(scores, labels)

    def calibrate(
        self, raw: Array, labels: Array, options: Evaluation, *, groups: Array | None = None
    ) -> Postprocessing:
        """`raw` is each true mask's smallest piece of each structure, as a share of its largest."""
        present = (own[has > 0] for own, has in zip(raw.T, labels.T, strict=True))
        rare = [np.quantile(own, _RARE, method="lower") if len(own) else 0 for own in present]
        shares = [min(_MARGIN * float(each), _MOST_SHARE) for each in rare]
        return Postprocessing(shares, options.tolerance)
