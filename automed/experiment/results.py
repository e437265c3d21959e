"""Scoring the test cases: the one place where results.json is built."""

import platform
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.metadata import version
from itertools import zip_longest
from typing import Any, cast

import numpy as np

from automed.arrays import Array
from automed.auditing.findings import with_look_alike_in
from automed.cohort.cases import Case, case_numbers, first_rows
from automed.cohort.sites import site_names
from automed.cohort.splitting import Splits
from automed.errors import AutomedError
from automed.evaluation import characteristics, scores
from automed.evaluation.reader_comparison import compare_with_reader
from automed.evaluation.readers import readers_of
from automed.evaluation.results import (
    DataSummary,
    Fitting,
    FoldResults,
    ReaderResults,
    Results,
    ReviewResults,
    Scores,
    VariantResults,
)
from automed.evaluation.significance import holm_correction
from automed.evaluation.sites import mean_of_sites
from automed.evaluation.subgroups import reportable_columns
from automed.experiment.cohort import Cohort
from automed.experiment.evaluate import Evaluated, Outcome, SplitAnswers, pooled
from automed.experiment.seeds import over_seeds
from automed.ingest.manifest import Finding, Reason
from automed.model.model import Model
from automed.model.saving import LIBRARIES
from automed.process.progress import note
from automed.recipe.data import Data
from automed.recipe.schema import FORMAT, Recipe
from automed.targets.base import Target
from automed.targets.predictions import Predictions


@dataclass(frozen=True)
class Tested:
    """What some models said of a cohort's test cases."""

    cohort: Cohort
    cases: Sequence[Case]
    splits: Splits
    by_split: Sequence[SplitAnswers]
    findings: Sequence[Finding]
    shortcuts: Sequence[dict[str, Any]]

    @property
    def target(self) -> Target:
        """What the models predict."""
        return self.by_split[0].model.target

    @cached_property
    def rows(self) -> Array:
        """The places of the test cases among all."""
        return pooled(self.by_split, self.cases)[0]

    @cached_property
    def predictions(self) -> Predictions:
        """A row for each of them."""
        return pooled(self.by_split, self.cases)[1]

    @property
    def parts(self) -> Array:
        """Each case's part. Under cross-validation all are test cases."""
        return np.full(len(self.cases), "test") if self.splits.outer else self.splits.final.parts

    @property
    def folds(self) -> Array:
        """The fold that tested each case, from 1. It is 0 where none did, as in a hold-out."""
        folds = np.zeros(len(self.cases), int)
        folds[self.rows] = 0 if self.predictions.folds is None else self.predictions.folds
        return folds

    def model_of(self, place: int) -> Model:
        """The model that gave a row of the predictions."""
        folds = self.predictions.folds
        return self.by_split[0 if folds is None else folds[place] - 1].model


def results_of(
    tested: Tested,
    recipe: Recipe,
    *,
    title: str,
    own: Evaluated | None = None,
    variants: Mapping[str, Evaluated] | None = None,
    before: Sequence[SplitAnswers] = (),
) -> Results:
    """All of results.json but the times.

    An external validation has no `own` fitting. An adaptation has the answers from `before` it.
    """
    others = {name: _variant(tested, each, recipe) for name, each in (variants or {}).items()}
    if before:
        others["before"] = _compared(tested, before, recipe)
    readers, test = _readers(tested, recipe), _test(tested, recipe)
    labels = tested.target.encode([case.label for case in tested.cases])
    sites = tested.cohort.sites(recipe.split)
    by_site, means = _by_site(tested, sites, own.left_out if own else (), recipe)
    compared = tested.target.scorer.comparison_metrics(labels, recipe.evaluation)
    holm_correction([
        *(each["difference"][name] for each in others.values() for name in compared),
        *(one for each in readers.values() for one in each["difference"].values()),
    ])  # fmt: skip
    results = {
        "format": FORMAT,
        "title": title,
        **tested.target.description(),
        "synthetic": tested.cohort.manifest.synthetic,
        "seed": recipe.seed,
        "split": tested.splits.kind,
        "test": test | means,
        **by_site,
        "subgroups": test["by"],
        "folds": _folds(tested, tested.by_split, own.tested if own else (), recipe),
        "compared": list(compared),
        "variants": others,
        "readers": readers,
        "calibration": tested.by_split[0].model.calibration.description(),
        "findings": [each.entry() for each in tested.findings],
        "shortcuts": list(tested.shortcuts),
        "data": _data(tested, [*test["by"], *recipe.data.variables], sites),
        "versions": {
            "python": platform.python_version(),
            **{name: version(name) for name in ("automed", *LIBRARIES)},
        },
    }
    if review := _review(tested, recipe):
        results["review"] = review
    if own:
        results |= {**_fitting(own.outcomes[0]), "fitting_seconds": round(own.seconds, 3)}
        results |= over_seeds(own.seeds)
    return cast(Results, results)  # the target adds keys of its own


