"""The metrics and calibrations of several labels, grades and a number."""

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as reference

from automed.evaluation.scores import difference, score
from automed.recipe.schema import Evaluation
from automed.targets.multi_label import MultiLabel
from automed.targets.ordinal import Ordinal
from automed.targets.regression import Regression, conformal_margin

LABELS, GRADES, NUMBER = MultiLabel(list("abc")), Ordinal(list("01234")), Regression()


def drawn(target, cases, seed=0, noise=1.0):
    """Raw scores with ties, on a scale of their own, and labels."""
    rng = np.random.default_rng(seed)
    hidden = rng.normal(size=(cases, target.objective.outputs))
    raw = 7 + 0.1 * (hidden + noise * rng.normal(size=hidden.shape)).round(1)
    if target is LABELS:
        return raw, np.where(rng.random(raw.shape) < 0.1, -1, hidden > [0, 0.8, 1.3])
    if target is GRADES:
        return raw, np.searchsorted([-0.3, 0.2, 1, 1.8], hidden[:, 0])
    return raw, 100 + 20 * hidden[:, 0]


def predictions_of(target, cases=200, fitted_on=300, noise=1.0, **options):
    calibration = target.objective.calibrate(
        *drawn(target, fitted_on, 1, noise), Evaluation(**options)
    )
    return calibration.predictions(*drawn(target, cases, 2, noise), np.arange(cases) // 2)


def scores_of(target, predictions):
    return score(target, predictions, seed=0, options=Evaluation())


def agree(given, expected):
    assert {name: given[name]["value"] for name in expected} == pytest.approx(expected)
    assert all(given[name]["low"] < expected[name] < given[name]["high"] for name in expected)


def by_scikit_learn(predictions, k):
    known = predictions[predictions.labels[:, k] >= 0]
    true, chances, called = known.labels[:, k], known.outputs[:, k], known.predicted[:, k]
    return {
        "auc": reference.roc_auc_score(true, chances),
        "average_precision": reference.average_precision_score(true, chances),
        "sensitivity": reference.recall_score(true, called),
        "specificity": reference.recall_score(true, called, pos_label=0),
    }


def test_the_metrics_of_labels_match_scikit_learns_on_the_known_cells():
    predictions = predictions_of(LABELS)
    given, each = (
        scores_of(LABELS, predictions),
        [by_scikit_learn(predictions, k) for k in range(3)],
    )
    for name, expected in zip("abc", each, strict=True):
        agree(given["per_label"][name], expected)
    agree(given, {name: np.mean([one[name] for one in each]) for name in each[0]})
    known = predictions.labels >= 0
    expected = reference.log_loss(predictions.labels[known], predictions.outputs[known])
    assert LABELS.scorer.values(predictions)["log_loss"] == pytest.approx(expected)


@pytest.mark.parametrize("positives", [0, 2])
def test_a_label_too_rare_to_score_is_named_and_left_out_of_the_means(positives):
    predictions = predictions_of(LABELS)
    predictions.labels[:, 2] = np.arange(200) < 2 * positives  # two cases to a group
    given = scores_of(LABELS, predictions)
    assert given["too_rare"] == ["c"]
    agree(given, {"auc": np.mean([by_scikit_learn(predictions, k)["auc"] for k in range(2)])})


def test_the_metrics_of_grades_match_scikit_learns():
    predictions = predictions_of(GRADES)
    pair, given = (predictions.labels, predictions.predicted), scores_of(GRADES, predictions)
    cuts = [(pair[0] >= k, predictions.outputs[:, k:].sum(axis=1)) for k in range(1, 5)]
    aucs = [reference.roc_auc_score(*cut) for cut in cuts]
    expected = {
        "kappa": reference.cohen_kappa_score(*pair, weights="quadratic"),
        "mae": reference.mean_absolute_error(*pair),
        "accuracy": reference.accuracy_score(*pair),
        "within_one": np.mean(np.abs(pair[0] - pair[1]) <= 1),
        "auc": np.mean(aucs),
    }
    agree(given, expected)
    assert [cut["auc"]["value"] for cut in given["per_cut"].values()] == pytest.approx(aucs)
    assert given["confusion"] == reference.confusion_matrix(*pair).tolist()
    losses = [reference.log_loss(*cut) for cut in cuts]
    assert GRADES.scorer.values(predictions)["log_loss"] == pytest.approx(np.mean(losses))


def test_the_metrics_of_a_number_match_scikit_learns():
    predictions = predictions_of(NUMBER)
    true, (value, low, high) = predictions.labels, predictions.outputs.T
    expected = {
        "mae": reference.mean_absolute_error(true, value),
        "rmse": reference.root_mean_squared_error(true, value),
        "r2": reference.r2_score(true, value),
        "baseline_mae": reference.mean_absolute_error(true, np.full(200, np.median(true))),
        "bias": stats.tmean(value - true),
        "coverage": np.mean((low <= true) & (true <= high)),
    }
    agree(scores_of(NUMBER, predictions), expected)


@pytest.mark.parametrize(("target", "sign"), [(LABELS, 1), (GRADES, 1), (NUMBER, -1)])
def test_a_paired_difference_tells_a_better_model_from_an_equal_one(target, sign):
    better, worse = (predictions_of(target, noise=noise) for noise in (0.3, 1.5))
    gain, none = (
        difference(target, a, worse, seed=0)[target.scorer.headline[0]] for a in (better, worse)
    )
    assert min(sign * gain["low"], sign * gain["high"]) > 0
    assert none["low"] == none["value"] == none["high"] == 0


def test_each_label_gets_its_own_probabilities_and_its_sensitivity():
    predictions = predictions_of(LABELS, 6000, 3000, sensitivity=0.9)
    known = np.ma.masked_less(predictions.labels, 0)
    assert predictions.outputs.mean(axis=0) == pytest.approx(known.mean(axis=0).data, abs=0.02)
    found = [by_scikit_learn(predictions, k)["sensitivity"] for k in range(3)]
    assert found == pytest.approx([0.9] * 3, abs=0.04)


def test_a_label_that_was_never_seen_or_never_known_is_not_called():
    raw, labels = drawn(LABELS, 50)
    labels[:, 1], labels[:, 2] = 0, -1
    calibration = LABELS.objective.calibrate(raw, labels, Evaluation(sensitivity=0.9))
    assert not calibration.predictions(raw, labels, labels).predicted[:, 1:].any()


def test_grades_cut_on_few_cases_come_near_the_kappa_of_the_best_cuts():
    predictions = predictions_of(GRADES, 5000, fitted_on=100, noise=1.5)
    true, expected = predictions.labels, predictions.outputs @ np.arange(5)
    matched = np.sort(true)[stats.rankdata(expected, "ordinal").astype(int) - 1]
    rounded, with_hindsight = (
        reference.cohen_kappa_score(true, called, weights="quadratic")
        for called in (expected.round().astype(int), matched)
    )
    kappa = GRADES.scorer.values(predictions)["kappa"]
    assert kappa > max(rounded + 0.03, with_hindsight - 0.02)


def test_a_grade_with_no_case_keeps_a_small_probability():
    raw, labels = drawn(GRADES, 40)
    labels = np.where(labels == 4, 3, np.where(labels == 1, 0, labels))
    outputs = (
        GRADES.objective.calibrate(raw, labels, Evaluation())
        .predictions(raw, labels, labels)
        .outputs
    )
    assert outputs.sum(axis=1) == pytest.approx(1)
    assert 0 < outputs.min() <= outputs[:, [1, 4]].mean() < 0.02


def test_the_margin_is_the_conformal_quantile_and_counts_each_group_once():
    errors = np.arange(1.0, 30)
    assert conformal_margin(errors, np.arange(29)) == 27  # 0.9 × (29 + 1)
    assert conformal_margin(np.r_[errors, [1] * 500], np.r_[np.arange(29), [0] * 500]) == 27


@pytest.mark.parametrize(("cases", "most"), [(39, 0.915), (8, 0.96), (6, 0.96), (4, 0.98)])
def test_prediction_intervals_hold_nine_new_cases_in_ten(cases, most):
    new, covered = (*drawn(NUMBER, 2000, 999), np.arange(2000)), []
    for seed in range(200):
        calibration = NUMBER.objective.calibrate(*drawn(NUMBER, cases, seed), Evaluation())
        covered.append(NUMBER.scorer.values(calibration.predictions(*new))["coverage"])
    assert 0.885 < np.mean(covered) < most
