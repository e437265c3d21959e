"""Each preset against scikit-learn's own kernels and neighbours."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.kernel_ridge import KernelRidge as ReferenceRidge
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import automed
from automed_plugins.classifiers import svm_knn_bank as bank
from automed_plugins.classifiers.ensemble import Ensemble
from automed_plugins.classifiers.kernel_ridge import KernelRidge
from automed_plugins.classifiers.logistic import Logistic
from automed_plugins.classifiers.score_calibration import to_log_odds
from scans import planted_task


def fitted(classifier, classes, floor=0):
    """The task, its standardised rows, new ones, the state, and the new ones' probabilities."""
    task, new = planted_task(classes=classes), planted_task(classes=classes, seed=1).features
    scaler = StandardScaler().fit(task.features)
    scaler.scale_ += floor * np.median(scaler.scale_)
    state = classifier.fit(task).state
    rows = scaler.transform(task.features)
    return task, rows, scaler.transform(new), state, classifier.predict(state, new)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("preset", [bank.QuadraticSvm, bank.CubicSvm, bank.GaussianSvm])
def test_an_svm_matches_libsvms_own_kernel(preset, classes):
    task, rows, new, _, given = fitted(preset(), classes)
    apart = np.where(task.labels[:, None] != task.labels, cdist(rows, rows), np.inf)
    scale = np.median(apart.min(axis=1))
    kernel = {"kernel": "poly", "degree": preset.degree, "coef0": 1, "gamma": scale**-2}
    svm = SVC(**kernel if preset.degree else {"gamma": 1 / 20}, decision_function_shape="ovo")
    margins = svm.fit(rows, task.labels).decision_function(new)
    if classes == 2:
        assert np.corrcoef(np.log(given[:, 1] / given[:, 0]), margins)[0, 1] > 0.99999
        assert (given.argmax(axis=1) == svm.predict(new)).all()
        return
    hinge = np.zeros_like(given)
    for margin, (first, second) in zip(margins.T, combinations(range(classes), 2), strict=True):
        hinge[:, first] += np.maximum(1 - margin, 0)
        hinge[:, second] += np.maximum(1 + margin, 0)
    assert (given.argmax(axis=1) == hinge.argmin(axis=1)).all()


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    ("preset", "reference"),
    [
        (bank.FineKnn, KNeighborsClassifier(1)),
        (bank.WeightedKnn, KNeighborsClassifier(10, weights=lambda distances: distances**-2)),
    ],
)
def test_a_knn_matches_scikit_learns(preset, reference, classes):
    task, rows, new, _, given = fitted(preset(), classes)
    assert (given.argmax(axis=1) == reference.fit(rows, task.labels).predict(new)).all()


def test_subspace_knn_is_thirty_one_neighbour_votes_on_raw_halves():
    task, _, _, state, given = fitted(bank.SubspaceKnn(), 3)
    new, votes = planted_task(classes=3, seed=1).features, 0
    assert state["subspaces"].shape == (30, 10)
    for columns in state["subspaces"]:
        learner = KNeighborsClassifier(1).fit(task.features[:, columns], task.labels)
        votes += learner.predict_proba(new[:, columns]) / 30
    assert given == pytest.approx(automed.softmax(state["sharpness"] * votes), abs=1e-6)


def test_weighted_knn_follows_a_neighbour_at_no_distance():
    task, knn = planted_task(shift=0.5), bank.WeightedKnn()
    assert (knn.predict(knn.fit(task).state, task.features).argmax(axis=1) == task.labels).all()


@pytest.mark.parametrize("classes", [2, 3])
def test_logistic_matches_scikit_learns(classes):
    task, rows, new, _, given = fitted(Logistic(c=0.3), classes, floor=0.1)
    reference = LogisticRegression(C=0.3).fit(rows, task.labels)
    expected = reference.predict_log_proba(new) @ [1, -1, 0][:classes]
    assert np.corrcoef(np.log(given[:, 0] / given[:, 1]), expected)[0, 1] > 0.9999


def test_kernel_ridge_matches_scikit_learns():
    task, rows, new, _, given = fitted(KernelRidge(gammas=[0.5], penalties=[0.2]), 3, floor=0.1)
    reference = ReferenceRidge(alpha=0.2, kernel="rbf", gamma=0.5 / 20)
    outputs = reference.fit(rows, np.eye(3)[task.labels] - 1 / 3).predict(new)
    odds = np.log(given[:, 0] / given[:, 1])
    assert np.corrcoef(odds, outputs[:, 0] - outputs[:, 1])[0, 1] > 0.99999