def _test(tested: Tested, recipe: Recipe) -> Scores:
    """Every metric, and the headline ones for patients and subgroups."""
    target, predictions, seed = tested.target, tested.predictions, recipe.seed
    cases = [tested.cases[row] for row in tested.rows]

    def brief(some: Predictions) -> Scores:
        return scores.brief_score(target, some, seed=seed)

    test = scores.score(target, predictions, seed=seed, options=recipe.evaluation)
    test["calibration_lines"] = scores.calibration_lines(target, predictions, seed=seed)
    calibrations = [tested.model_of(place).calibration for place in range(len(cases))]
    patients = [case.patient for case in cases]
    if by_patient := scores.per_patient(target, predictions, patients, calibrations):
        test["per_patient"] = brief(by_patient)
    named = [*recipe.split.hold_out, *[recipe.split.site_column] * (tested.splits.kind == "sites")]
    named = list(map(tested.cohort.manifest.column_for, named))
    samples = [case.as_row for case in tested.cases]
    test["by"] = {
        name: {
            level: brief(predictions[levels[tested.rows] == level])
            for level in np.unique(levels[tested.rows]).tolist()
        }
        for name, levels in reportable_columns(samples, recipe.evaluation.by, also=named).items()
    }
    if tested.splits.kind == "given":
        cohort, numbers = tested.cohort, case_numbers(tested.cases)
        others = np.isin(tested.parts, ("train", "validation"))[numbers]
        alike = with_look_alike_in(cohort.manifest.samples, cohort.similar, others)
        alone = np.bincount(numbers, alike)[tested.rows] == 0
        if alone.any() and not alone.all():
            test["without_look_alikes"] = brief(predictions[alone])
    return test


def _review(tested: Tested, recipe: Recipe) -> ReviewResults | None:
    """None if the manifest shows no sign of one."""
    originals = [case.samples[0].original_label or case.label for case in tested.cases]
    changed = np.array([bool(case.samples[0].original_label) for case in tested.cases])
    left_out = tested.cohort.manifest.left_out
    excluded = len(
        {each.case or each.path for each in left_out if each.excluded == Reason.REVIEWED}
    )
    if not (changed.any() or excluded):
        return None
    target, score = tested.target, None
    with suppress(AutomedError):
        tidy = target.tidied(
            originals, target.reading(Data()), [case.path for case in tested.cases]
        )
        labels = target.encode(target.respelt(tidy)[0])[tested.rows]
        score = scores.brief_score(
            target, replace(tested.predictions, labels=labels), seed=recipe.seed
        )
    return {
        "changed": int(changed.sum()),
        "changed_in_test": int(changed[tested.rows].sum()),
        "excluded": excluded,
        "original_labels": score,
    }


def _by_site(
    tested: Tested, sites: Array, left_out: Sequence[SplitAnswers], recipe: Recipe
) -> tuple[dict[str, dict[str, Scores]], dict[str, Scores]]:
    """The scores of each site, among the test cases and when it is left out. Then their means."""
    target, seed = tested.target, recipe.seed
    ways = {("sites", "within_sites"): (tested.rows, tested.predictions)}
    if left_out := tested.by_split if tested.splits.kind == "sites" else left_out:
        rows, predictions = pooled(left_out, tested.cases)
        ways["sites_left_out", "site_left_out"] = rows, replace(predictions, folds=None)
    each: dict[str, dict[str, Scores]] = {"sites_left_out": {}}
    means = {}
    for (key, mean), (rows, predictions) in ways.items():
        own = {name: predictions[sites[rows] == name] for name in site_names(sites[rows])}
        each[key] = {
            name: scores.score(target, some, seed=seed, options=recipe.evaluation)
            for name, some in own.items()
        }
        if len(own) > 1:
            means[mean] = mean_of_sites(target, predictions, sites[rows], seed=seed)
    return each, means


