"""Random weightings of the groups, from which intervals are made.

Each draw gives every group a random weight (the Bayesian bootstrap). A plain bootstrap of flawless
predictions is flawless, so a draw also holds an unseen group, which is wholly right in half of the
draws and wholly wrong in the others. For independent cases this gives the mid-p binomial interval.
What being right or wrong does to a metric is for the target to say.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypedDict

import numpy as np

from automed.arrays import Array


class Estimate(TypedDict):
    """A metric and its 95% interval."""

    value: float
    low: float
    high: float


def columns_of(estimates: Iterable[Mapping[str, Any]]) -> Array:
    """3 × estimates: the values, and the low and high ends, with NaN where they are undefined."""
    return np.array([[own["value"], own["low"], own["high"]] for own in estimates], float).T


class Unseen(NamedTuple):
    """The weight of an unseen group in each draw. One of the two is always 0."""

    right: Array
    wrong: Array


@dataclass(frozen=True)
class Resample:
    """Draws of the cases. Without `rng`, the weights are all there is, and no group is unseen."""

    weights: Array
    """Draws × cases."""
    groups: Array
    """Each case's group."""
    rng: np.random.Generator | None = None

    @classmethod
    def once(cls, groups: Array) -> "Resample":
        """The one draw that counts each case once, and so gives the metrics' own values."""
        return cls(np.ones((1, len(groups))), groups)

    def __len__(self) -> int:
        return len(self.weights)

    def unseen(self, like: Array | None = None) -> Unseen:
        """A further group, as large as that of a random case: of any, or of those in a mask."""
        groups = self.groups if like is None else self.groups[like]
        if self.rng is None or not len(groups):
            return Unseen(np.zeros(len(self)), np.zeros(len(self)))
        sizes = np.unique(groups, return_counts=True)[1]
        size = self.rng.choice(np.repeat(sizes, sizes), len(self))
        weight = size * self.rng.exponential(size=len(self))
        wrong = self.rng.random(len(self)) < 0.5
        return Unseen(weight * ~wrong, weight * wrong)

    def choice(self, among: Array) -> Array:
        """A random choice among some values, for each draw."""
        return self.rng.choice(among, len(self)) if self.rng else among[:1].repeat(len(self))

    def mean(self, values: Array) -> Array:
        """The weighted mean of the cases' values, in each draw."""
        return ratio(self.weights @ values.astype(float), self.totals)

    def mean_of_known(self, values: Array) -> Array:
        """The weighted mean without NaNs, with an unseen group as far out as any, either way."""
        known = np.isfinite(values)
        if not known.any():
            return np.full(len(self), np.nan)
        centre, unseen = values[known].mean(), self.unseen(known)
        gaps = np.where(known, values - centre, 0)
        total = self.weights @ gaps + np.abs(gaps).max() * (unseen.right - unseen.wrong)
        return np.asarray(centre + ratio(total, self.weights @ known + unseen.right + unseen.wrong))

    def mean_loss(self, losses: Array, unseen: Unseen, if_wrong: float | Array) -> Array:
        """The weighted mean loss, with an unseen group whose loss is 0 where it is right."""
        total = self.weights @ losses.astype(float) + if_wrong * unseen.wrong
        return ratio(total, self.totals + unseen.right + unseen.wrong)

    def spread_factor(self, labels: Array) -> Array:
        """How an unseen group, at the labels' mean or as far out as any, changes their variance.

        It is for the metrics that divide by that variance.
        """
        squares = (labels - labels.mean()) ** 2
        squares /= squares.max() or 1
        factor = ratio(self.mean_loss(squares, self.unseen(), 1), self.mean(squares))
        return np.nan_to_num(factor, nan=1)

    @cached_property
    def variance(self) -> float:
        """The variance of the weights, which is above 1 under cross-validation."""
        return float(self.weights.var())

    @cached_property
    def totals(self) -> Array:
        """The weight of all the cases, in each draw."""
        return np.asarray(self.weights.sum(axis=1))

    def sums(
        self, bins: Array, count: int, values: Array | None = None, *, among: Array | None = None
    ) -> Array:
        """Draws × bins: the weight in each bin, or the weighted sum of the cases' values.

        With the mask `among`, the bins and values are of those cases alone.
        """
        from scipy.sparse import csc_array

        values = np.ones(len(bins)) if values is None else values.astype(float)
        ends = np.arange(len(bins) + 1) if among is None else np.r_[0, among.cumsum()]
        cells = csc_array((values, bins, ends), shape=(count, len(self.groups)))
        return np.asarray(cells @ self.weights.T).T


def mean_of_defined(values: Array, weights: Array | float = 1.0) -> Array:
    """The weighted mean of each row, without its NaNs, which stand for classes that it lacks."""
    weights = weights * np.isfinite(values)
    return ratio((weights * np.nan_to_num(values)).sum(axis=1), weights.sum(axis=1))


def ratio(above: Array, below: Array) -> Array:
    """A quotient that is NaN where there is nothing to divide by."""
    return np.divide(above, below, out=np.full(above.shape, np.nan), where=below > 1e-9)
