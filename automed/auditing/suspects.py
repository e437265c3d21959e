"""Suspects that might give the label away, each as features of the samples."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from automed.arrays import Array, factorized
from automed.evaluation.subgroups import MOST_LEVELS, shortcut_columns
from automed.imaging.thumbnails import SIDE, Thumbnails
from automed.ingest.infer.headings import describes_acquisition, describes_patient
from automed.ingest.manifest import Sample
from automed.ingest.spelling import place_of
from automed.ingest.tables.column_reader import Column, ColumnReader

Source = Literal[
    "border",
    "file",
    "make_up",
    "column",
    "unknown_column",
    "other_column",
    "mask",
    "gap",
    "variable",
]
_MOST_CATEGORIES = 50
_RESULTS = {"positive", "negative", "pos", "neg"}


class Suspect(NamedTuple):
    """One property of the samples that might give the label away."""

    source: Source
    name: str
    """The suspect's name in a report."""
    features: Array
    """Samples × features or, for a column, a number for each sample's level."""
    values: Array | None = None
    """For a variable, a number for each distinct value, and −1 for a gap."""


def suspects_in(
    samples: Sequence[Sample],
    thumbnails: Thumbnails,
    variables: Sequence[str],
    *,
    readers: Sequence[str] = (),
    sites: Sequence[str] = (),
) -> list[Suspect]:
    """The suspects that differ between samples. `variables` are the columns that a model may use.

    The columns of `readers` are meant to tell the label, and no model sees them. `sites` are
    columns that the recipe treats as sources of images, whatever they are called.
    """
    from_edge = np.minimum(np.arange(SIDE), np.arange(SIDE)[::-1])
    border = np.minimum.outer(from_edge, from_edge) < SIDE // 16
    corners = np.maximum.outer(from_edge, from_edge) < SIDE // 8
    height, width = thumbnails.shapes[:, 0], thumbnails.shapes[:, 1]
    file = np.column_stack([height, width, height / width, _one_hot(thumbnails.formats)])
    every = [
        Suspect("border", "the image's border", thumbnails.grey[:, border | corners]),
        Suspect("file", "image size and file format", file),
        Suspect("mask", "having a mask", np.array([[bool(each.masks)] for each in samples])),
        *_of_make_up(samples, thumbnails.shapes[:, 3]),
        *(
            Suspect(_kind_of_column(name, samples, sites), f'the column "{name}"', levels)
            for name, levels in shortcut_columns(samples).items()
            if not place_of(name, (*variables, *readers))
        ),
        *(each for name in variables for each in _of_variable(name, samples)),
    ]
    return [each for each in every if (each.features != each.features[:1]).any()]


def _kind_of_column(name: str, samples: Sequence[Sample], sites: Sequence[str]) -> Source:
    """A column is a source of images, or describes the patient or the disease, or may do either."""
    if describes_acquisition(name) or place_of(name, sites):
        return "column"
    cells = sorted({sample.columns.get(name, "") for sample in samples})
    reader = ColumnReader.of(name, cells)
    is_measured = reader.categories is None and len(cells) > MOST_LEVELS
    is_a_result = bool(_RESULTS.intersection(reader.categories or ()))
    is_known = describes_patient(name) or is_measured or is_a_result or reader.vocabulary == "sex"
    return "other_column" if is_known else "unknown_column"


def _of_make_up(samples: Sequence[Sample], slices: Array) -> Iterator[Suspect]:
    """Suspects in the make-up of each case. Pooling passes that on, whatever the pixels show."""
    cases = factorized((s.case, s.part) if s.case else row for row, s in enumerate(samples))

    def in_its_case(amounts: Array) -> Array:
        return np.bincount(cases, amounts)[cases, None]

    images = in_its_case(np.ones(len(cases)))
    yield Suspect("make_up", "the number of slices", in_its_case(slices) / images)
    views = _one_hot(np.array([sample.view for sample in samples]))
    present = np.hstack([in_its_case(has) > 0 for has in views.T])
    yield Suspect("make_up", "the views that a case has", present)
    images_to_a_view = images / present.sum(axis=1)[:, None]
    yield Suspect("make_up", "the number of images in a case", images_to_a_view)


def _of_variable(name: str, samples: Sequence[Sample]) -> Iterator[Suspect]:
    """A variable's gaps, and its values with each gap filled from another sample, as suspects."""
    column = Column.of(name, [sample.columns.get(name, "") for sample in samples])
    gaps = column.levels == ""
    if gaps.all():
        return
    yield Suspect("gap", f'gaps in the variable "{name}"', gaps[:, None])
    rows = np.arange(len(gaps))
    rows[gaps] = np.random.default_rng(0).choice(rows[~gaps], gaps.sum())
    values = column.levels[rows]
    if column.numbers is None:
        common = [value for value, _ in Counter(values).most_common(_MOST_CATEGORIES)]
        features = values[:, None] == np.array(common)
    else:
        features = column.numbers[rows, None]
    numbered = np.where(gaps, -1, np.unique(values, return_inverse=True)[1])
    yield Suspect("variable", f'the variable "{name}"', features, numbered)


def _one_hot(levels: Array) -> Array:
    return levels[:, None] == np.unique(levels)
