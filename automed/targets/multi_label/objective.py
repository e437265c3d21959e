"""How several labels are learnt and calibrated."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from automed.arrays import Array
from automed.plugin.probabilities import class_weights
from automed.recipe.schema import Evaluation
from automed.targets.link import fit_link, log_odds
from automed.targets.multi_label.lists import PRESENT, UNKNOWN
from automed.targets.objective import Calibration, Objective
from automed.targets.problems import Problem
from automed.targets.thresholds import threshold_for

if TYPE_CHECKING:
    from torch import Tensor


_SUREST = 1e-9
_PRIOR = 3
"""Labels are often rare, and a handful of positives would let their slopes swing."""


@dataclass(frozen=True)
class PlattScaling(Calibration):
    """sigmoid(slope × score + offset) for each label, which is called from its threshold up."""

    slopes: list[float]
    offsets: list[float]
    thresholds: list[float]

    def forward(self, raw: Tensor) -> Tensor:
        return (raw * raw.new_tensor(self.slopes) + raw.new_tensor(self.offsets)).sigmoid()

    def decide(self, outputs: Array) -> Array:
        return (outputs >= np.array(self.thresholds)).astype(np.int8)


class LabelObjective(Objective):
    calibration_type = PlattScaling

    @property
    def outputs(self) -> int:
        return len(self.classes)

    def weights(self, labels: Array) -> Array:
        """Weights by a case's rarest label, under a root, since they fall on its others too."""
        strata = self.target.strata(labels)
        roots = np.sqrt(class_weights(np.where(strata, strata.sum(axis=0), np.inf).argmin(axis=1)))
        return roots / roots.mean() if len(roots) else roots

    def problems(self, labels: Array, numeric: bool) -> list[Problem]:
        if numeric:
            return [Problem.of_numbers(self.numbers(labels))]
        return [Problem.of_presence(each == PRESENT, each != UNKNOWN) for each in labels.T]

    def join(self, answers: Sequence[Tensor], numeric: bool) -> Tensor:
        import torch

        if numeric:
            return answers[0]
        chances = torch.cat([each[:, 1:] for each in answers], dim=1).clamp(_SUREST, 1 - _SUREST)
        return chances.log() - (1 - chances).log()

    def numbers(self, labels: Array) -> Array:
        return np.where(labels == UNKNOWN, np.nan, labels).astype(np.float32)

    def losses(self, scores: Tensor, labels: Tensor, kind: str) -> Tensor:
        from torch.nn import functional

        known = (~labels.isnan()).float()
        return functional.binary_cross_entropy_with_logits(
            scores.float(), labels.nan_to_num(), weight=known, reduction="none"
        ).mean(dim=1)

    def calibrate(
        self, raw: Array, labels: Array, options: Evaluation, *, groups: Array | None = None
    ) -> PlattScaling:
        """Fit each label to the out-of-fold scores of the cases where it is known.

        Without a sensitivity, a label's threshold is its share of those cases. For calibrated
        probabilities that gives the highest sum of sensitivity and specificity, and it varies far
        less than the best point of a small sample's ROC curve.
        """
        groups = np.arange(len(labels)) if groups is None else groups
        known, sensitivity = (labels != UNKNOWN).T, options.sensitivity
        prior = _PRIOR * len(groups) / len(np.unique(groups))  # a group's cases say much the same
        links = [fit_link(raw[at, k], labels[at, k], 2, prior=prior) for k, at in enumerate(known)]
        scaling = PlattScaling(
            slopes=[slope for slope, _ in links],
            offsets=[float(offset) for _, [offset] in links],
            thresholds=[0.5] * len(links),
        )
        outputs, thresholds = scaling.predictions(raw, labels, labels).outputs, []
        for k, has in enumerate(known):
            present = labels[has, k] == 1
            if sensitivity and present.any():
                rows = labels[:, k] == 1
                thresholds.append(threshold_for(sensitivity, outputs[rows, k], groups[rows]))
            elif scaling.slopes[k] and 0 < present.sum() < len(present):
                thresholds.append(float(present.mean()))
            else:  # nothing was learnt, so it is called only if it is likelier than not
                thresholds.append(0.5 if present.any() else 1.0)
        return replace(scaling, thresholds=thresholds)

    def uncalibrated(self, estimates: Array) -> tuple[Array, Array]:
        return estimates, (estimates > 0.5).astype(np.int8)

    def evidence(self, outputs: Array, answer: Array) -> Array:
        """The evidence for the labels that are likelier than not, or else for the likeliest."""
        return log_odds(outputs[:, answer >= min(answer.max(), 0.5)]).sum(axis=1)
