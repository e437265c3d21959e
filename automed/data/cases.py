"""Cases: what one prediction is about."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from automed.arrays import Array
from automed.data.dataset import Sample


@dataclass(frozen=True)
class Case:
    """One or more images with one label."""

    path: str
    """How tables and messages name it."""
    samples: tuple[Sample, ...]
    digests: tuple[str, ...]
    """Of each sample's content."""
    rows: tuple[int, ...]
    """Each sample's place in the data set."""
    views: tuple[int, ...] = (1,)
    """How many of the samples each named view has, in order. Without names there is one view."""

    @property
    def label(self) -> str:
        """Its label, as it is written."""
        return self.samples[0].label

    @property
    def patient(self) -> str | None:
        """Whose it is, if that is known."""
        return self.samples[0].patient

    @property
    def columns(self) -> Mapping[str, str]:
        """The table's other columns."""
        return self.samples[0].columns


def form_cases(samples: Sequence[Sample], digests: Sequence[str]) -> list[Case]:
    """A case for each image or volume."""
    return [
        Case(sample.path, (sample,), (digest,), (row,))
        for row, (sample, digest) in enumerate(zip(samples, digests, strict=True))
    ]


def first_rows(cases: Sequence[Case]) -> Array:
    """A row of the data set for each case, to look up what all its images share."""
    return np.array([case.rows[0] for case in cases], int)


def case_numbers(cases: Sequence[Case]) -> Array:
    """For each row of the data set, its case's place among all the cases."""
    numbers = np.empty(sum(len(case.rows) for case in cases), int)
    for number, case in enumerate(cases):
        numbers[list(case.rows)] = number
    return numbers
