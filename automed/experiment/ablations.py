"""The variants that a run adds by itself: its model again, with less to go by."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from automed.arrays import Array
from automed.cache.lesions import LesionStore
from automed.cache.workspace import Workspace
from automed.cohort.cases import Case
from automed.experiment.evaluate import Evaluated, SealedSplit, answers_of, fit_and_test
from automed.imaging.measurements import Measurements
from automed.ingest.manifest import Finding
from automed.ingest.tables.column_reader import ColumnReader
from automed.ingest.wording import counted
from automed.recipe.data import Preprocess

_LEAST_MEASURED = 10


def measure_lesions(
    work: Workspace, cases: Sequence[Case], options: Preprocess
) -> tuple[dict[str, Array], list[Finding]]:
    """The measurements of each case's largest lesion by its path, and any masks that failed."""
    store = LesionStore(work.cache, options)
    with work.clock.step("read"):
        every = [[each.measurements for each in own if each] for own in store.lesions(cases)]
    pairs = zip(cases, every, strict=True)
    measured = {case.path: max(own, key=lambda each: each[0]) for case, own in pairs if own}
    if not store.errors:
        return measured, []
    first = next(iter(store.errors.values()))
    message = f"The masks of {counted(len(store.errors), 'image')} were not used. {first}"
    return measured, [Finding("unused_masks", message, tuple(store.errors))]


def ablations(
    work: Workspace, own: Evaluated, splits: Sequence[SealedSplit], measured: Mapping[str, Array]
) -> dict[str, Evaluated]:
    """The results of each split's recipe with only the images, variables or measurements."""

    def with_only(some: Sequence[SealedSplit], **change: Any) -> list[SealedSplit]:
        return [replace(s, development=replace(s.development, **change)) for s in some]

    variants = {}
    if splits[0].development.variables:
        variants["images_only"] = with_only(splits, variables=())
        variants["variables_only"] = with_only(splits, uses_images=False)
    if measured and _can_compare(by_size := [_measured(each, measured) for each in splits]):
        variants["measurements_only"] = by_size
        if splits[0].development.target.is_censored:  # a tumour's size is the usual prognosis
            size = by_size[0].development.variables[:1]
            variants["size_only"] = with_only(by_size, variables=size)
    return {name: _refitted(work, own, each) for name, each in variants.items()}


def _refitted(work: Workspace, own: Evaluated, splits: Sequence[SealedSplit]) -> Evaluated:
    began, outcomes = work.clock.elapsed, []
    for sealed, outcome in zip(splits, own.tested, strict=True):
        recipe = outcome.recipe if sealed.development.uses_images else outcome.recipe.members[0]
        outcomes.append(fit_and_test(work, recipe, sealed))
    return Evaluated(answers_of(outcomes), outcomes, work.clock.elapsed - began)


def _measured(sealed: SealedSplit, measured: Mapping[str, Array]) -> SealedSplit:
    """The split with the measurements as its variables. It tests just the cases with a mask.

    Whether a case has a mask may give its label away, and so must not count towards the score.
    """

    def with_columns(case: Case) -> Case:
        values = zip(Measurements._fields, measured.get(case.path, Measurements()), strict=True)
        columns = {name: f"{value:.6f}" if np.isfinite(value) else "" for name, value in values}
        return replace(case, samples=tuple(replace(s, columns=columns) for s in case.samples))

    parts = sealed.split.parts.astype(object)
    unmeasured = [case.path not in measured for case in sealed.test]
    parts[sealed.split.rows("test")[unmeasured]] = "dropped"
    development = replace(
        sealed.development,
        cases=list(map(with_columns, sealed.development.cases)),
        variables=[ColumnReader(name, decimal=".") for name in Measurements._fields],
        uses_images=False,
    )
    test = [with_columns(case) for case in sealed.test if case.path in measured]
    return SealedSplit(replace(sealed.split, parts=parts), development, test, sealed.is_fold)


def _can_compare(splits: Sequence[SealedSplit]) -> bool:
    """Whether the cases with masks are enough to learn from and to test on, in every class."""
    target, first = splits[0].development.target, Measurements._fields[0]
    tested = [case for each in splits for case in each.test]
    learnt = ([c for c in each.development.cases if c.columns[first]] for each in splits)
    return all(each.test for each in splits) and all(
        len(cases) >= _LEAST_MEASURED
        and all(e.cases.any() for e in target.essentials(target.encode([c.label for c in cases])))
        for cases in (tested, *learnt)
    )