@pytest.mark.parametrize("classifier", [Logistic, KernelRidge, Ensemble])
def test_balance_finds_a_rare_class_about_as_often_as_a_common_one(classifier):
    even, new = (planted_task(rows=1200, shift=1, seed=seed) for seed in (0, 1))
    kept = np.flatnonzero((even.labels == 0) | (np.arange(1200) < 80))
    state = classifier().fit(even.within(automed.Fold(kept, kept))).state
    right = classifier().predict(state, new.features).argmax(axis=1) == new.labels
    assert min(right[new.labels == label].mean() for label in (0, 1)) > 0.7


def test_the_bank_tabulates_six_and_keeps_the_most_accurate():
    task = planted_task(shift=1)
    result = bank.Bank().fit(task)
    rows = result.exhibits[0].rows
    [chosen] = (row for row in rows if row["chosen"])
    assert len(rows) == 6
    assert chosen["accuracy"] == max(row["accuracy"] for row in rows)
    assert chosen["accuracy"] == np.mean(result.out_of_fold.argmax(1) == task.labels[task.scored])


@pytest.mark.parametrize(
    ("positive", "rates"),
    [(0, (1 / 2, 3 / 4, 1 / 2)), (1, (3 / 4, 1 / 2, 3 / 4)), (None, (5 / 8, 5 / 8, 5 / 8))],
)
def test_the_banks_table_has_the_papers_metrics(positive, rates):
    labels, called = np.array([0, 0, 1, 1, 1, 1]), [0, 1, 0, 1, 1, 1]
    folds = [automed.Fold(np.arange(6), np.arange(6))]
    task = replace(planted_task(classes=2), labels=labels, folds=folds, positive=positive)
    expected = dict(zip(("sensitivity", "specificity", "precision"), rates, strict=True))
    expected |= {"accuracy": 4 / 6, "MCC": 1 / 4, "false-positive rate": 1 - rates[1]}
    assert bank._metrics(task, np.eye(2)[called]) == pytest.approx(expected)


@pytest.mark.parametrize("classifier", [*bank.PRESETS, Logistic, KernelRidge, Ensemble])
def test_a_class_missing_from_a_fold_does_not_shift_the_others(classifier):
    task = planted_task(classes=2, shift=4)
    labels = task.labels * 2
    labels[0] = 1
    task = replace(task, labels=labels, classes=3)
    _, said = classifier().cross_fit(task)
    assert np.mean(said.argmax(axis=1) == labels[task.scored]) > 0.95


@pytest.mark.parametrize("classifier", [bank.CubicSvm, bank.FineKnn, KernelRidge])
def test_past_its_limit_a_kernel_is_built_on_a_sample_and_still_scores_all_rows(classifier):
    task = planted_task(shift=4)
    result = classifier(most_rows=40).fit(task)
    assert max(len(array) for array in result.state.values()) <= 40
    assert np.mean(result.out_of_fold.argmax(axis=1) == task.labels[task.scored]) > 0.95


def test_a_bank_says_when_its_winner_learned_from_a_sample():
    members = [bank.FineKnn(most_rows=40)]
    [_, table] = bank.Bank(members=members).fit(planted_task()).exhibits
    assert table.rows == [{"rows": 150, "rows in the sample": 40}]


def test_a_bank_inside_a_bank_predicts_with_its_own_winner():
    task, inner = planted_task(), bank.Bank(members=["fine_knn", "cubic_svm"])
    outer = bank.Bank(members=[inner])
    said = [each.predict(each.fit(planted_task()).state, task.features) for each in (inner, outer)]
    assert said[0] == pytest.approx(said[1])


def test_balanced_odds_call_a_class_of_five_cases_as_readily_as_the_common_one():
    rng, labels, rates = np.random.default_rng(0), (np.arange(2000) % 20 == 0) * 1, []
    for _ in range(30):
        scores = 0.1 * rng.normal(np.eye(2)[labels]) + [0.9, 0]
        calibration = to_log_odds(scores[:100], labels[:100], balance=True)
        called = (calibration.factor * scores + calibration.offsets).argmax(axis=1)
        rates.append([np.mean(called[labels == k] == k) for k in (0, 1)])
    assert np.mean(rates, axis=0) == pytest.approx([0.76, 0.76], abs=0.08)  # Φ(1 / √2)
