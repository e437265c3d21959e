"""Cases: what one prediction is about."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from automed.arrays import Array, grouped
from automed.ingest.manifest import Sample
from automed.ingest.paths import Folders


@dataclass(frozen=True)
class Case:
    """One or more images with one label."""

    path: str
    """The case's name in tables and messages."""
    samples: tuple[Sample, ...]
    digests: tuple[str, ...]
    """The digest of each sample's content."""
    rows: tuple[int, ...]
    """Each sample's place in the data set."""
    views: tuple[int, ...] = (1,)
    """How many of the samples each named view has, in order. Without names there is one view."""

    @property
    def label(self) -> str:
        """The case's label, as it is written."""
        return self.samples[0].label

    @property
    def patient(self) -> str | None:
        """The case's patient, if known."""
        return self.samples[0].patient

    @property
    def columns(self) -> Mapping[str, str]:
        """The table's other columns. One in which its images differ, such as the eye, is blank."""
        cells: dict[str, set[str]] = defaultdict(set)
        for sample in self.samples:
            for name, cell in sample.columns.items():
                cells[name] |= {cell} - {""}
        return {name: each.pop() if len(each) == 1 else "" for name, each in cells.items()}

    @property
    def as_row(self) -> Sample:
        """The case's first sample, with the columns of the whole case."""
        return replace(self.samples[0], columns=self.columns)


def form_cases(
    samples: Sequence[Sample], digests: Sequence[str], views: Sequence[str] = ()
) -> list[Case]:
    """The cases, in the order of their first samples. Within one, samples go by view and content.

    A case of several samples is named for its own folder, or else for its first sample.
    """
    members = grouped(((s.case, s.part) if s.case else row, row) for row, s in enumerate(samples))
    folders = Folders(path for sample in samples for path in sample.listed)
    place = {view: at for at, view in enumerate(views)}
    cases = []
    for rows in members.values():
        rows.sort(key=lambda row: (place.get(samples[row].view, 0), digests[row]))
        own = tuple(samples[row] for row in rows)
        path = min(sample.path for sample in own)
        # The files of a lesion are those of the image's other lesions too.
        if len(own) > 1 and all(s.path in (*s.listed, folders.own(s.listed)) for s in own):
            path = folders.own(path for sample in own for path in sample.listed) or path
        sizes = tuple(sum(sample.view == view for sample in own) for view in views)
        contents = tuple(digests[row] for row in rows)
        cases.append(Case(path, own, contents, tuple(rows), sizes or (len(own),)))
    return cases


def first_rows(cases: Sequence[Case]) -> Array:
    """A row of the data set for each case, to look up what all its images share."""
    return np.array([case.rows[0] for case in cases], int)


def case_numbers(cases: Sequence[Case]) -> Array:
    """For each row of the data set, its case's place among all the cases."""
    numbers = np.empty(sum(len(case.rows) for case in cases), int)
    for number, case in enumerate(cases):
        numbers[list(case.rows)] = number
    return numbers
