"""Dividing whole groups among parts, so that each part has its share of each class."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from automed.arrays import Array
from automed.data.grouping import renumbered
from automed.plugin.task import Fold
from automed.targets.base import Target


def stratified_group_split(
    labels: Array,
    groups: Array,
    shares: Sequence[float],
    rng: np.random.Generator,
    least: Sequence[int] | None = None,
) -> Array:
    """Assign whole groups to parts, keeping each class's share. Returns each row's part.

    Large groups go first, each to the part that is furthest short of its classes. Where the groups
    suffice, each part gets `least` groups of every class: by default one. A row's `labels`
    are its class, or a flag for each class if it may have several.
    """
    groups = renumbered(groups)
    flags = labels if labels.ndim > 1 else labels[:, None] == np.arange(labels.max() + 1)
    counts = np.zeros((groups.max() + 1, flags.shape[1]))
    np.add.at(counts, groups, flags)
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
    return renumbered(connected_components(graph, directed=False)[1][first])
