"""The solvers that share work between folds, against scikit-learn fitted fold by fold."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from sklearn.kernel_approximation import Nystroem
from sklearn.kernel_ridge import KernelRidge as ReferenceRidge
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics.pairwise import rbf_kernel

import automed
from automed_plugins.classifiers.kernel_ridge import KernelRidge
from automed_plugins.classifiers.logistic import Logistic
from automed_plugins.classifiers.logistic_solver import fit_path
from automed_plugins.classifiers.ridge_solvers import solve_exactly, solve_on_landmarks
from scans import planted_task

TASK = planted_task(rows=90, classes=3)
TARGETS = np.eye(3, dtype=np.float32)[TASK.labels]
GROUPS, ROWS = np.arange(90) % 15, np.arange(90)
# Each leaves out whole groups, scores only some of their rows, and gives those in reverse.
PARTIAL = [
    automed.Fold(ROWS[~np.isin(GROUPS, out)], ROWS[np.isin(GROUPS, out) & (ROWS > 40)][::-1])
    for out in ([3, 4], [9], [9, 12, 14])
]


@pytest.mark.parametrize("folds", [TASK.folds, PARTIAL, []], ids=["all", "partial", "none"])
def test_one_factorisation_gives_what_refitting_each_fold_gives(folds):
    rows, reference = TASK.features, ReferenceRidge(alpha=0.1, kernel="rbf", gamma=0.02)
    weights, scores = solve_exactly(rbf_kernel(rows, gamma=0.02), TARGETS, penalty=0.1, folds=folds)
    refitted = replace(TASK, folds=folds).out_of_fold(
        lambda fold: reference.fit(rows[fold.fit], TARGETS[fold.fit]).predict(rows[fold.score])
    )
    assert scores == pytest.approx(refitted, abs=1e-4)
    assert weights == pytest.approx(reference.fit(rows, TARGETS).dual_coef_, abs=1e-3)


def test_landmarks_give_ridge_regression_on_nystroms_features(monkeypatch):
    monkeypatch.setattr("automed_plugins.classifiers.ridge_solvers._JITTER", 0)
    rows, landmarks, ridge = TASK.features, ROWS[::3], Ridge(0.1, fit_intercept=False)
    kernel = rbf_kernel(rows, rows[landmarks], gamma=0.02)
    weights, scores = solve_on_landmarks(
        kernel.copy(), TARGETS, landmarks=landmarks, penalty=0.1, folds=PARTIAL
    )
    mapped = Nystroem(gamma=0.02, n_components=30).fit(rows[landmarks]).transform(rows)
    refitted = [ridge.fit(mapped[f], TARGETS[f]).predict(mapped[score]) for f, score in PARTIAL]
    assert scores == pytest.approx(np.vstack(refitted), abs=1e-4)
    assert kernel @ weights == pytest.approx(ridge.fit(mapped, TARGETS).predict(mapped), abs=1e-4)


def test_past_its_limit_kernel_ridge_still_learns_from_every_row():
    ridge = KernelRidge(gammas=[0.5], penalties=[0.2], most_rows=30)
    state = ridge.fit(TASK).state
    rows = (TASK.features - state["mean"]) / state["scale"]
    mapped = Nystroem(gamma=0.5 / 20, n_components=30).fit(state["rows"]).transform(rows)
    outputs = Ridge(0.2, fit_intercept=False).fit(mapped, TARGETS).predict(mapped)
    given = np.log(ridge.predict(state, TASK.features))
    assert np.corrcoef(given @ [1, -1, 0], outputs @ [1, -1, 0])[0, 1] > 0.9999


@pytest.mark.parametrize("solve", [solve_exactly, partial(solve_on_landmarks, landmarks=ROWS[::3])])
def test_a_folds_own_labels_do_not_reach_its_scores_even_by_rounding(solve):
    fold, other = TASK.folds[0], TARGETS.copy()
    other[fold.score] = 1 - other[fold.score]
    others = TASK.features[solve.keywords["landmarks"]] if isinstance(solve, partial) else None
    first, second = (
        solve(rbf_kernel(TASK.features, others, gamma=0.02), each, penalty=0.1, folds=[fold])[1]
        for each in (TARGETS, other)
    )
    assert np.array_equal(first, second)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("width", [3, 150, 300])
def test_each_set_of_rows_gets_its_own_logistic_regression(classes, width):
    task = planted_task(rows=90, width=width, planted=3, classes=classes)
    rows = task.features + task.features[:, -1:]  # correlated, as a network's features are
    rows -= rows.mean(axis=0)
    sets, path = [PARTIAL[0].fit, ROWS[:50]], [0.01, 3.0]
    fits = fit_path(rows, task.labels, sets=sets, classes=classes, path=path)
    for c, (weights, scores) in zip(path, fits, strict=True):
        assert scores == pytest.approx(weights[..., :-1] @ rows.T + weights[..., -1:], abs=1e-3)
        for fit, own in zip(sets, scores, strict=True):
            reference = LogisticRegression(C=c, solver="newton-cg", tol=1e-8)
            expected = reference.fit(rows[fit].astype(float), task.labels[fit]).predict_proba(rows)
            assert automed.softmax(own.T) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("classifier", [Logistic(), KernelRidge(), KernelRidge(most_rows=30)])
def test_features_that_never_vary_give_even_odds(classifier):
    task = replace(TASK, features=np.ones((90, 4), np.float32))
    said = classifier.predict(classifier.fit(task).state, task.features)
    assert said == pytest.approx(np.full((90, 3), 1 / 3), abs=0.05)
