"""Scores by hospital."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from automed.arrays import Array
from automed.cohort.sites import site_names
from automed.evaluation.intervals import estimates
from automed.evaluation.scores import brief_metrics, counts_of
from automed.evaluation.subgroups import RARE, UNKNOWN, reportable_columns
from automed.ingest.manifest import SITE, Manifest, Sample
from automed.recipe.schema import SplitOptions
from automed.targets.base import Target
from automed.targets.predictions import Predictions
from automed.targets.resampling import Resample, mean_of_defined


def sites_of(samples: Sequence[Sample], manifest: Manifest, options: SplitOptions) -> Array:
    """Each sample's site. It is empty if it is unknown, or if its name may be a patient's own."""
    is_named = options.site_column != SITE or options.test == "sites"
    column = manifest.column_for(options.site_column) if is_named else manifest.site_column
    for levels in reportable_columns(samples, (), also=[column] if column else []).values():
        return np.where(np.isin(levels, (UNKNOWN, RARE)), "", levels)
    return np.full(len(samples), "")


def mean_of_sites(
    target: Target, predictions: Predictions, sites: Array, *, seed: int
) -> dict[str, Any]:
    """The mean of the sites' own scores, weighted by cases. Telling sites apart earns none."""
    names, members = brief_metrics(target), [sites == name for name in site_names(sites)]

    def measure(resample: Resample) -> dict[str, Array]:
        each = [
            target.scorer.measure(
                predictions[own],
                replace(resample, weights=resample.weights[:, own], groups=resample.groups[own]),
                names,
            )
            for own in members
        ]
        sizes = np.sum(members, axis=1)
        return {n: mean_of_defined(np.column_stack([own[n] for own in each]), sizes) for n in names}

    return counts_of(predictions[sites != ""]) | estimates(measure, predictions, seed=seed)
