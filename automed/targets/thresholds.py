"""The threshold that reaches a sensitivity on new patients, from a few development ones."""

import numpy as np

from automed.arrays import Array
from automed.targets.link import log_odds, varies

_HIGHEST_SENSITIVITY = 0.999


def threshold_for(sensitivity: float, positives: Array, groups: Array) -> float:
    """The highest probability from which that share of new positives is found, on average.

    A new positive falls below the k-th lowest of n with a chance of k / (n + 1). Where even the
    lowest is too high, as for 95% with under 19, their log-odds are taken to be normal.

    Args:
        sensitivity: The share to find.
        positives: The out-of-fold probabilities of some positive cases.
        groups: The group of each of those cases.
    """
    from scipy.special import expit, stdtrit

    odds, missed = log_odds(positives), 1 - min(sensitivity, _HIGHEST_SENSITIVITY)
    count = _effective_count(odds, groups)
    if (rank := missed * (count + 1) + 1e-9) >= 1:
        return float(np.quantile(positives, (rank - 0.5) / count, method="hazen"))
    if count < 1.5:  # one patient shows nothing of how far down the next may lie
        return 0.0
    reach = stdtrit(count - 1, missed) * odds.std() * np.sqrt((count + 1) / (count - 1))
    return float(min(expit(odds.mean() + reach), positives.min()))


def _effective_count(values: Array, groups: Array) -> float:
    """How many independent cases would say as much, by Kish's design effect."""
    _, which, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    further = sizes @ sizes / len(values) - 1
    if not further or not varies(values):
        return len(sizes)
    within = np.sum((values - (np.bincount(which, values) / sizes)[which]) ** 2)
    within /= len(values) - len(sizes)
    correlation = np.clip(1 - within / values.var(ddof=1), 0, 1) if len(sizes) > 1 else 1
    return float(len(values) / (1 + further * correlation))
