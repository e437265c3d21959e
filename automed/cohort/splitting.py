"""Deciding which cases train, validate and test."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from automed.arrays import Array
from automed.cohort.cases import Case, case_numbers, first_rows
from automed.cohort.duplicates import SimilarPairs, find_similar_pairs
from automed.cohort.grouping import group, stricter
from automed.cohort.sites import sites_in_turn
from automed.cohort.stratification import (
    can_validate,
    coarsest,
    greedy_group_split,
    stratified_group_split,
)
from automed.errors import AutomedError, TooFewGroups, suggestion
from automed.imaging.thumbnails import Thumbnails
from automed.ingest.manifest import Finding, Manifest, Sample, is_known
from automed.ingest.paths import id_in
from automed.ingest.spelling import cell_key, is_blank, usual_spellings
from automed.process.progress import note
from automed.recipe.schema import SplitOptions
from automed.targets.base import Target

GROUPS_FOR_A_HOLD_OUT = 1000
USUAL_SHARE = 0.3
SplitKind = Literal["drawn", "given", "kfold", "sites", "external"]


@dataclass(frozen=True)
class Split:
    """For each case, its group and its part: train, validation, test or dropped."""

    groups: Array
    parts: Array
    site: str | None = None
    """The site that the split tests on, where each is left out in turn."""

    def rows(self, *parts: str) -> Array:
        """The places of the cases in some parts."""
        return np.flatnonzero(np.isin(self.parts, parts))

    def by_image(self, cases: Sequence[Case]) -> "Split":
        """The split with a row for each image."""
        numbers = case_numbers(cases)
        return Split(self.groups[numbers], self.parts[numbers], self.site)


@dataclass(frozen=True)
class Splits:
    """The splits that a run tests on. A hold-out is cross-validation with one split."""

    kind: SplitKind
    final: Split
    """The split that the saved model is made from."""
    outer: Sequence[Split] = ()
    """The outer folds, which between them test every case once."""
    findings: Sequence[Finding] = ()

    @property
    def tested(self) -> Sequence[Split]:
        """The splits that have test cases."""
        return self.outer or [self.final]


def groups_for(
    samples: Sequence[Sample],
    similar: SimilarPairs,
    options: SplitOptions,
    *,
    target: Target | None = None,
) -> Array:
    """The groups that `split.by` asks for."""
    patients, look_alikes = options.by != "image", options.by == "auto"
    return group(samples, similar, patients=patients, look_alikes=look_alikes, target=target)


def given_test(manifest: Manifest, options: SplitOptions) -> Array | None:
    """Whether each row is one that the user chose to test on. None if they chose none."""
    if not options.hold_out:
        test = np.array([sample.part == "test" for sample in manifest.samples])
        applies = options.keep_given and options.test not in ("kfold", "sites")
        return test if test.any() and applies else None
    test = np.zeros(len(manifest.samples), bool)
    for column, wanted in options.hold_out.items():
        values = column_values(manifest.samples, manifest.column_for(column), "[split] hold_out")
        keys = list(map(cell_key, values.tolist()))
        for value in wanted:
            if cell_key(value) not in keys:
                hint = suggestion(value, set(values))
                raise AutomedError(f'[split] hold_out: no row has {column} "{value}". {hint}')
        test |= np.isin(keys, list(map(cell_key, wanted)))
    return test


def column_values(samples: Sequence[Sample], column: str, asked_by: str) -> Array:
    """The values of a further column, named in any case, with one spelling for each value."""
    names = {name.casefold(): name for sample in samples for name in sample.columns}
    if column.casefold() not in names:
        hint = suggestion(column, names.values())
        raise AutomedError(f'{asked_by}: the data has no further column "{column}". {hint}')
    cells = [sample.columns.get(names[column.casefold()], "") for sample in samples]
    usual = usual_spellings(cell for cell in cells if not is_blank(cell))
    return np.array([usual.get(cell, "") for cell in cells])


@dataclass
class Splitter:
    """Draws the splits of a cohort's cases."""

    manifest: Manifest
    cases: Sequence[Case]
    target: Target
    thumbnails: Thumbnails
    similar: SimilarPairs
    options: SplitOptions
    seed: int

    def __post_init__(self) -> None:
        samples, options = self.manifest.samples, self.options
        if options.by == "patient" and any(sample.patient is None for sample in samples):
            raise AutomedError(
                '[split] by = "patient", but some images have no patient. Supply ids with a '
                'patient column or data.patient_pattern, or use by = "auto".'
            )
        self._numbers, self._first = case_numbers(self.cases), first_rows(self.cases)
        self.labels = self.target.encode([case.label for case in self.cases])
        self.groups = self._by_case(groups_for(samples, self.similar, options, target=self.target))
        self.known_groups = self._by_case(
            group(samples, self.similar, patients=options.by != "image")
        )
        """The groups that are known rather than estimated: copies and patients."""
        self.given = np.array([samples[row].part for row in self._first])
        named = zip(self.cases, self._first, strict=True)
        self.names = np.array([str(case.patient or self._digest(row)) for case, row in named])
        """The name that places each case in a split, whatever its label, its path or its format."""

    def split(self, affords_folds: bool) -> Splits:
        """The splits. `affords_folds` says whether "auto" may mean cross-validation."""
        options = self.options
        if (test := given_test(self.manifest, options)) is not None:
            return self._noted("given", self._on_given_test(test))
        if options.test == "sites":
            return self._folds("sites", list(self._site_by_site()))
        every, groups = np.arange(len(self.cases)), len(set(self.groups))
        self._require(every, self.groups, least=3, where="in all")
        few = options.test == "auto" and affords_folds and groups < GROUPS_FOR_A_HOLD_OUT
        if few or options.test == "kfold":
            count = min(options.outer_folds, groups)
            folds = self._divided(every, self.groups, [1 / count] * count, stream=1)
            tests = (np.where(folds == fold, "test", "train") for fold in np.unique(folds))
            return self._folds("kfold", [self._validated(self.groups, each) for each in tests])
        share = USUAL_SHARE if options.test == "auto" else options.test
        drawn = self._divided(every, self.groups, [1 - share, share], stream=1, least=[2, 1])
        parts = np.where(drawn, "test", "train")
        return self._noted("drawn", self._validated(self.groups, parts, options.keep_given))

    def leaving_out(self, sites: Array, final: Split) -> list[Split]:
        """For each site of a split's development cases, a split of those that tests on it."""
        is_used, splits = np.isin(final.parts, ("train", "validation")), []
        turns = sites_in_turn(np.where(is_used, sites, ""))
        for test in turns if turns[1:] else ():
            is_apart = is_used & ~np.isin(self.known_groups, self.known_groups[test])
            parts = np.where(test, "test", np.where(is_apart, "train", "dropped"))
            rows, where = np.flatnonzero(is_apart), f'outside "{sites[test][0]}"'
            if shortage := self._shortage(rows, self.known_groups, least=2, where=where):
                note(f"A site cannot be left out. {shortage[0]}.")
            else:
                splits.append(self._validated(final.groups, parts))
        return splits

    def stricter_groups(self, split: Split) -> Array | None:
        """Unions of a split's groups, where those are an estimate."""
        samples, pattern = self.manifest.samples, self.manifest.source_pattern
        if self.options.by != "auto" or all(map(is_known, samples)):
            return None
        groups = stricter(
            split.groups[self._numbers], samples, self.similar.features, target=self.target
        )
        if pattern:
            sources = [id_in(sample.listed[0], pattern) or sample.path for sample in samples]
            groups = coarsest(groups, np.unique(sources, return_inverse=True)[1])
        return self._by_case(groups)

    def _divided(
        self,
        rows: Array,
        groups: Array,
        shares: Sequence[float],
        *,
        stream: int,
        least: Sequence[int] | None = None,
    ) -> Array:
        """The part of each of some cases. No other case's label shapes the strata."""
        strata = self.target.strata(self.labels[rows])
        rng = np.random.default_rng([self.seed, stream])
        if self.options.assignment == "greedy":
            return greedy_group_split(strata, groups[rows], shares, rng, least=least)
        names = self.names[rows]
        return stratified_group_split(strata, groups[rows], shares, rng, least=least, names=names)

    def _digest(self, row: int) -> str:
        return hashlib.sha256(self.thumbnails.grey[row].tobytes()).hexdigest()

    def _by_case(self, groups: Array) -> Array:
        return coarsest(groups, self._numbers)[self._first]

    def _folds(self, kind: SplitKind, outer: list[Split]) -> Splits:
        everything = np.full(len(self.cases), "train")
        return self._noted(kind, self._validated(self.groups, everything), outer)

    def _tested_on(self, test: Array, where: str) -> Array:
        """The parts, less the cases that share a patient or a picture with a test case."""
        parts = np.where(test, "test", "train").astype(object)
        parts[~test & np.isin(self.known_groups, self.known_groups[test])] = "dropped"
        self._require(np.flatnonzero(parts == "train"), self.known_groups, least=2, where=where)
        return parts

    def _on_given_test(self, test_images: Array) -> Split:
        test = np.bincount(self._numbers, test_images) > 0
        parts = self._tested_on(test, "outside the test set")
        # Grouped anew without the test images, which must not shape the folds.
        rows = np.flatnonzero((parts == "train")[self._numbers])
        samples = [self.manifest.samples[row] for row in rows.tolist()]
        similar = find_similar_pairs(self.thumbnails[rows])
        own = groups_for(samples, similar, self.options, target=self.target)
        groups = self.groups + len(rows)
        groups[self._numbers[rows]] = coarsest(own, self._numbers[rows])
        return self._validated(groups, parts, self.options.keep_given)

    def _site_by_site(self) -> Iterator[Split]:
        column = self.manifest.column_for(self.options.site_column)
        sites = column_values(self.manifest.samples, column, "[split] site_column")[self._first]
        if "" in sites or len(set(sites)) < 2:
            raise AutomedError(
                f'[split] test = "sites" needs two or more sites, and one for every case. The '
                f'column "{column}" has {len(set(sites) - {""})}, and {np.sum(sites == "")} blank '
                "cells. Fill them in, or leave those rows out with data.where."
            )
        for site in np.unique(sites).tolist():
            parts = self._tested_on(sites == site, f'outside the site "{site}"')
            yield Split(self.groups, self._validated(self.groups, parts).parts, site)

    def _validated(self, groups: Array, parts: Array, keep_given: bool = False) -> Split:
        """The split with validation cases: the user's own, if they will do."""
        parts, rows = parts.astype(object), np.flatnonzero(parts == "train")
        labels, known_groups = self.labels[rows], self.known_groups[rows]
        validation = self.given[rows] == "validation"
        validation &= ~np.isin(known_groups, known_groups[~validation])
        if not (keep_given and can_validate(self.target, labels, validation)):
            share = self.options.validation
            validation = self._divided(rows, groups, [1 - share, share], stream=2) == 1
        parts[rows[validation]] = "validation"
        return Split(groups, parts)

    def _require(self, rows: Array, groups: Array, *, least: int, where: str) -> None:
        if shortage := self._shortage(rows, groups, least=least, where=where):
            raise TooFewGroups(": ".join(shortage))

    def _shortage(
        self, rows: Array, groups: Array, *, least: int, where: str
    ) -> tuple[str, str] | None:
        """The first class that has too few groups, and the count with its remedy."""
        for name, cases, remedy in self.target.essentials(self.labels[rows]):
            if (count := len(set(groups[rows][cases]))) < least:
                detail = f"{count}, where a split that never divides one needs {least}. {remedy}"
                return f"{name} has too few patients or distinct images {where}", detail
        return None

    def _noted(self, kind: SplitKind, final: Split, outer: Sequence[Split] = ()) -> Splits:
        """The splits, with what a reader must know of them."""
        options, messages = self.options, []
        if kind == "given" and not options.hold_out and options.test != "auto":
            messages.append(
                f"The data has a test set of its own, which takes the place of split.test = "
                f"{options.test}. To draw a new one, set split.keep_given = false."
            )
        elif "test" in self.given and (kind != "given" or options.hold_out):
            messages.append(
                "The data's own test set is not kept apart under these [split] settings: its "
                "cases are trained on like any others, so it cannot test the saved model again."
            )
        if dropped := sum(len(split.rows("dropped")) for split in outer):
            messages.append(
                f"Some patients or images occur at several sites. While one was tested, their "
                f"cases at the others were left out of training: {dropped} in all."
            )
        largest, validation = np.bincount(final.groups).max(), len(final.rows("validation"))
        wanted = options.validation * len(final.rows("train", "validation"))
        if validation < wanted / 2 and largest > wanted:
            messages.append(
                f"One group holds {largest} of {len(self.cases)} cases and cannot be divided, so "
                f"the parts are lopsided: validation gets only {validation}. Check the patient "
                "ids, or leave out some of that patient's images."
            )
        return Splits(kind, final, outer, [Finding("split", each) for each in messages])
