"""Classifiers on numeric tasks, and with clinical variables among the features."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from sklearn.kernel_approximation import Nystroem
from sklearn.kernel_ridge import KernelRidge as ReferenceRidge
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import KFold

import automed
from automed_plugins.classifiers.baselines import Softmax
from automed_plugins.classifiers.ensemble import Ensemble
from automed_plugins.classifiers.kernel_ridge import KernelRidge
from automed_plugins.classifiers.logistic import Logistic
from automed_plugins.classifiers.ridge_solvers import solve_exactly, solve_on_landmarks
from automed_plugins.classifiers.svm_knn_bank import Bank

FIT = 200


def task_of(features, labels, **more):
    """A task of the first rows. The rest are new."""
    folds = [automed.Fold(*each) for each in KFold(4).split(features[:FIT])]
    numeric, rng = labels.ndim == 2, np.random.default_rng(0)
    outputs = labels.shape[1] if numeric else 2
    return automed.Task(features[:FIT], labels[:FIT], folds, rng, outputs, numeric, **more)


def on_new_rows(classifier, features, labels, **more):
    state = classifier.fit(task_of(features, labels, **more)).state
    return classifier.predict(state, features[FIT:])


def study():
    """A cause that images show, a variable, and 300 features with the variable after them."""
    rng = np.random.default_rng(0)
    causes, variable = rng.normal(size=(1000, 20)), rng.normal(size=1000)
    images = causes @ rng.normal(size=(20, 300)) + 2 * rng.normal(size=(1000, 300))
    return causes[:, 0], variable, np.column_stack([images, variable]).astype(np.float32)


SHOWN, VARIABLE, FEATURES = study()
NOISE = np.random.default_rng(1).normal(size=1000)


@pytest.mark.parametrize("landmarks", [None, np.arange(0, FIT, 4)], ids=["exact", "landmarks"])
def test_each_output_is_fitted_as_if_its_unknown_rows_were_not_there(landmarks, monkeypatch):
    monkeypatch.setattr("automed_plugins.classifiers.ridge_solvers._JITTER", 0)
    rng, rows = np.random.default_rng(0), FEATURES[:FIT, :8] / 5
    targets = rng.normal(size=(FIT, 4)).astype(np.float32)
    targets[rng.random((FIT, 4)) < [0, 0.1, 0.7, 0]] = np.nan
    folds = task_of(rows, targets).folds
    if landmarks is None:
        kernel, solve, mapped = rbf_kernel(rows, gamma=0.1), solve_exactly, rows
        reference = ReferenceRidge(alpha=0.3, kernel="rbf", gamma=0.1)
    else:
        kernel = rbf_kernel(rows, rows[landmarks], gamma=0.1)
        solve = partial(solve_on_landmarks, landmarks=landmarks)
        mapped = Nystroem(gamma=0.1, n_components=50).fit(rows[landmarks]).transform(rows)
        reference = Ridge(0.3, fit_intercept=False)

    def refitted(column, fit):
        fit = fit[np.isfinite(column[fit])]
        return reference.fit(mapped[fit], column[fit]).predict(mapped)

    weights, scores = solve(kernel.copy(), targets, penalty=0.3, folds=folds)
    for column, own, held_out in zip(targets.T, weights.T, scores.T, strict=True):
        assert kernel @ own == pytest.approx(refitted(column, np.arange(FIT)), abs=2e-3)
        expected = np.concatenate([refitted(column, fit)[score] for fit, score in folds])
        assert held_out == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("ridge", [KernelRidge(), KernelRidge(most_rows=120)])
def test_kernel_ridge_estimates_each_number_in_its_own_units(ridge):
    truth = np.column_stack([5000 + 300 * SHOWN, -SHOWN / 100, np.full(1000, 7), NOISE])
    labels = truth.copy()
    labels[::3, 0] = labels[:, 3] = np.nan
    task = task_of(FEATURES, labels)
    fitted = ridge.fit(task)
    said = ridge.predict(fitted.state, FEATURES[FIT:])
    assert r2_score(truth[FIT:, :2], said[:, :2]) > 0.9
    assert r2_score(truth[task.scored, :2], fitted.out_of_fold[:, :2]) > 0.9
    assert said[:, 2] == pytest.approx(7)
    assert np.isfinite(said).all()


def test_the_heads_scores_are_the_estimates_of_a_numeric_task():
    scores = FEATURES[:, :2]
    assert on_new_rows(Softmax(), scores, scores) == pytest.approx(scores[FIT:])


@pytest.mark.parametrize("ridge", [KernelRidge(), KernelRidge(most_rows=150)])
@pytest.mark.parametrize("truth", [SHOWN + np.cos(2 * VARIABLE), (3 + SHOWN) * (3 + VARIABLE)])
def test_a_variable_that_adds_to_a_measurement_or_scales_it_is_found(ridge, truth):
    said = on_new_rows(ridge, FEATURES, truth[:, None], variables=1)
    assert r2_score(truth[FIT:], said) > 0.88


@pytest.mark.parametrize("classifier", [KernelRidge(), Logistic(), Ensemble()])
def test_a_useful_variable_does_not_drown_and_one_of_noise_costs_little(classifier):
    def auc(cause, features, variables):
        labels = (cause + NOISE / 2 > 0).astype(int)
        said = on_new_rows(classifier, features, labels, variables=variables)
        return roc_auc_score(labels[FIT:], said[:, 1])

    both = SHOWN + VARIABLE
    best = roc_auc_score(both[FIT:] + NOISE[FIT:] / 2 > 0, both[FIT:])
    assert auc(both, FEATURES, 1) > best - 0.04
    assert auc(SHOWN, FEATURES, 1) > auc(SHOWN, FEATURES[:, :-1], 0) - 0.01
    assert auc(VARIABLE, FEATURES[:, -1:], 1) > 0.9


@pytest.mark.parametrize("classifier", [KernelRidge(), Logistic()])
@pytest.mark.parametrize("folds", [4, 0])
def test_a_variable_that_never_varies_changes_nothing(classifier, folds):
    features, labels = FEATURES.copy(), (SHOWN > 0).astype(int)
    features[:, -1] = 3
    tasks = task_of(features, labels, variables=1), task_of(features[:, :-1], labels)
    first, second = (
        classifier.predict(classifier.fit(replace(t, folds=t.folds[:folds])).state, t.features)
        for t in tasks
    )
    assert first == pytest.approx(second, abs=0.02)


@pytest.mark.parametrize("holder", [Ensemble, Bank])
def test_a_holder_of_classifiers_weighs_variables_only_if_all_of_them_do(holder):
    assert holder(members=["logistic", "kernel_ridge"]).weighs_variables is True
    assert holder(members=["logistic", "fine_knn"]).weighs_variables is False
