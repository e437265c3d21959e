"""Whether the label can be told from things that hold no disease, or a variable gives it away."""

import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from automed.arrays import Array
from automed.auditing.suspects import Suspect
from automed.cohort.stratification import make_folds
from automed.evaluation.intervals import draw, estimate
from automed.ingest.manifest import Finding
from automed.plugin.probabilities import class_weights
from automed.plugin.prose import listed
from automed.plugin.task import Fold, out_of_fold
from automed.process.machine import cores
from automed.targets.base import Target
from automed.targets.notation import METRICS, number
from automed.targets.predictions import Predictions
from automed.targets.resampling import Resample
from automed.targets.subtargets import Subtarget

MOST_ROWS = 5000
_TREES = 60
_LEAST_GAIN = 0.2
"""How much of the way from chance to a perfect score makes a shortcut."""
_LEAST_GAIN_OF_A_VARIABLE = 0.8
"""A variable is meant to help, so it must all but hold the answer."""
_DOUBT = 0.002
"""Several things are tried, so the evidence must be stronger than a 95% interval."""
_COLUMNS, _MOST_COLUMNS = ("column", "unknown_column", "other_column"), 8
"""A table may have hundreds, so only the most telling of each kind get an interval."""
_PURITY, _MOST_PREVALENCE, _LEAST_SETTLED = 0.99, 0.8, 0.5
_SAME_SOURCES = "Take all cases from the same sources, and validate on another hospital's images."
_KNOWN_AFTERWARDS = (
    "The score then says little about new patients. Unless it is known in just this way before "
    "the diagnosis, take it out of data.variables."
)
_ADVICE = {
    "border": "The labels go with framing, marks or processing, and a model can score well by that "
    f"without seeing disease, unless the border shows tissue that matters. {_SAME_SOURCES}",
    "file": "The labels probably go with the images' sources, which a model can learn in place of "
    f"the disease. {_SAME_SOURCES}",
    "make_up": "A model that pools a case's images can learn this in place of the disease. Give "
    "all cases the same views and a like number of images and slices, chosen without the label.",
    "column": "Where and how an image was taken can show in it, so a model can learn this in place "
    "of the disease. Read the results by this column, and test on values that it never saw, with "
    "split.hold_out.",
    "unknown_column": "If it says where or how the images were taken, a model can learn that in "
    "place of the disease: test on values that it never saw, with split.hold_out. If it describes "
    "the patient, it is no shortcut, and may go in data.variables. If it is a reading of the "
    "images, name it in evaluation.reader.",
    "mask": "Whoever drew the masks had seen the answer, and a model that crops to them is told "
    "it. Crop to masks only if every case has one, drawn without knowing the label.",
    "gap": f"It is probably recorded because of what was found. {_KNOWN_AFTERWARDS}",
    "variable": f"It probably follows from the diagnosis. {_KNOWN_AFTERWARDS}",
}


def measure_shortcuts(
    suspects: Sequence[Suspect], target: Target, labels: Array, groups: Array
) -> list[dict[str, Any]]:
    """For each suspect, how well it alone tells the label on grouped folds, beside chance."""
    rng = np.random.default_rng(0)
    rows = np.sort(rng.permutation(len(labels))[:MOST_ROWS])
    labels, groups = labels[rows], groups[rows]
    if len(np.unique(labels, axis=0)) < 2 or len(set(groups)) < 4:
        return []
    if not (subtargets := target.objective.subtargets(labels, numeric=False)):
        return []
    folds = make_folds(target.strata(labels), groups, np.ones(len(rows), bool), 5, rng)
    scored = np.concatenate([fold.score for fold in folds])
    [subtarget] = target.objective.subtargets(labels, numeric=True)

    def predict(suspect: Suspect) -> Predictions:
        learn = _level_means if suspect.source in _COLUMNS else _trees
        raw = out_of_fold(
            folds, partial(learn, suspect.features[rows], subtarget), subtarget.outputs
        )
        return Predictions(labels[scored], *target.objective.uncalibrated(raw), groups[scored])

    every = [(suspect, predict(suspect)) for suspect in suspects]
    for source in _COLUMNS:
        scores = {s.name: _highest(target, said) for s, said in every if s.source == source}
        dropped = set(sorted(scores, key=scores.__getitem__)[:-_MOST_COLUMNS])
        every = [(suspect, said) for suspect, said in every if suspect.name not in dropped]
    measured = []
    for suspect, predictions in every:
        least = _LEAST_GAIN if suspect.values is None else _LEAST_GAIN_OF_A_VARIABLE
        if not (entry := _best_told(target, predictions, least)):
            continue
        if suspect.values is not None and not entry["found"]:
            settled = max(_settled(suspect.values[rows], each, groups) for each in subtargets)
            entry |= {"found": True, "settled": settled} if settled else {}
        measured.append({"source": suspect.source, "name": suspect.name, **entry})
    return measured


def findings_of(measured: Sequence[Mapping[str, Any]]) -> list[Finding]:
    """A finding for each shortcut, and one for all the other columns that go with the label."""
    found = [each for each in measured if each["found"]]
    findings = [shortcut_finding(each) for each in found if is_shortcut(each)]
    if others := [each["name"] for each in found if not is_shortcut(each)]:
        message = (
            f"The label goes with {listed(others)}, which the model is not given. What is known "
            "before the diagnosis may go in data.variables, to show what the images add to it. "
            "If a column says where or how the images were taken, test across its values, with "
            "split.hold_out."
        )
        findings.append(Finding("associated_columns", message))
    return findings


