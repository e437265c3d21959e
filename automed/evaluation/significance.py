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
from automed.targets.base import Target
from automed.targets.detection import LEAST_GROUPS
from automed.targets.notation import METRICS
from automed.targets.predictions import Predictions
from automed.targets.resampling import Estimate, Resample

_TAIL = 0.025
_STREAM = 1 << 20


class Difference(Estimate):
    """A paired difference."""

    p: float
    """Two-sided, by itself."""
    p_holm: NotRequired[float]
    """Corrected for all of a run's comparisons."""


def paired_differences(
    target: Target,
    measure: Callable[[Predictions, Resample], Mapping[str, Array]],
    pair: tuple[Predictions, Predictions],
    *,
    seed: int,
) -> dict[str, Difference]:
    """The first's metrics less the second's, on the same cases."""
    first, second = pair
    widest = max(pair, key=variance_factor)

    def subtracted(resample: Resample) -> dict[str, Array]:
        seen = replace(resample, rng=None)
        ones, others = measure(first, seen), measure(second, seen)
        return {name: ones[name] - others[name] for name in ones}

    if _are_twins(first, second):
        values = subtracted(Resample.once(first.groups))
        nothing = {name: np.nan if np.isnan(own) else 0.0 for name, [own] in values.items()}
        return {name: Difference(value=v, low=v, high=v, p=v + 1) for name, v in nothing.items()}

    found, rng = {}, np.random.default_rng([seed, _STREAM])
    for name, (value, halves) in half_samples(subtracted, widest, seed=seed).items():
        groups = _groups_behind(target, first, name)
        if METRICS[name].kind == "share":
            # A mean over classes hangs on a rare one, which may show no case where the models part.
            # So it is allowed one such group more, as by Agresti and Min (2005).
            spread = np.linalg.norm(1 / groups - 1 / groups.max()) / len(groups)
            halves = halves + rng.normal(0, spread, len(halves))
        found[name] = _difference(value, halves, groups.min(), name)
    return found


def _groups_behind(target: Target, predictions: Predictions, metric: str) -> Array:
    """How many groups each class or side has that a metric judges apart, or else all together."""
    binaries = target.scorer.binary(predictions).values()
    sides = METRICS[metric].rests_on[: 1 if len(binaries) > 1 else None]
    rows = (getattr(binary, side) for binary in binaries for side in sides)
    counts = [len(np.unique(predictions.groups[each])) for each in rows]
    counted = [each for each in counts if target.needs_every_class or each >= LEAST_GROUPS]
    return np.array(counted or counts or [len(np.unique(predictions.groups))])


def _are_twins(first: Predictions, second: Predictions) -> bool:
    """Whether two sets of predictions differ by rounding alone."""
    pairs = (first.outputs, second.outputs), (first.predicted, second.predicted)
    return all(np.abs(one - other).max() <= 1e-6 * np.abs(one).max() for one, other in pairs)


def _difference(value: float, halves: Array, groups: int, metric: str) -> Difference:
    """A half with no difference, or none that is defined, counts by half on either side."""
    halves = halves.round(12)
    sides = np.sign(np.nan_to_num(halves)) * np.sign(value)
    p = np.minimum((np.sum(1 - sides) + 2) / (len(halves) + 1), 1)
    found = half_sample_estimate(value, halves)
    low, high = found["low"], found["high"]
    if high - low < 1e-9:  # what all these groups show may yet fail in this share of new ones
        low, high = value + np.array([-1, 1]) * (1 - _TAIL ** (1 / groups))
    if METRICS[metric].kind == "share" or METRICS[metric].rests_on:
        low, high = np.clip([low, high], min(value, -1), max(value, 1))
    return {"value": found["value"], "low": float(low), "high": float(high), "p": float(p)}


def holm_correction(family: Sequence[Difference]) -> None:
    """Give each difference its `p_holm`, by Holm's method. One with no p-value is no comparison."""
    ranked = sorted((each for each in family if np.isfinite(each["p"])), key=lambda its: its["p"])
    least = 0.0
    for place, each in enumerate(ranked):
        least = each["p_holm"] = max(least, min((len(ranked) - place) * each["p"], 1.0))
