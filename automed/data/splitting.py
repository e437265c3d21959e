"""Deciding which rows train, validate and test."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from automed.arrays import Array
from automed.data.dataset import Dataset, Sample
from automed.data.duplicates import SimilarPairs, find_similar_pairs
from automed.data.grouping import group
from automed.data.stratification import stratified_group_split
from automed.data.thumbnails import Thumbnails
from automed.errors import AutomedError, TooFewGroups, suggestion
from automed.recipe.schema import SplitOptions


@dataclass(frozen=True)
class Split:
    """For each row, its group and its part: train, validation, test or dropped."""

    groups: Array
    parts: Array

    def rows(self, *parts: str) -> Array:
        """The numbers of the rows in some parts."""
        return np.flatnonzero(np.isin(self.parts, parts))


def numbered_labels(dataset: Dataset) -> Array:
    """Each sample's label as its place among the classes."""
    number = {name: place for place, name in enumerate(dataset.classes)}
    return np.array([number[sample.label] for sample in dataset.samples])


def groups_for(samples: Sequence[Sample], similar: SimilarPairs, options: SplitOptions) -> Array:
    """The groups that `split.by` asks for."""
    return group(samples, similar, patients=options.by != "image", look_alikes=options.by == "auto")


def given_test(dataset: Dataset, options: SplitOptions) -> Array | None:
    """Which rows the user chose to test on, if they did."""
    if not options.hold_out:
        test = np.array([sample.part == "test" for sample in dataset.samples])
        return test if test.any() and options.test != "kfold" else None
    test = np.zeros(len(dataset.samples), bool)
    for column, wanted in options.hold_out.items():
        values = column_values(dataset.samples, column, "[split] hold_out")
        for value in wanted:
            if value not in values:
                hint = suggestion(value, set(values))
                raise AutomedError(f'[split] hold_out: no row has {column} "{value}". {hint}')
        test |= np.isin(values, wanted)
    return test


def column_values(samples: Sequence[Sample], column: str, asked_by: str) -> Array:
    """One of the table's other columns, whatever the case of its name."""
    names = {name.casefold(): name for sample in samples for name in sample.columns}
    if column.casefold() not in names:
        hint = suggestion(column, names.values())
        raise AutomedError(f'{asked_by}: the data has no further column "{column}". {hint}')
    return np.array([sample.columns.get(names[column.casefold()], "") for sample in samples])


def split_cohort(
    dataset: Dataset,
    thumbnails: Thumbnails,
    similar: SimilarPairs,
    options: SplitOptions,
    seed: int,
) -> tuple[Split, list[Split]]:
    """The division that the saved model comes from and, for "kfold", those of the outer folds."""
    samples, labels = dataset.samples, numbered_labels(dataset)
    if options.by == "patient" and any(sample.patient is None for sample in samples):
        raise AutomedError(
            '[split] by = "patient", but some images have no patient. Supply ids with a patient '
            'column or data.patient_pattern, or use by = "auto".'
        )
    rng = np.random.default_rng([seed, 1])
    groups = groups_for(samples, similar, options)
    test = given_test(dataset, options)

    def developed(groups: Array, parts: Array) -> Split:
        parts = _with_validation(samples, labels, groups, parts, similar, options, seed)
        return Split(groups, parts)

    if test is not None:
        parts = np.where(test, "test", "train").astype(object)
        parts[~test & np.isin(firm := firm_groups(samples, similar, options), firm[test])] = (
            "dropped"
        )
        rows = np.flatnonzero(parts == "train")
        _require(dataset, labels[rows], firm[rows], 2, "outside the test set")
        # Grouped anew without the test images, which must not shape the folds.
        own = groups_for(
            [samples[row] for row in rows], find_similar_pairs(thumbnails[rows]), options
        )
        groups = groups + own.max() + 1
        groups[rows] = own
        return developed(groups, parts), []
    _require(dataset, labels, groups, 3, "in all")
    if options.test == "kfold":
        count = min(options.outer_folds, len(set(groups)))
        outer = stratified_group_split(labels, groups, [1 / count] * count, rng)
        tests = [np.where(outer == fold, "test", "train") for fold in np.unique(outer)]
        everything = np.full(len(samples), "train")
        return developed(groups, everything), [developed(groups, parts) for parts in tests]
    drawn = stratified_group_split(
        labels, groups, [1 - options.test, options.test], rng, least=[2, 1]
    )
    return developed(groups, np.where(drawn, "test", "train")), []


def firm_groups(samples: Sequence[Sample], similar: SimilarPairs, options: SplitOptions) -> Array:
    """The groups that are known rather than estimated: copies and patients."""
    return group(samples, similar, patients=options.by != "image")


def _with_validation(
    samples: Sequence[Sample],
    labels: Array,
    groups: Array,
    parts: Array,
    similar: SimilarPairs,
    options: SplitOptions,
    seed: int,
) -> Array:
    """The parts with validation rows: the user's own, if they leave every class on both sides."""
    parts = parts.astype(object)
    rows = np.flatnonzero(parts == "train")
    validation = np.array([sample.part == "validation" for sample in samples])[rows]
    firm = firm_groups(samples, similar, options)[rows]
    validation &= ~np.isin(firm, firm[~validation])
    usable = set(labels[rows][validation]) == set(labels[rows][~validation])
    if options.test == "kfold" or not usable:
        shares = [1 - options.validation, options.validation]
        validation = (
            stratified_group_split(
                labels[rows], groups[rows], shares, np.random.default_rng([seed, 2])
            )
            == 1
        )
    parts[rows[validation]] = "validation"
    return parts


def _require(dataset: Dataset, labels: Array, groups: Array, least: int, where: str) -> None:
    for number, name in enumerate(dataset.classes):
        if (count := len(set(groups[labels == number]))) < least:
            raise TooFewGroups(
                f'The class "{name}" has too few patients or distinct images {where}: {count}, '
                f"where a split that never divides one needs {least}. Add data, or leave the "
                "class out with data.exclude."
            )