def is_shortcut(measured: Mapping[str, Any]) -> bool:
    """Whether a suspect could be one. An unused column about the patient, such as age, cannot.

    A column of unknown meaning counts only if it goes with the label.
    """
    if measured["source"] == "unknown_column":
        return bool(measured["found"])
    return bool(measured["source"] != "other_column")


def shortcut_finding(measured: Mapping[str, Any]) -> Finding:
    """The finding that explains a measured shortcut, and says what to do."""
    if "settled" in measured:
        found = (
            f"Some values of {measured['name']} leave no doubt about the label, in "
            f"{measured['settled']:.0%} of the cases."
        )
    else:
        metric = next(name for name in measured if name in METRICS)
        label = f'The label "{measured["about"]}"' if "about" in measured else "The label"
        found = (
            f"{label} can be told from {measured['name']} alone: {METRICS[metric].name} is "
            f"{number(measured[metric]['value'], metric)}, where chance gives "
            f"{number(measured['chance'], metric)}."
        )
    return Finding("shortcut", f"{found} {_ADVICE[measured['source']]}")


def _level_means(levels: Array, subtarget: Subtarget, fold: Fold) -> Array:
    """Each level has one more case, of the overall mean. Classes count alike."""
    labels = subtarget.labels[fold.fit]
    numbers = labels if subtarget.numeric else np.eye(subtarget.outputs)[labels]
    weights = np.isfinite(numbers) * (1 if subtarget.numeric else class_weights(labels)[:, None])
    members = np.arange(levels.max() + 1)[:, None] == levels[fold.fit]
    sums, counts = members @ (weights * np.nan_to_num(numbers)), members @ weights.astype(float)
    overall = sums.sum(axis=0) / counts.sum(axis=0).clip(1)
    return ((sums + overall) / (counts + 1))[levels[fold.score]]


def _trees(features: Array, subtarget: Subtarget, fold: Fold) -> Array:
    from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor

    settings = {"min_samples_leaf": 2, "max_features": "sqrt", "random_state": 0}
    labels = subtarget.labels[fold.fit]
    if subtarget.numeric:
        trees = ExtraTreesRegressor(_TREES, n_jobs=cores(), **settings)
        known = np.ma.masked_invalid(labels)
        labels = known.filled(known.mean(axis=0).filled(0))
        labels = labels if subtarget.outputs > 1 else labels[:, 0]
    else:
        trees = ExtraTreesClassifier(_TREES, class_weight="balanced", n_jobs=cores(), **settings)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of many rare classes
        trees.fit(features[fold.fit], labels)
    trees.n_jobs = 1  # threads would add up the votes in any order
    if subtarget.numeric:
        return np.reshape(trees.predict(features[fold.score]), (len(fold.score), -1))
    probabilities = np.zeros((len(fold.score), subtarget.outputs))
    probabilities[:, trees.classes_] = trees.predict_proba(features[fold.score])
    return probabilities


def _highest(target: Target, predictions: Predictions) -> float:
    values = target.scorer.audited(predictions, Resample.once(predictions.groups)).values()
    return max((float(value) for [value] in values if np.isfinite(value)), default=-np.inf)


def _best_told(target: Target, predictions: Predictions, least_gain: float) -> dict[str, Any]:
    """The score of the label or, of several, that of the one which is given away most."""
    measure = partial(target.scorer.audited, predictions)
    metric, chance = target.scorer.audit_metric, target.scorer.chance(predictions.labels)
    values, draws = measure(Resample.once(predictions.groups)), draw(measure, predictions, seed=0)
    entries: list[dict[str, Any]] = []
    for about, [value] in values.items():
        if np.isfinite(value):
            sure = np.nanquantile(draws[about], _DOUBT / len(values)) > chance
            found = bool(sure and value >= chance + least_gain * (1 - chance))
            entry = {metric: estimate(value, draws[about]), "chance": chance}
            entries.append(entry | {"found": found} | ({"about": about} if about else {}))
    return max(entries, key=lambda entry: (entry["found"], entry[metric]["low"]), default={})


def _settled(values: Array, subtarget: Subtarget, groups: Array) -> float:
    """The share of cases whose value all but always goes with one class, if that is most of it.

    A variable can be poor at telling seven diagnoses apart and still rule six out, as the way in
    which a diagnosis was confirmed does. Each group counts once, and no value by mere chance.
    """
    table = np.unique(
        np.column_stack([groups, values + 1, subtarget.labels])[subtarget.known], axis=0
    )
    counts = np.zeros((values.max() + 2, subtarget.outputs))
    np.add.at(counts, (table[:, 1], table[:, 2]), 1)
    classes, counts = counts.sum(axis=0), counts[1:]  # the first row is of the gaps
    prevalence = classes / max(classes.sum(), 1)
    pure = counts >= _PURITY * counts.sum(axis=1, keepdims=True)
    pure &= (prevalence**counts < _DOUBT / len(counts)) & (prevalence <= _MOST_PREVALENCE)
    settled = (counts * pure).sum(axis=0)
    return float(settled.sum() / classes.sum()) if (settled > _LEAST_SETTLED * classes).any() else 0
