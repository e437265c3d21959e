"""Removing the hospital from the features, where hospitals that are left out gain by it.

The directions in which the sites' means differ, at equal labels, are projected out. So a new case
needs no site, and no batch of others.
"""

import numpy as np

from automed.arrays import Array
from automed.cohort.development import Development
from automed.cohort.sites import site_names, sites_in_turn
from automed.evaluation.fixed_ridge import as_numbers, gaussian_kernel, nested_ridge
from automed.evaluation.scores import difference
from automed.targets.notation import METRICS
from automed.targets.predictions import Predictions

LEAST_SITES = 3
"""The sites that it takes: one to leave out, and two that differ."""
_MOST_ROWS = 2000
_MOST_SHARE_REMOVED = 0.25


def site_axes(rows: Array, dev: Development, cases: Array) -> Array:
    """2 × axes × columns, for the rows of some cases: what finds each axis, and what it adds."""
    sites, spread = dev.sites[cases], rows.std(axis=0)
    scale = spread + 0.1 * spread.mean() + 1e-12
    members = sites[:, None] == np.array(site_names(sites) or [""])
    numbers = np.ma.masked_invalid(as_numbers(dev.target, dev.labels[cases]))
    design = np.c_[members, sites == "", (numbers - numbers.mean(axis=0)).filled(0)]
    shifts = np.linalg.lstsq(design, rows / scale)[0][: members.shape[1]]
    _, _, axes = np.linalg.svd(shifts - shifts.mean(axis=0), full_matrices=False)
    axes = axes[: min(len(shifts) - 1, int(_MOST_SHARE_REMOVED * rows.shape[1]))]
    return np.stack([axes / scale, axes * scale]).astype(np.float32)


def gains_by_removal(rows: Array, dev: Development, seed: int) -> bool:
    """Whether a fixed kernel ridge does better at left-out sites, by over a standard error."""
    cases = np.random.default_rng(seed).permutation(np.flatnonzero(dev.sites != ""))[:_MOST_ROWS]
    rows, labels, groups = rows[cases], dev.labels[cases], dev.groups[cases]
    target, numbers, plain = dev.target, as_numbers(dev.target, labels), gaussian_kernel(rows)
    raw, turns = np.zeros((2, *numbers.shape)), np.zeros(len(cases), int)
    for turn, is_out in enumerate(sites_in_turn(dev.sites[cases])):
        fit, score = np.flatnonzero(~np.isin(groups, groups[is_out])), np.flatnonzero(is_out)
        if not len(fit):
            return False
        finding, adding = site_axes(rows[fit], dev, cases[fit])
        for way, kernel in enumerate([gaussian_kernel(rows - rows @ finding.T @ adding), plain]):
            ends = np.array([len(fit)])
            raw[way, score] = nested_ridge(kernel, numbers, fit=fit, score=score, ends=ends)
        turns[score] = turn
    both = (
        Predictions(labels, *target.objective.uncalibrated(each), groups, turns) for each in raw
    )
    metric = target.scorer.curve_metric
    change = difference(target, *both, seed=seed, names=[metric])[metric]
    gain = -change["value"] if METRICS[metric].lower_is_better else change["value"]
    return gain > (change["high"] - change["low"]) / 4
