"""From raw scores to probabilities, and from probabilities to a threshold."""

import numpy as np

from automed.arrays import Array

_SLOPES = (0.1, 50.0)
"""Log-odds for a standard deviation of the scores."""
_USUAL_SLOPE, _PULL = 1.0, 4.0
"""A prior on the slope, which a handful of positives would let swing from fold to fold."""
_SUREST = 1e-9
_HIGHEST_SENSITIVITY = 0.999


def fit_link(
    scores: Array, ranks: Array, levels: int, *, prior: float = 1.0
) -> tuple[float, Array]:
    """The slope and offsets that make `sigmoid(slope * score + offsets[k])` the chance of rank > k.

    As in Platt's scaling, the targets allow for one case more than was seen, of any rank. So
    flawless scores give no certainty, and the offsets fall strictly even past a rank with no case.

    Args:
        scores: Each case's out-of-fold score.
        ranks: Each case's rank, from 0.
        levels: How many ranks there are. Two make this Platt's scaling.
        prior: How many times the usual weight the prior on the slope has.
    """
    from scipy.optimize import minimize
    from scipy.special import expit, logit

    cuts = np.arange(levels - 1)
    further = 1 - (cuts + 1) / levels
    if not len(scores):
        return 0.0, logit(further)
    if len(np.unique(ranks)) == levels:  # so that the one case more does not swell a rare rank
        further = np.mean(ranks[:, None] > cuts, axis=0)
    targets = (len(scores) * (ranks[:, None] > cuts) + further) / (len(scores) + 1)
    start = logit(targets.mean(axis=0))
    if not varies(scores):
        return 0.0, start
    mean, spread = scores.mean(), scores.std()
    standard = (scores[:, None] - mean) / spread

    def cross_entropy(point: Array) -> tuple[float, Array]:
        odds, stretch = point[0] * standard + point[1:], np.log(point[0] / _USUAL_SLOPE)
        errors = expit(odds) - targets
        loss = (np.logaddexp(0, odds) - targets * odds).sum() + prior * _PULL * stretch**2
        by_slope = (errors * standard).sum() + 2 * prior * _PULL * stretch / point[0]
        return loss, np.r_[by_slope, errors.sum(axis=0)]

    bounds = [_SLOPES, *[(None, None)] * len(cuts)]
    best = minimize(
        cross_entropy, np.r_[_USUAL_SLOPE, start], jac=True, method="L-BFGS-B", bounds=bounds
    ).x
    slope = float(best[0] / spread)
    return slope, np.minimum.accumulate(best[1:]) - slope * mean


def varies(scores: Array) -> bool:
    """Whether some scores differ by more than rounding."""
    return len(scores) > 1 and bool(scores.std() > 1e-9 * np.abs(scores).max())


def log_odds(chances: Array) -> Array:
    """The log-odds of some probabilities, kept finite."""
    chances = chances.clip(_SUREST, 1 - _SUREST)
    return np.log(chances / (1 - chances))


def log_losses(chances: Array, present: Array) -> Array:
    """The cross-entropy of each probability that something is present."""
    odds = log_odds(chances)
    return np.logaddexp(0, odds) - present * odds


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
