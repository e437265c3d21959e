"""How several labels are learnt and calibrated."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from automed.arrays import Array
from automed.plugin.probabilities import class_weights
from automed.recipe.schema import Evaluation
from automed.targets.link import log_odds
from automed.targets.multi_label.calibration import PlattScaling, calibrate
from automed.targets.multi_label.lists import PRESENT, UNKNOWN
from automed.targets.objective import Calibration, Objective
from automed.targets.problems import Problem

if TYPE_CHECKING:
    from torch import Tensor

    from automed.targets.multi_label.target import MultiLabel

_SUREST = 1e-9


@dataclass(frozen=True)
class LabelObjective(Objective):
    """The objective for any number of labels."""

    target: MultiLabel

    @property
    def outputs(self) -> int:
        return len(self.target.classes)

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
    ) -> Calibration:
        groups = np.arange(len(labels)) if groups is None else groups
        return calibrate(raw, labels, groups=groups, sensitivity=options.sensitivity)

    def read_calibration(self, description: Mapping[str, Any]) -> Calibration:
        return PlattScaling(**description)

    def uncalibrated(self, estimates: Array) -> tuple[Array, Array]:
        return estimates, (estimates > 0.5).astype(np.int8)

    def evidence(self, outputs: Array, answer: Array) -> Array:
        """The evidence for the labels that are likelier than not, or else for the likeliest."""
        return log_odds(outputs[:, answer >= min(answer.max(), 0.5)]).sum(axis=1)
