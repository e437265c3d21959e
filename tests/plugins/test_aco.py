import numpy as np
import pytest
from sklearn.svm import SVC

import automed
from automed_plugins.kernels import kernel_scale
from automed_plugins.selectors.aco import AntColony, Judge, deposits
from automed_plugins.selectors.baselines import TopK
from automed_plugins.selectors.relief import relief_scores
from scans import planted_task


@pytest.mark.parametrize("seed", range(3))
def test_aco_finds_planted_features(seed):
    task = planted_task(rows=300, width=200, planted=10, shift=0.7, seed=seed)
    selection = AntColony(iterations=20, smallest=0.05, largest=0.15).select(task)
    by_chance = len(selection.columns) * 10 / 200
    assert np.sum(selection.columns < 10) >= max(7, 4 * by_chance)
    curve = selection.exhibits[0].lines
    assert curve["mean of the ants"][-1] < curve["mean of the ants"][0]
    assert (np.diff(curve["best so far"]) <= 0).all()


def test_deposits_are_the_inverse_costs_of_the_ants_that_chose_a_feature():
    subsets = [np.array([True, True, False]), np.array([True, False, False])]
    assert list(deposits(subsets, np.array([0.5, 0.25]))) == [6, 2, 0]


def test_an_ant_draws_in_proportion_to_pheromone_and_quality():
    colony, rng = AntColony(a=2, b=1, smallest=0.3, largest=0.3), np.random.default_rng(0)
    walks = [colony._walk(np.array([1, 2, 1]), np.array([1, 1, 5]), rng) for _ in range(4000)]
    assert np.mean(walks, axis=0) == pytest.approx([0.1, 0.4, 0.5], abs=0.025)


def test_the_judge_answers_as_libsvms_own_kernel_does_on_a_fifth_of_the_rows(monkeypatch):
    monkeypatch.setattr("automed_plugins.selectors.aco._BLOCK", 50)
    judge, subset = Judge(planted_task(shift=0.6, folds=10), 3, 0.02, 3000), np.arange(20) < 12
    fit, score = judge.fit_rows[:, subset], judge.score_rows[:, subset]
    scale = kernel_scale(fit, judge.fit_labels, np.random.default_rng(0))
    svm = SVC(kernel="poly", degree=3, coef0=1, gamma=1 / scale).fit(fit, judge.fit_labels)
    assert len(score) == pytest.approx(30, abs=2)
    assert len(fit) + len(score) == 150
    assert -judge.margins(subset)[:, 0] == pytest.approx(svm.decision_function(score), abs=0.03)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_judge_ranks_subsets_that_all_make_no_mistake(classes):
    """As on cases that a network has learnt, where the error leaves the choice to the size."""
    task = planted_task(rows=300, width=60, planted=30, classes=classes, shift=3)
    judge, places = Judge(task, 3, 0.02, 3000), np.arange(60)
    weak, strong = (places < 6) | (places >= 50), places < 30
    assert all((judge.sides * judge.margins(each) >= 0).all() for each in (weak, strong))
    smaller, larger = judge.costs([weak, strong])
    assert larger < smaller


def test_no_subset_is_judged_twice(monkeypatch):
    judged = []
    monkeypatch.setattr(Judge, "_cost", lambda self, subset: judged.append(subset.tobytes()) or 1.0)
    AntColony(iterations=5).select(planted_task(width=5))
    assert len(judged) == len(set(judged)) < 50


def test_top_k_keeps_the_planted_features():
    assert sorted(TopK(keep=5).select(planted_task()).columns) == [0, 1, 2, 3, 4]


def test_relief_finds_a_pair_of_features_that_only_together_give_the_class():
    task = planted_task(rows=400, width=10, planted=0)
    task.features[:, 1] = np.abs(task.features[:, 1]) * np.sign(task.features[:, 0])
    task.features[:, 1] *= 2 * task.labels - 1
    scores = relief_scores(task, 3000)
    assert scores[:2].min() > 3 * scores[2:].max()


def test_relief_takes_no_neighbour_from_a_rows_own_patient():
    """Five copies of each patient would make every feature look perfect."""
    task = planted_task(rows=200, planted=0)
    copies = lambda rows: (5 * rows[:, None] + np.arange(5)).ravel()  # noqa: E731
    folds = [automed.Fold(copies(fit), copies(score)) for fit, score in task.folds]
    features, labels = task.features.repeat(5, axis=0), task.labels.repeat(5)
    assert relief_scores(automed.Task(features, labels, folds, task.rng, 2), 3000).max() < 1