def _fitting(outcome: Outcome) -> Fitting:
    fitting: Fitting = {
        "development": outcome.fitted.development,
        "calibration": outcome.fitted.model.calibration.description(),
    }
    if searched := outcome.searched:
        rows = sorted(
            searched.trials.to_pylist(), key=lambda row: (not row["best"], -row["weight"])
        )
        best = rows[0]
        fitting["search"] = {
            "trials": len(searched.trials),
            "best": best["trial"],
            "settings": best["summary"],
            "interrupted": searched.interrupted,
            "members": [row["trial"] for row in rows if row["weight"]],
            "images_per_second": searched.images_per_second,
        }
    return fitting


def _folds(
    tested: Tested, by_split: Sequence[SplitAnswers], outcomes: Sequence[Outcome], recipe: Recipe
) -> list[FoldResults]:
    if len(by_split) == 1:
        return []
    named = [tested.cohort.manifest.column_for(recipe.split.site_column)] * (
        tested.splits.kind == "sites"
    )
    columns = reportable_columns([case.as_row for case in tested.cases], (), also=named)
    sites = {site for levels in columns.values() for site in levels.tolist()}
    both = zip_longest(outcomes, by_split)
    return [
        {
            "fold": number,
            "site": on_test.split.site if on_test.split.site in sites else None,
            "test": scores.brief_score(
                tested.target, pooled([on_test], tested.cases)[1], seed=recipe.seed
            ),
            **(_fitting(outcome) if outcome else Fitting()),
        }
        for number, (outcome, on_test) in enumerate(both, 1)
    ]


def _variant(tested: Tested, evaluated: Evaluated, recipe: Recipe) -> VariantResults:
    final = evaluated.outcomes[0]
    recipe = recipe.model_copy(update={"evaluation": final.recipe.evaluation})
    return {
        **_fitting(final),
        **over_seeds(evaluated.seeds),
        "fitting_seconds": round(evaluated.seconds, 3),
        **_compared(tested, evaluated.by_split, recipe, evaluated.tested),
    }


def _compared(
    tested: Tested,
    by_split: Sequence[SplitAnswers],
    recipe: Recipe,
    outcomes: Sequence[Outcome] = (),
) -> VariantResults:
    target, seed = tested.target, recipe.seed
    rows, predictions = pooled(by_split, tested.cases)
    own = tested.predictions[np.searchsorted(tested.rows, rows)]
    return {
        "test": scores.score(target, predictions, seed=seed, options=recipe.evaluation),
        "difference": scores.difference(target, predictions, own, seed=seed),
        "folds": _folds(tested, by_split, outcomes, recipe),
    }


def _readers(tested: Tested, recipe: Recipe) -> dict[str, ReaderResults]:
    target, options, found = tested.target, recipe.evaluation, {}
    for reader in readers_of(tested.cases, target, recipe.data, options):
        model, own = reader.beside(tested.rows, tested.predictions)
        if not len(own):
            note(f'The reader "{reader.column}" called no test case, and is not compared.')
            continue
        found[reader.column] = compare_with_reader(
            target, model, own, cut=options.reader_cut, seed=recipe.seed
        )
    return found


def _data(tested: Tested, columns: Sequence[str], sites: Array) -> DataSummary:
    parts, cases = tested.parts, tested.cases
    labels = tested.target.encode([case.label for case in cases])
    used = [part for part in ("train", "validation", "test", "dropped") if part in parts]
    members = {part: parts == part for part in used if part != "dropped"}
    if (folds := tested.folds).any():
        members = {f"fold {number}": folds == number for number in np.unique(folds[folds > 0])}
    if len(members) > 1:
        members = {"all": parts != "dropped", **members}
    is_dicom = tested.cohort.thumbnails.formats[first_rows(cases)] == "DICOM"
    by_site = {name: (sites == name) & (parts != "dropped") for name in site_names(sites)}

    def described(divided: Mapping[str, Array]) -> list[characteristics.Characteristic]:
        of_labels = characteristics.of_labels(tested.target, labels, divided)
        return of_labels + characteristics.of_columns(cases, columns, divided)

    return {
        "digest": tested.cohort.digest,
        "images": len(tested.cohort.manifest.images),
        "cases": len(cases),
        "patients": len({case.patient for case in cases} - {None}),
        "cases_without_patient": sum(case.patient is None for case in cases),
        "groups": len(set(tested.splits.final.groups.tolist())),
        "parts": {part: tested.target.counts(labels[parts == part]) for part in used},
        "sizes": {part: int(np.sum(parts == part)) for part in used},
        "patients_by_part": characteristics.count_patients(cases, members),
        "excluded": tested.cohort.manifest.excluded,
        "characteristics": described(members),
        "characteristics_by_site": described(by_site) if len(by_site) > 1 else [],
        "scanners": characteristics.of_scanners(cases, is_dicom, members),
    }
