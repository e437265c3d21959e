"""Dividing whole groups among parts, so that each part has its share of each class."""

import hashlib
from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from automed.arrays import Array, factorized
from automed.plugin.task import Fold
from automed.targets.base import Target

_LEAST_GAIN = 0.1
"""The least gain in chi-square for which a group is moved out of its place."""
_PRESENCE = 1e9
"""The cost, in chi-square, of a part's lacking a group that it must have."""


def stratified_group_split(
    labels: Array,
    groups: Array,
    shares: Sequence[float],
    rng: np.random.Generator,
    *,
    least: Sequence[int] | None = None,
    names: Array | None = None,
) -> Array:
    """Assign whole groups to parts, keeping each class's share. Returns each row's part.

    The groups stand in a random order that no label shapes, and each class is cut along it into the
    shares. So a changed label moves only the groups next to a cut. Further groups move only where
    large ones, or several classes to a group, leave the parts lopsided.

    Args:
        labels: Each row's class, or a flag for each class if it may have several.
        groups: Each row's group.
        shares: The parts' shares of the rows.
        rng: The generator that draws the order.
        least: How many groups of every class each part gets where they suffice. By default one.
        names: Each row's name, such as its patient, so that other rows never change the order.
    """
    groups = np.unique(groups, return_inverse=True)[1]
    draws = rng.random(groups.max() + 1) if names is None else _hashed(names, groups, rng)
    groups = np.argsort(np.argsort(draws, kind="stable"))[groups]
    counts = _counts(labels, groups)
    # In powers of two, so that two about equally common classes do not change places.
    rarity = 2 ** -np.log2(counts.sum(axis=0).clip(1)).round()
    classes, parts = (counts * rarity).argmax(axis=1), np.empty(len(counts), int)
    for each in np.unique(classes):
        sizes = counts[classes == each, each].clip(1)
        middles = (sizes.cumsum() - sizes / 2) / sizes.sum()
        parts[classes == each] = np.searchsorted(np.cumsum(shares)[:-1], middles)
    fewest = np.array(least or [1] * len(shares))
    return _evened(parts, counts, shares=np.array(shares), least=fewest)[groups]


def _hashed(names: Array, groups: Array, rng: np.random.Generator) -> Array:
    """A random text for each group, from the first of its names and from no other group."""
    salt, order = rng.bytes(16), np.argsort(names)
    firsts = names[order[np.unique(groups[order], return_index=True)[1]]]
    return np.array([hashlib.blake2b(name.encode(), salt=salt).hexdigest() for name in firsts])


def _counts(labels: Array, groups: Array) -> Array:
    """Groups × classes: how many rows each has."""
    flags = labels if labels.ndim > 1 else labels[:, None] == np.arange(labels.max() + 1)
    counts = np.zeros((groups.max() + 1, flags.shape[1]))
    np.add.at(counts, groups, flags)
    return counts


def _evened(parts: Array, counts: Array, *, shares: Array, least: Array) -> Array:
    """The parts after moving one group at a time, each time the one that evens them most."""
    counts = np.column_stack([counts, counts.sum(axis=1)])
    has, rows = 1.0 * (counts > 0), np.arange(len(counts))
    wanted = np.outer(shares, counts.sum(axis=0).clip(1))
    own = counts**2 @ (1 / wanted.T)
    while True:
        members = np.eye(len(shares))[parts].T
        excess, surplus = (members @ counts - wanted) / wanted, members @ has - least[:, None]
        pull = 2 * counts @ excess.T
        arriving = own + pull - _PRESENCE * has @ (surplus < 0).T
        leaving = own - pull + _PRESENCE * has @ (surplus <= 0).T
        costs = (arriving + leaving[rows, parts, None]).round(4)
        costs[rows, parts] = 0
        group, part = np.unravel_index(costs.argmin(), costs.shape)
        if costs[group, part] > -_LEAST_GAIN:
            return parts
        parts[group] = part


def greedy_group_split(
    labels: Array,
    groups: Array,
    shares: Sequence[float],
    rng: np.random.Generator,
    *,
    least: Sequence[int] | None = None,
) -> Array:
    """Each row's part, by giving each group in turn, large ones first, to the part most lacking it.

    One changed label can move many groups. Stored recipes of formats 1 and 2 were split so.
    """
    groups = factorized(groups)
    counts = _counts(labels, groups)
    wanted = np.outer(shares, np.maximum(counts.sum(axis=0), 1))
    held = np.zeros_like(wanted)
    owed = np.outer(least or [1] * len(shares), np.ones(counts.shape[1]))
    unassigned = (counts > 0).sum(axis=0)
    parts = np.empty(len(counts), int)
    order = np.argsort(-counts.sum(axis=1) * rng.uniform(0.5, 1.5, len(counts)))
    if labels.ndim > 1:  # rare classes first, since their groups bring the common ones along
        rarest = np.where(counts > 0, unassigned, np.inf).min(axis=1)
        order = order[np.argsort(rarest[order], kind="stable")]
    for each in order:
        has = counts[each] > 0
        fullness = ((held + counts[each] / 2) / wanted) @ (counts[each] / wanted.sum(axis=0))
        last_chance = has & (unassigned <= owed.sum(axis=0))
        urgency = (owed[:, last_chance] > 0).sum(axis=1)
        part = parts[each] = np.lexsort((held.sum(axis=1), fullness.round(9), -urgency))[0]
        held[part] += counts[each]
        owed[part] = np.maximum(owed[part] - has, 0)
        unassigned -= has
    return parts[groups]


def make_folds(
    labels: Array, groups: Array, scorable: Array, count: int, rng: np.random.Generator
) -> list[Fold]:
    """Folds that score each `scorable` row once, and fit on every row outside its groups."""
    rows = np.flatnonzero(scorable)
    count = min(count, len(np.unique(groups[rows])))
    parts = stratified_group_split(labels[rows], groups[rows], [1 / count] * count, rng)
    scored = (rows[parts == part] for part in np.unique(parts))
    return [Fold(np.flatnonzero(~np.isin(groups, groups[score])), score) for score in scored]


def can_validate(target: Target, labels: Array, validation: Array) -> bool:
    """Whether some validation rows leave on both sides all that a model needs."""
    essentials = target.essentials(labels)
    return all(each.cases[side].any() for each in essentials for side in (validation, ~validation))


def coarsest(first: Array, second: Array) -> Array:
    """Groups that keep together whatever either grouping keeps together."""
    second = second + first.max() + 1
    graph = coo_array((np.ones(len(first)), (first, second)), shape=(second.max() + 1,) * 2)
    return factorized(connected_components(graph, directed=False)[1][first])
