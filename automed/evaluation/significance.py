"""Paired differences with their p-values, and the correction for the number of comparisons.

If two models are equally good, swapping their answers for some groups changes nothing but luck. A
swap lowers the difference just when the swapped groups favour the first model. So the share of
random halves of the groups that favour the other model is the paired permutation test's p-value,
and the middle 95% of the halves' differences is the interval that it does not reject (Hartigan,
1969). For the accuracy of independent cases, this is McNemar's mid-p test.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NotRequired

import numpy as np

from automed.arrays import Array
from automed.evaluation.intervals import half_sample_estimate, half_samples, variance_factor
from automed.targets.predictions import Predictions
from automed.targets.resampling import Estimate, Resample

_TAIL = 0.025


class Difference(Estimate):
    """A paired difference."""

    p: float
    """Two-sided, by itself."""
    p_holm: NotRequired[float]
    """Corrected for all of a run's comparisons."""


def paired_differences(
    measure: Callable[[Predictions, Resample], Mapping[str, Array]],
    first: Predictions,
    second: Predictions,
    *,
    seed: int,
) -> dict[str, Difference]:
    """The first's metrics less the second's, on the same cases."""
    second = first if _are_twins(first, second) else second

    def subtracted(resample: Resample) -> dict[str, Array]:
        seen = replace(resample, rng=None)
        ones, others = measure(first, seen), measure(second, seen)
        return {name: ones[name] - others[name] for name in ones}

    halves = half_samples(subtracted, max(first, second, key=variance_factor), seed=seed)
    # Two models that score alike on every group may yet differ on this share of new ones.
    unseen = 0 if second is first else 1 - _TAIL ** (1 / len(np.unique(first.groups)))
    return {name: _difference(*each, unseen) for name, each in halves.items()}


def _are_twins(first: Predictions, second: Predictions) -> bool:
    """Whether their answers differ by rounding alone."""
    pairs = (first.outputs, second.outputs), (first.predicted, second.predicted)
    return all(np.abs(one - other).max() <= 1e-6 * np.abs(one).max() for one, other in pairs)


def _difference(value: float, halves: Array, unseen: float) -> Difference:
    """A half with no difference, or none that is defined, counts by half on either side."""
    if np.isnan(value):
        return {"value": np.nan, "low": np.nan, "high": np.nan, "p": np.nan}
    halves = halves.round(12)
    if not np.nan_to_num(halves).any():
        return {"value": 0.0, "low": 0.0 - unseen, "high": unseen, "p": 1.0}
    sides = np.sign(np.nan_to_num(halves)) * np.sign(value)
    p = min((np.sum(1 - sides) + 2) / (len(halves) + 1), 1.0)
    found = half_sample_estimate(value, halves)
    return {"value": found["value"], "low": found["low"], "high": found["high"], "p": float(p)}


def holm_correction(family: Sequence[Difference]) -> None:
    """Give each its `p_holm`, by Holm's method. One that has no p-value is no comparison."""
    ranked = sorted((each for each in family if np.isfinite(each["p"])), key=lambda its: its["p"])
    least = 0.0
    for place, each in enumerate(ranked):
        least = each["p_holm"] = max(least, min((len(ranked) - place) * each["p"], 1.0))
