"""Checking selectors and classifiers on small tasks."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np

from automed.arrays import Array
from automed.cohort.stratification import make_folds
from automed.plugin.classifier import Classifier
from automed.plugin.hazards import martingale_residuals
from automed.plugin.selector import Selector
from automed.plugin.task import Task
from automed.testing.contract import CHANGES_ITS_TASK, CLASSES, require, same, saved

Given = TypeVar("Given")


def _task(classes: int, width: int = 24, signal: float = 2.0) -> Task:
    rng, labels = np.random.default_rng(0), np.arange(90) % classes
    features = rng.normal(size=(len(labels), width)).astype(np.float32)
    features[:, :classes] += np.float32(signal) * np.eye(classes, dtype=np.float32)[labels]
    folds = make_folds(labels, np.arange(len(labels)), np.ones(len(labels), bool), 3, rng)
    return Task(features, labels, folds, rng, classes)


def _numeric(task: Task) -> Task:
    """The classes as columns of 10 and 30, with some cells unknown."""
    labels = 10 + 20 * np.eye(task.classes)[task.labels]
    labels[::7, 0] = np.nan
    return replace(task, labels=labels, numeric=True)


def _twice(work: Callable[[Task], Given], task: Task) -> tuple[Given, Given]:
    """`work` on two copies of the task, which it must leave as they were."""
    copies = copy.deepcopy(task), copy.deepcopy(task)
    first, second = map(work, copies)
    before, after = (
        np.concatenate([t.features, t.labels, *map(np.hstack, t.folds)], axis=None)
        for t in (task, copies[0])
    )
    require(np.array_equal(before, after, equal_nan=True), CHANGES_ITS_TASK)
    return first, second


def check_selector(selector: Selector) -> None:
    plain = _task(CLASSES, width=400)
    for task in [plain, _numeric(plain)] if selector.regresses else [plain]:
        first, second = _twice(lambda given: np.asarray(selector.select(given).columns), task)
        require(
            first.ndim == 1 and first.size and first.dtype.kind in "iu",
            "Its columns must be a flat array of at least one whole number.",
        )
        require(
            first.min() >= 0 and first.max() < 400 and len(set(first)) == len(first),
            "Its columns must be distinct, and lie from 0 to the number of features less one.",
        )
        require(same(first, second), "The same seed gave other columns. Draw only from task.rng.")


def _timed(task: Task) -> Task:
    """The first class as events that come soon, with some of all the rows censored."""
    times = task.rng.exponential(np.where(task.labels, 10, 1))
    follow_up = np.c_[times, np.arange(len(times)) % 5 > 0]
    residuals = martingale_residuals(follow_up)[:, None]
    return replace(task, labels=residuals, classes=1, numeric=True, follow_up=follow_up)


def check_classifier(classifier: Classifier) -> None:
    if classifier.needs_follow_up:
        _check_hazards(classifier)
        return
    for classes in (2, CLASSES):
        _check_predictions(classifier, _task(classes, classes if classifier.uses_head else 24))
    noise = _task(2, width=2 if classifier.uses_head else 200, signal=0)
    _check_out_of_fold(classifier, noise, noise.labels)
    if classifier.regresses:
        _check_regression(classifier)
        _check_out_of_fold(classifier, _numeric(noise), noise.labels)
    if classifier.weighs_variables:
        _check_variables(classifier)


def _check_predictions(classifier: Classifier, task: Task) -> None:
    first, second = _twice(classifier.fit, task)
    stored = saved(first.state)
    new = np.random.default_rng(1).normal(size=(7, task.features.shape[1])).astype(np.float32)
    given = new.copy()
    said = np.asarray(classifier.predict(first.state, given))
    require(np.array_equal(given, new), "predict changes its features. Work on a copy.")
    fits = said.shape == (7, task.classes) and np.isfinite(said).all()
    if task.numeric:
        require(fits, "predict must give rows × outputs of numbers. Learn from no NaN label.")
    else:
        require(
            fits and said.min() >= 0 and same(said.sum(axis=1), np.ones(7)),
            "predict must give rows × classes of probabilities that sum to 1 in each row.",
        )
    require(
        same(said, classifier.predict(second.state, new)),
        "The same seed gave other predictions. Draw only from task.rng.",
    )
    classifier.fit(replace(copy.deepcopy(task), features=-task.features))
    require(
        same(said, classifier.predict(stored, new)),
        "It predicts otherwise from its saved state. Keep all that it learns in Fitted.state.",
    )
    require(
        same(said[:1], classifier.predict(stored, new[:1])),
        "A row's predictions depend on the other rows. Learn any scaling in fit.",
    )


def _check_out_of_fold(classifier: Classifier, noise: Task, classes: Array) -> None:
    _, held_out = classifier.cross_fit(noise)
    require(held_out.shape == (90, 2), "out_of_fold must have a row for each of task.scored.")
    require(
        np.mean(held_out.argmax(axis=1) == classes[noise.scored]) < 0.72,
        "Its out-of-fold predictions know the labels of pure noise. Fit only on fold.fit, and "
        "never use the labels of fold.score.",
    )


def _check_regression(classifier: Classifier) -> None:
    task = _numeric(_task(CLASSES, CLASSES if classifier.uses_head else 24))
    if classifier.uses_head:
        task = replace(task, features=np.nan_to_num(task.labels, nan=10).astype(np.float32))
    _check_predictions(classifier, task)
    said = classifier.predict(classifier.fit(task).state, task.features)
    require(
        np.allclose(said.mean(axis=0), np.nanmean(task.labels, axis=0), atol=7),
        "For a numeric task, predict must give estimates in the labels' own units.",
    )


def _check_hazards(classifier: Classifier) -> None:
    task, noise = _timed(_task(2)), _timed(_task(2, width=200, signal=0))
    _check_predictions(classifier, task)
    told, guessed = (
        np.corrcoef(classifier.cross_fit(each)[1][:, 0], each.labels[each.scored, 0])[0, 1]
        for each in (task, noise)
    )
    require(told > 0, "predict must give risks, of which a higher one means a sooner event.")
    require(
        not guessed > 0.45,
        "Its out-of-fold risks know the outcomes of pure noise. Fit only on fold.fit.",
    )


def _check_variables(classifier: Classifier) -> None:
    for width in (2, 24):
        _check_predictions(classifier, replace(_task(2, width), variables=2))
    task = replace(_task(2, width=1000, signal=0), variables=1)
    task.features[:, -1] = 2 * task.labels - 1 + task.features[:, -1] / 4
    _, held_out = classifier.cross_fit(task)
    require(
        np.mean(held_out.argmax(axis=1) == task.labels[task.scored]) > 0.85,
        "A telling variable drowns among 1,000 features. Give the last task.variables columns "
        "more weight, or unset weighs_variables.",
    )
