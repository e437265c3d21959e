"""A probability and a threshold for each label, from development cases."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from automed.arrays import Array
from automed.targets.link import fit_link
from automed.targets.objective import Calibration
from automed.targets.thresholds import threshold_for

if TYPE_CHECKING:
    from torch import Tensor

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

    def description(self) -> dict[str, Any]:
        return asdict(self)


def calibrate(
    raw: Array, labels: Array, *, groups: Array, sensitivity: float | None
) -> PlattScaling:
    """Fit each label to the out-of-fold scores of the cases where it is known.

    Without a `sensitivity`, a label's threshold is its share of those cases. For calibrated
    probabilities that gives the highest sum of sensitivity and specificity, and it varies far less
    than the best point of a small sample's ROC curve.
    """
    known = labels >= 0
    prior = _PRIOR * len(groups) / len(np.unique(groups))  # a group's cases say much the same
    links = [fit_link(raw[has, k], labels[has, k], 2, prior=prior) for k, has in enumerate(known.T)]
    scaling = PlattScaling(
        slopes=[slope for slope, _ in links],
        offsets=[float(offset) for _, [offset] in links],
        thresholds=[0.5] * len(links),
    )
    outputs, thresholds = scaling.predictions(raw, labels, labels).outputs, []
    for k, has in enumerate(known.T):
        present = labels[has, k] == 1
        if sensitivity and present.any():
            rows = labels[:, k] == 1
            thresholds.append(threshold_for(sensitivity, outputs[rows, k], groups[rows]))
        elif scaling.slopes[k] and 0 < present.sum() < len(present):
            thresholds.append(float(present.mean()))
        else:  # nothing was learnt, so it is called only if it is likelier than not
            thresholds.append(0.5 if present.any() else 1.0)
    return replace(scaling, thresholds=thresholds)
