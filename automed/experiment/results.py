"""Scoring the test cases: the one place where results.json is built."""

import platform
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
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
from automed.evaluation.readers import compare_with_reader, readers_of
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
from automed.evaluation.scores import mean_of_sites
from automed.evaluation.significance import holm_correction
from automed.evaluation.subgroups import reportable_columns
from automed.experiment.cohort import Cohort
from automed.experiment.evaluate import Evaluated, Outcome, over_seeds, pooled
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
    """A cohort's test cases, with the answers of a model and of its variants."""

    cohort: Cohort
    recipe: Recipe
    splits: Splits
    own: Evaluated
    findings: Sequence[Finding]
    shortcuts: Sequence[dict[str, Any]]
    variants: Mapping[str, Evaluated] = field(default_factory=dict)

    @property
    def cases(self) -> Sequence[Case]:
        """All the cohort's cases."""
        return self.cohort.cases

    @property
    def model(self) -> Model:
        """The first split's model."""
        return self.own.by_split[0].model

    @property
    def target(self) -> Target:
        """The models' prediction target."""
        return self.model.target

    @cached_property
    def rows(self) -> Array:
        """The places of the test cases among all."""
        return pooled(self.own.by_split, self.cases)[0]

    @cached_property
    def predictions(self) -> Predictions:
        """The predictions for the test cases."""
        return pooled(self.own.by_split, self.cases)[1]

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
        return self.own.by_split[0 if folds is None else folds[place] - 1].model

    def score(self, predictions: Predictions) -> Scores:
        """Every metric of some predictions."""
        recipe = self.recipe
        return scores.score(self.target, predictions, seed=recipe.seed, options=recipe.evaluation)

    def headline(self, predictions: Predictions) -> Scores:
        """The headline metrics of some predictions."""
        return scores.brief_score(self.target, predictions, seed=self.recipe.seed)


def results_of(tested: Tested, title: str) -> Results:
    """The contents of results.json, without the times."""
    recipe, readers, test = tested.recipe, _readers(tested), _test(tested)
    variants = {name: _variant(tested, each) for name, each in tested.variants.items()}
    labels = tested.target.encode([case.label for case in tested.cases])
    sites = tested.cohort.sites(recipe.split)
    by_site, means = _by_site(tested, sites)
    compared = tested.target.scorer.comparison_metrics(labels, recipe.evaluation)
    of_variants = [each["difference"][name] for each in variants.values() for name in compared]
    of_readers = [one for each in readers.values() for one in each["difference"].values()]
    holm_correction([*of_variants, *of_readers])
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
        "folds": _folds(tested, tested.own),
        "compared": list(compared),
        "variants": variants,
        "readers": readers,
        "calibration": tested.model.calibration.description(),
        "findings": [each.entry() for each in tested.findings],
        "shortcuts": list(tested.shortcuts),
        "data": _data(tested, [*test["by"], *recipe.data.variables], labels=labels, sites=sites),
        "versions": {
            "python": platform.python_version(),
            **{name: version(name) for name in ("automed", *LIBRARIES)},
        },
    }
    if review := _review(tested):
        results["review"] = review
    return cast(Results, results | _training(tested.own))  # the target adds keys of its own


