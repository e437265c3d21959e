"""Groups: rows that no split or fold may divide."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from automed.arrays import Array, factorized
from automed.cohort.duplicates import SimilarPairs
from automed.cohort.neighbours import Neighbours, unit_vectors
from automed.ingest.manifest import ISSUER, Sample, classes_of, is_known
from automed.targets.base import Target

_LEAST_SHARE_OF_PAIRS = 0.05
_FEWEST_IN_A_STACK, _FEWEST_STACKS = 4, 12
Fits = Callable[[DisjointSet, int, int], bool]
"""Whether the groups of two rows may be one."""
_CLOSENESS, _STRICT_CLOSENESS = 0.8, 0.9
"""The distance below which two stacks may join, as a share of their usual distance."""
_SHARE, _STRICT_SHARE = 0.04, 0.1
"""The largest share of all the rows that likeness may put in one group."""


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
        # Two issuers may be one hospital under two names, so their patients stay together.
        _join_equal(sets, (s.patient and s.patient.partition(ISSUER)[0] for s in samples))
    if look_alikes:
        fits = _size_limit(samples, target, _SHARE)
        _join_look_alikes(sets, samples, similar, fits=fits)
        _join_stacks(sets, samples, similar.features, fits=fits, within=_CLOSENESS)
    return factorized(sets[row] for row in range(len(samples)))


def stricter(groups: Array, samples: Sequence[Sample], features: Array, *, target: Target) -> Array:
    """Unions of the groups, which also join stacks that are only somewhat alike."""
    sets = DisjointSet(range(len(samples)))
    _join_equal(sets, groups.tolist())
    fits = _size_limit(samples, target, _STRICT_SHARE)
    _join_stacks(sets, samples, features, fits=fits, within=_STRICT_CLOSENESS)
    return factorized(sets[row] for row in range(len(samples)))


def unidentified_pairs(samples: Sequence[Sample], pairs: Array) -> Array:
    """The pairs that may be of one patient for all that the ids say."""
    known = np.array([is_known(sample) for sample in samples], bool)
    return pairs[~known[pairs].all(axis=1)]


def _join_equal(sets: DisjointSet, keys: Iterable[Hashable]) -> None:
    """Merge the rows that share a key other than None."""
    firsts: dict[Hashable, int] = {}
    for row, key in enumerate(keys):
        if key is not None:
            sets.merge(row, firsts.setdefault(key, row))


def _join_look_alikes(
    sets: DisjointSet, samples: Sequence[Sample], similar: SimilarPairs, *, fits: Fits
) -> None:
    """Merge the closest first.

    One faint likeness between two large groups is chance. Taken for more, it would chain patients.
    """
    clear, faint = np.split(similar.look_alikes, [len(similar.look_alikes) - similar.faint])
    met: defaultdict[int, set[int]] = defaultdict(set)
    for pairs, least_share in ((clear, 0), (faint, _LEAST_SHARE_OF_PAIRS)):
        for one, other in unidentified_pairs(samples, pairs).tolist():
            met[one].add(other)
            met[other].add(one)
            if sets.connected(one, other) or not fits(sets, one, other):
                continue
            fewer, more = sorted((sets.subset(one), sets.subset(other)), key=len)
            links = sum(len(met[row] & more) for row in fewer)
            if links >= least_share * len(fewer) * len(more):
                sets.merge(one, other)


def _join_stacks(
    sets: DisjointSet, samples: Sequence[Sample], features: Array, *, fits: Fits, within: float
) -> None:
    """Compare groups of several images by their mean features, as images were compared.

    A frame's nearest neighbours are all of its own clip, and so hide its patient's other clips.
    """
    stacks = sorted(sorted(rows) for rows in sets.subsets() if len(rows) >= _FEWEST_IN_A_STACK)
    if len(stacks) < _FEWEST_STACKS or not features.size:
        return
    means = np.array([features[rows].mean(axis=0, dtype=np.float32) for rows in stacks])
    spread = np.maximum(features.std(axis=0, dtype=np.float32), 1e-6)
    nearest = Neighbours.of(unit_vectors((means - means.mean(axis=0)) / spread))
    closeness = nearest.closeness()
    order = np.argsort(closeness, kind="stable")
    # A stack with a known patient is spoken for by that row.
    rows = np.array([max(each, key=lambda row: is_known(samples[row])) for each in stacks])
    pairs = rows[nearest.pairs()[order[closeness[order] < within]]]
    for one, other in unidentified_pairs(samples, pairs).tolist():
        if not sets.connected(one, other) and fits(sets, one, other):
            sets.merge(one, other)


def _size_limit(samples: Sequence[Sample], target: Target | None, share: float) -> Fits:
    """No group may grow so far that the set or a class can't be split."""
    kinds, caps = _kinds_and_caps(samples, target)
    most = max(share * len(samples), min(10, len(samples) / 8))

    def fits(sets: DisjointSet, one: int, other: int) -> bool:
        if sets.subset_size(one) + sets.subset_size(other) > most:
            return False
        both = kinds[[*sets.subset(one), *sets.subset(other)]]
        return bool((np.bincount(both, minlength=len(caps)) <= caps).all())

    return fits


def _kinds_and_caps(samples: Sequence[Sample], target: Target | None) -> tuple[Array, Array]:
    """Each sample's kind, and how many of each kind one group may hold: a quarter of them."""
    if target is None:
        _, kinds, sizes = np.unique(classes_of(samples), return_inverse=True, return_counts=True)
        return kinds, sizes / 4
    labels = [sample.label for sample in samples]
    needed = [each.cases for each in target.essentials(target.encode(labels))]
    kinds = np.argmax([*needed, np.ones(len(labels), bool)], axis=0)
    return kinds, np.r_[np.sum(needed, axis=1) / 4, np.inf]
