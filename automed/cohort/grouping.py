"""Groups: rows that no split or fold may divide."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from automed.arrays import Array
from automed.cohort.duplicates import SimilarPairs
from automed.ingest.manifest import ISSUER, Sample, classes_of, is_known
from automed.targets.base import Target

_LEAST_SHARE_OF_PAIRS = 0.05


def group(
    samples: Sequence[Sample],
    similar: SimilarPairs,
    *,
    patients: bool = False,
    look_alikes: bool = False,
    target: Target | None = None,
) -> Array:
    """A group number for each sample. Copies always share one.

    Look-alikes are never joined so far that what the `target` needs could not be split. Without
    one, it goes by the labels as they are written.
    """
    sets = DisjointSet(range(len(samples)))
    for one, other in similar.copies.tolist():
        sets.merge(one, other)
    if patients:
        first_row: dict[str, int] = {}
        for row, sample in enumerate(samples):
            if sample.patient is not None:
                # Two issuers may be one hospital under two names, so their patients stay together.
                sets.merge(row, first_row.setdefault(sample.patient.partition(ISSUER)[0], row))
    if look_alikes:
        _join_look_alikes(sets, samples, similar, target=target)
    return renumbered(np.array([sets[row] for row in range(len(samples))]))


def renumbered(groups: Array) -> Array:
    """The same groups, numbered from 0 in order of first appearance."""
    _, first, inverse = np.unique(groups, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[inverse]


def uncertain(samples: Sequence[Sample], pairs: Array) -> Array:
    """The pairs that may be of one patient for all that the ids say."""
    known = np.array([is_known(sample) for sample in samples], bool)
    return pairs[~known[pairs].all(axis=1)]


def _join_look_alikes(
    sets: DisjointSet, samples: Sequence[Sample], similar: SimilarPairs, *, target: Target | None
) -> None:
    """Merge the closest first, but never so far that the set or a class can't be split.

    One faint likeness between two large groups is chance. Taken for more, it would chain patients.
    """
    labels, caps = _kinds_and_caps(samples, target)
    most = max(0.04 * len(samples), min(10, len(samples) / 8))
    clear, faint = np.split(similar.look_alikes, [len(similar.look_alikes) - similar.faint])
    met: defaultdict[int, set[int]] = defaultdict(set)
    for pairs, least_share in ((clear, 0), (faint, _LEAST_SHARE_OF_PAIRS)):
        for one, other in uncertain(samples, pairs).tolist():
            met[one].add(other)
            met[other].add(one)
            if sets.connected(one, other) or sets.subset_size(one) + sets.subset_size(other) > most:
                continue
            fewer, more = sorted((sets.subset(one), sets.subset(other)), key=len)
            links = sum(len(met[row] & more) for row in fewer)
            kinds = np.bincount(labels[[*fewer, *more]], minlength=len(caps))
            if links >= least_share * len(fewer) * len(more) and (kinds <= caps).all():
                sets.merge(one, other)


def _kinds_and_caps(samples: Sequence[Sample], target: Target | None) -> tuple[Array, Array]:
    """Each sample's kind, and how many of each kind one group may hold: a quarter of them."""
    if target is None:
        _, kinds, sizes = np.unique(classes_of(samples), return_inverse=True, return_counts=True)
        return kinds, sizes / 4
    labels = [sample.label for sample in samples]
    needed = [each.cases for each in target.essentials(target.encode(labels))]
    kinds = np.argmax([*needed, np.ones(len(labels), bool)], axis=0)
    return kinds, np.r_[np.sum(needed, axis=1) / 4, np.inf]
