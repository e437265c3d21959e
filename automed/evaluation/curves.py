"""The points of ROC bands, calibration plots and decision curves."""

from collections.abc import Mapping

import numpy as np

from automed.arrays import Array
from automed.evaluation.intervals import draw
from automed.targets.detection import by_level, strata_of, stratum_weight
from automed.targets.predictions import BinaryPredictions, Predictions
from automed.targets.resampling import Resample, ratio

FALSE_POSITIVE_RATES = np.linspace(0, 1, 101)
_BAND_DRAWS = 400


def roc_bands(
    binaries: Mapping[str, BinaryPredictions], predictions: Predictions, *, seed: int
) -> dict[str, Array]:
    """Each curve's 95% interval of sensitivity at each of `FALSE_POSITIVE_RATES`: 2 × rates."""

    def measure(resample: Resample) -> dict[str, Array]:
        return {
            name: sensitivities(each, resample, folds=predictions.folds)
            for name, each in binaries.items()
        }

    draws = draw(measure, predictions, seed=seed, draws=_BAND_DRAWS)
    return {name: np.quantile(each, [0.025, 0.975], axis=0) for name, each in draws.items()}


def sensitivities(
    binary: BinaryPredictions,
    resample: Resample,
    *,
    folds: Array | None = None,
    rates: Array = FALSE_POSITIVE_RATES,
) -> Array:
    """Draws × rates: the height of the ROC curve or, as for AUC, the mean of the folds' curves.

    An unseen positive group ranks first where it is right, and as negatives do where it is wrong.
    """
    total, weight = np.zeros((len(resample), len(rates))), np.zeros((len(resample), 1))
    for among in strata_of(binary.present, binary.absent, folds):
        positives, tied, reached, negatives = by_level(
            binary.chances, binary.present, among, resample
        )
        found = positives.cumsum(axis=0)
        # At each positive's score the curve climbs, on a slope where negatives share that score.
        false, true = (
            np.stack(corners, axis=1).reshape(-1, len(resample)).T
            for corners in ((reached - tied, reached), (found - positives, found))
        )
        heights = list(map(np.interp, np.outer(negatives, rates) + 1e-9, false, true))
        own = stratum_weight(found[-1], negatives)[:, None]
        total += own * np.nan_to_num(ratio(np.array(heights), found[-1][:, None]))
        weight += own
    seen, unseen = resample.weights @ (1.0 * binary.present), resample.unseen(binary.present)
    further = unseen.right[:, None] + np.outer(unseen.wrong, rates)
    return (ratio(total, weight) * seen[:, None] + further) / (seen + sum(unseen))[:, None]


def operating_point(binary: BinaryPredictions) -> tuple[float, float]:
    """The false-positive rate and the sensitivity of the calls that were made."""
    return binary.called[binary.absent].mean(), binary.called[binary.present].mean()


def reliability(binary: BinaryPredictions) -> tuple[Array, Array]:
    """The mean probability and the share that came true, in bins of equal count."""
    stated, true = binary.chances[binary.known], binary.present[binary.known]
    bins = np.array_split(np.argsort(stated), int(np.clip(len(stated) // 15, 1, 10)))
    return np.array([stated[b].mean() for b in bins]), np.array([true[b].mean() for b in bins])


def net_benefit(
    binary: BinaryPredictions, thresholds: Array, prevalence: float
) -> tuple[Array, Array]:
    """The net benefit of acting where the probability reaches each threshold, and of acting on all.

    It is true positives less false ones, weighed by the threshold's odds, for each case (Vickers
    and Elkin, 2006), in a population of which this share has the thing.
    """
    cost = (1 - prevalence) * thresholds / (1 - thresholds)
    found, raised = (
        1 - np.searchsorted(np.sort(binary.chances[side]), thresholds) / side.sum()
        for side in (binary.present, binary.absent)
    )
    return prevalence * found - cost * raised, prevalence - cost
