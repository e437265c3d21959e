"""Whether the hospital alone says something of the outcome."""

import warnings

import numpy as np

from automed.arrays import Array
from automed.cohort.sites import site_names
from automed.evaluation.fixed_ridge import as_numbers
from automed.ingest.manifest import Finding
from automed.targets.base import Target
from automed.targets.notation import METRICS, number
from automed.targets.predictions import Predictions

_DOUBT, _LEAST_SHARE_OF_VARIANCE = 0.01, 0.01


def site_findings(target: Target, labels: Array, *, groups: Array, sites: Array) -> list[Finding]:
    """A finding if the labels differ between the sites by enough to matter, and by more than
    chance in an analysis of variance that counts each group once."""
    from scipy.stats import f_oneway

    labels, groups, sites = (each[sites != ""] for each in (labels, groups, sites))
    if target.from_masks or len(site_names(sites)) < 2:
        return []
    known = np.ma.masked_invalid(as_numbers(target, labels))
    numbers, places = known.filled(known.mean(axis=0)), np.unique(sites, return_inverse=True)[1]
    _, firsts, owners = np.unique(groups, return_index=True, return_inverse=True)
    of_groups, homes = _means(numbers, owners), places[firsts]
    with warnings.catch_warnings(action="ignore"):  # of sites whose labels are all alike
        chances = f_oneway(*(of_groups[homes == each] for each in np.unique(homes))).pvalue
    by_site = _means(numbers, places)[places]
    matters = by_site.var(axis=0) > _LEAST_SHARE_OF_VARIANCE * numbers.var(axis=0)
    if not (matters & (chances < _DOUBT / len(chances))).any():
        return []
    said = Predictions(labels, *target.objective.uncalibrated(by_site), groups)
    metric = target.scorer.curve_metric
    score = number(target.scorer.values(said, [metric])[metric], metric)
    message = (
        f"The site alone predicts the outcome: {METRICS[metric].name} is {score}. A model can earn "
        "that by telling the hospitals apart, so read the scores within sites, and with each site "
        "left out."
    )
    return [Finding("site_outcome", message)]


def _means(numbers: Array, places: Array) -> Array:
    sums = np.column_stack([np.bincount(places, column) for column in numbers.T])
    return sums / np.bincount(places)[:, None]
