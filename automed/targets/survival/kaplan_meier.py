"""Kaplan–Meier estimates, from SciPy."""

import warnings
from typing import Any

import numpy as np

from automed.arrays import Array


def kaplan_meier(follow_up: Array, times: Array) -> Array:
    """3 × times: the share free of the event, and its 95% interval. NaN past the last case."""
    from scipy.stats import ecdf

    curve = ecdf(_censored(follow_up)).sf
    with warnings.catch_warnings(action="ignore"):  # that a share of 0 or 1 has no interval
        edges = curve.confidence_interval(method="log-log")
    shares = np.array([each.evaluate(times) for each in (curve, edges.low, edges.high)])
    return np.where((times <= follow_up[:, 0].max()) | (shares[0] == 0), shares, np.nan)


def log_rank(one: Array, other: Array) -> float:
    """The two-sided p-value of the difference between two follow-ups."""
    from scipy.stats import logrank

    with warnings.catch_warnings(action="ignore"):  # where neither has an event
        return float(logrank(_censored(one), _censored(other)).pvalue)


def _censored(follow_up: Array) -> Any:
    from scipy.stats import CensoredData

    return CensoredData.right_censored(follow_up[:, 0], follow_up[:, 1] == 0)