def _test(tested: Tested) -> Scores:
    """Every metric, and the headline ones for patients and subgroups."""
    target, predictions, recipe = tested.target, tested.predictions, tested.recipe
    cases, test = [tested.cases[row] for row in tested.rows], tested.score(predictions)
    test["calibration_lines"] = scores.calibration_lines(target, predictions, seed=recipe.seed)
    calibrations = [tested.model_of(place).calibration for place in range(len(cases))]
    patients = [case.patient for case in cases]
    if by_patient := scores.per_patient(target, predictions, patients, calibrations):
        test["per_patient"] = tested.headline(by_patient)
    named = [*recipe.split.hold_out, *[recipe.split.site_column] * (tested.splits.kind == "sites")]
    named = list(map(tested.cohort.manifest.column_for, named))
    samples = [case.as_row for case in tested.cases]
    test["by"] = {
        name: {
            level: tested.headline(predictions[levels[tested.rows] == level])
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
            test["without_look_alikes"] = tested.headline(predictions[alone])
    return test


def _review(tested: Tested) -> ReviewResults | None:
    """The effect of a review of the labels, or None if the manifest shows no sign of one."""
    originals = [case.samples[0].original_label or case.label for case in tested.cases]
    changed = np.array([bool(case.samples[0].original_label) for case in tested.cases])
    left_out = tested.cohort.manifest.left_out
    excluded = {each.case or each.path for each in left_out if each.excluded == Reason.REVIEWED}
    if not (changed.any() or excluded):
        return None
    target, paths, score = tested.target, [case.path for case in tested.cases], None
    with suppress(AutomedError):
        tidy = target.tidied(originals, target.reading(Data()), paths)
        labels = target.encode(target.respelt(tidy)[0])[tested.rows]
        score = tested.headline(replace(tested.predictions, labels=labels))
    return {
        "changed": int(changed.sum()),
        "changed_in_test": int(changed[tested.rows].sum()),
        "excluded": len(excluded),
        "original_labels": score,
    }


def _by_site(tested: Tested, sites: Array) -> tuple[dict[str, Any], dict[str, Scores]]:
    """The scores of each site, among the test cases and when it is left out. Then their means."""
    ways = {("sites", "within_sites"): (tested.rows, tested.predictions)}
    if left_out := tested.own.by_split if tested.splits.kind == "sites" else tested.own.left_out:
        rows, predictions = pooled(left_out, tested.cases)
        ways["sites_left_out", "site_left_out"] = rows, replace(predictions, folds=None)
    each: dict[str, dict[str, Scores]] = {"sites_left_out": {}}
    means = {}
    for (key, mean), (rows, predictions) in ways.items():
        own = sites[rows]
        each[key] = {name: tested.score(predictions[own == name]) for name in site_names(own)}
        if len(each[key]) > 1:
            means[mean] = mean_of_sites(tested.target, predictions, own, seed=tested.recipe.seed)
    return each, means


def _training(evaluated: Evaluated) -> dict[str, Any]:
    """The first split's fitting, the time and the seeds. A saved model has none of them."""
    if not evaluated.outcomes:
        return {}
    seconds = {"fitting_seconds": round(evaluated.seconds, 3)}
    return {**_fitting(evaluated.outcomes[0]), **seconds, **over_seeds(evaluated.seeds)}


def _fitting(outcome: Outcome) -> Fitting:
    fitting: Fitting = {
        "development": outcome.fitted.development,
        "calibration": outcome.fitted.model.calibration.description(),
    }
    if searched := outcome.searched:
        rows = searched.trials.to_pylist()
        rows.sort(key=lambda row: (not row["best"], -row["weight"]))
        fitting["search"] = {
            "trials": len(searched.trials),
            "best": rows[0]["trial"],
            "settings": rows[0]["summary"],
            "interrupted": searched.interrupted,
            "members": [row["trial"] for row in rows if row["weight"]],
            "images_per_second": searched.images_per_second,
        }
    return fitting


def _folds(tested: Tested, evaluated: Evaluated) -> list[FoldResults]:
    if len(evaluated.by_split) == 1:
        return []
    column = tested.cohort.manifest.column_for(tested.recipe.split.site_column)
    named = [column] if tested.splits.kind == "sites" else []
    columns = reportable_columns([case.as_row for case in tested.cases], (), also=named)
    sites = {site for levels in columns.values() for site in levels.tolist()}
    both = zip_longest(evaluated.tested, evaluated.by_split)
    return [
        {
            "fold": number,
            "site": on_test.split.site if on_test.split.site in sites else None,
            "test": tested.headline(pooled([on_test], tested.cases)[1]),
            **(_fitting(outcome) if outcome else Fitting()),
        }
        for number, (outcome, on_test) in enumerate(both, 1)
    ]


def _variant(tested: Tested, variant: Evaluated) -> VariantResults:
    target, seed = tested.target, tested.recipe.seed
    recipe = variant.outcomes[0].recipe if variant.outcomes else tested.recipe
    rows, predictions = pooled(variant.by_split, tested.cases)
    own = tested.predictions[np.searchsorted(tested.rows, rows)]
    return cast(VariantResults, _training(variant)) | {
        "test": scores.score(target, predictions, seed=seed, options=recipe.evaluation),
        "difference": scores.difference(target, predictions, own, seed=seed),
        "folds": _folds(tested, variant),
    }


def _readers(tested: Tested) -> dict[str, ReaderResults]:
    target, recipe, found = tested.target, tested.recipe, {}
    options = recipe.evaluation
    for reader in readers_of(tested.cases, target, recipe.data, options):
        model, own = reader.beside(tested.rows, tested.predictions)
        if not len(own):
            note(f'The reader "{reader.column}" called no test case, and is not compared.')
            continue
        found[reader.column] = compare_with_reader(
            target, model, own, cut=options.reader_cut, seed=recipe.seed
        )
    return found


def _data(tested: Tested, columns: Sequence[str], *, labels: Array, sites: Array) -> DataSummary:
    parts, cases = tested.parts, tested.cases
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
