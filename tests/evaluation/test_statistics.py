import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as reference

import automed
from automed.evaluation.scores import brief_score, difference, score
from automed.recipe.schema import Evaluation
from automed.targets.base import Predictions
from automed.targets.classes.target import Classes

TWO = Classes(["a", "b"], 1)


def classes_of(count):
    return TWO if count == 2 else Classes([str(k) for k in range(count)])


def drawn(rows, classes, seed=0, skill=1.5):
    rng = np.random.default_rng(seed)
    labels = rng.integers(classes, size=rows)
    scores = (rng.normal(size=(rows, classes)) + skill * np.eye(classes)[labels]).round(1)
    probabilities = automed.softmax(skill * scores)  # calibrated, by Bayes' rule
    return Predictions(labels, probabilities, probabilities.argmax(axis=1), np.arange(rows))


def marked(right, groups=None):
    labels = np.arange(len(right)) % 2
    predicted = np.where(right, labels, 1 - labels)
    groups = np.arange(len(right)) if groups is None else groups
    return Predictions(labels, np.eye(2)[predicted], predicted, groups)


@pytest.mark.parametrize(("classes", "seed"), [(2, 0), (2, 1), (3, 2), (6, 3)])
def test_metrics_match_scikit_learns(classes, seed):
    predictions = drawn(120, classes, seed)
    pair, one_hot = (predictions.labels, predictions.predicted), np.eye(classes)[predictions.labels]
    expected = {
        "accuracy": reference.accuracy_score(*pair),
        "balanced_accuracy": reference.balanced_accuracy_score(*pair),
        "precision": reference.precision_score(*pair, average="macro"),
        "f1": reference.f1_score(*pair, average="macro"),
        "mcc": reference.matthews_corrcoef(*pair),
        "auc": reference.roc_auc_score(one_hot, predictions.outputs),
        "log_loss": reference.log_loss(predictions.labels, predictions.outputs),
    }
    assert {
        name: classes_of(classes).values(predictions)[name] for name in expected
    } == pytest.approx(expected)


def test_rates_are_those_of_the_positive_class():
    labels, predicted = (
        np.repeat([0, 0, 1, 1], [8, 2, 5, 15]),
        np.repeat([0, 1, 0, 1], [8, 2, 5, 15]),
    )
    predictions = Predictions(labels, np.eye(2)[predicted], predicted, np.arange(30))
    scores = score(
        Classes(["ill", "well"], 0), predictions, seed=0, options=Evaluation(prevalence=0.1)
    )
    expected = {"sensitivity": 0.8, "specificity": 0.75, "precision": 8 / 13, "brier": 7 / 30}
    assert {name: scores[name]["value"] for name in expected} == pytest.approx(expected)
    assert scores["confusion"] == [[8, 2], [5, 15]]
    assert scores["at_prevalence"]["ppv"]["value"] == pytest.approx(0.08 / (0.08 + 0.225))
    assert scores["at_prevalence"]["npv"]["value"] == pytest.approx(0.675 / (0.675 + 0.02))


def test_a_class_with_no_rows_does_not_skew_the_means():
    predictions = marked(np.ones(20, bool))
    wider = Predictions(
        predictions.labels, np.eye(3)[predictions.labels], predictions.predicted, predictions.groups
    )
    assert (
        classes_of(3).values(wider)["balanced_accuracy"] == classes_of(3).values(wider)["auc"] == 1
    )


@pytest.mark.parametrize("right", [0, 30, 54, 60])
def test_for_independent_rows_the_interval_is_close_to_jeffreys(right):
    given = brief_score(TWO, marked(np.arange(60) < right), seed=0)["accuracy"]
    expected = stats.beta.ppf([0.025, 0.975], right + 0.5, 60 - right + 0.5)
    assert [given["low"], given["high"]] == pytest.approx(expected, abs=0.015)


def test_a_flawless_score_is_only_as_sure_as_its_number_of_patients():
    flawless = np.ones(200, bool)
    few = score(TWO, marked(flawless, np.arange(200) % 10), seed=0, options=Evaluation())
    assert few["accuracy"]["low"] == pytest.approx(0.05 ** (1 / 10), abs=0.03)
    assert all(few[name]["low"] < 0.95 for name in ("auc", "mcc", "f1", "sensitivity"))


def test_intervals_cover_the_truth_when_patients_differ():
    rng, covered = np.random.default_rng(0), []
    for _ in range(120):
        right = rng.random(96) < np.repeat(rng.beta(1.7, 0.3, 24), 4)
        given = brief_score(TWO, marked(right, np.arange(96) // 4), seed=0)["accuracy"]
        covered.append(given["low"] <= 0.85 <= given["high"])
    assert np.mean(covered) >= 0.9


def test_pairing_finds_a_difference_that_separate_intervals_miss():
    better, worse = marked(np.arange(200) < 130), marked(np.arange(200) < 118)
    one, other = (brief_score(TWO, each, seed=0)["accuracy"] for each in (better, worse))
    paired = difference(TWO, better, worse, seed=0)["accuracy"]
    assert one["low"] < other["high"]
    assert 0 < paired["low"] < paired["value"] == pytest.approx(0.06)
    same = difference(TWO, better, better, seed=0)["accuracy"]
    assert same["low"] < 0 < same["high"]
