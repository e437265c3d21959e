"""Groups: rows that no split or fold may divide."""

import re
from collections.abc import Sequence

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from automed.arrays import Array
from automed.data.dataset import Sample
from automed.data.duplicates import SimilarPairs

_MOST_NUMBERED_CLASSES = 20
_NUMBER = re.compile(r"[-+\d.,eE]+")
ISSUER = "^^^"
"""Stands between an id and its issuer, as in HL7, where several issuers use that id."""


class EstimatedPatient(str):
    """An id that may name less than a patient, such as a clip. Look-alikes may still join it."""


def is_known(sample: Sample) -> bool:
    """Whether the sample's patient is known for certain, so that likeness has nothing to add."""
    return sample.patient is not None and not isinstance(sample.patient, EstimatedPatient)


def classes_of(samples: Sequence[Sample]) -> list[str]:
    """Each sample's class. Measurements and lists of labels make no classes, so they are one."""
    labels = [sample.label for sample in samples]
    distinct = set(labels)
    measured = len(distinct) > _MOST_NUMBERED_CLASSES and all(map(_NUMBER.fullmatch, distinct))
    return [""] * len(labels) if measured or any("|" in each for each in distinct) else labels


def group(
    samples: Sequence[Sample],
    similar: SimilarPairs,
    *,
    patients: bool = False,
    look_alikes: bool = False,
) -> Array:
    """A group number for each sample. Copies always share one."""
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
        _join_look_alikes(sets, samples, similar.look_alikes)
    return renumbered(np.array([sets[row] for row in range(len(samples))]))


def renumbered(groups: Array) -> Array:
    """The same groups, numbered from 0 in order of first appearance."""
    _, first, inverse = np.unique(groups, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[inverse]


def in_company(groups: Array) -> Array:
    """Whether each row shares its group with another."""
    return np.bincount(groups)[groups] > 1


def uncertain(samples: Sequence[Sample], pairs: Array) -> Array:
    """The pairs that may be of one patient for all that the ids say."""
    known = np.array([is_known(sample) for sample in samples], bool)
    return pairs[~known[pairs].all(axis=1)]


def _join_look_alikes(sets: DisjointSet, samples: Sequence[Sample], pairs: Array) -> None:
    """Merge the closest first, but never so far that the set or a class can't be split."""
    _, labels, class_sizes = np.unique(classes_of(samples), return_inverse=True, return_counts=True)
    most = max(0.04 * len(samples), min(10, len(samples) / 8))
    for one, other in uncertain(samples, pairs).tolist():
        if sets.connected(one, other):
            continue
        if sets.subset_size(one) + sets.subset_size(other) <= most:
            members = labels[[*sets.subset(one), *sets.subset(other)]]
            if (np.bincount(members, minlength=len(class_sizes)) <= class_sizes / 4).all():
                sets.merge(one, other)
