from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats
from sklearn import metrics as reference

from automed.evaluation.scores import (
    brief_score,
    difference,
    per_patient,
    score,
    scoring_seconds,
    standard_error,
)
from automed.recipe.schema import Evaluation
from automed.targets.classes import Classes, TemperatureScaling
from automed.targets.multi_label import MultiLabel
from automed.targets.ordinal import Ordinal
from automed.targets.predictions import Predictions
from automed.targets.resampling import Resample
from predictions import drawn

TWO = Classes(["a", "b"], 1)


def classes_of(count):
    return TWO if count == 2 else Classes([str(k) for k in range(count)])


def marked(right, groups=None):
    labels = np.arange(len(right)) % 2
    predicted = np.where(right, labels, 1 - labels)
    groups = np.arange(len(right)) if groups is None else groups
    return Predictions(labels, np.eye(2)[predicted], predicted, groups)


@pytest.mark.parametrize(("classes", "seed"), [(2, 0), (2, 1), (3, 2), (6, 3)])
def test_metrics_match_scikit_learns(classes, seed):
    predictions = drawn(120, classes, seed)
    pair, one_hot = (predictions.labels, predictions.predicted), np.eye(classes)[predictions.labels]
    ranked = 1 if classes == 2 else slice(None)
    expected = {
        "accuracy": reference.accuracy_score(*pair),
        "balanced_accuracy": reference.balanced_accuracy_score(*pair),
        "precision": reference.precision_score(*pair, average="macro"),
        "f1": reference.f1_score(*pair, average="macro"),
        "mcc": reference.matthews_corrcoef(*pair),
        "auc": reference.roc_auc_score(one_hot[:, ranked], predictions.outputs[:, ranked]),
        "log_loss": reference.log_loss(predictions.labels, predictions.outputs),
    }
    assert {
        name: classes_of(classes).scorer.values(predictions)[name] for name in expected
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
        classes_of(3).scorer.values(wider)["balanced_accuracy"]
        == classes_of(3).scorer.values(wider)["auc"]
        == 1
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


def test_intervals_cover_the_truth_when_patients_differ(monkeypatch):
    monkeypatch.setattr("automed.evaluation.intervals.DRAWS", 500)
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


def test_a_model_and_its_twin_differ_by_nothing():
    predictions = replace(drawn(90, 2), groups=np.arange(90) // 5)
    for each in difference(TWO, predictions, predictions, seed=0).values():
        assert each == {"value": 0, "low": 0, "high": 0, "p": 1}


def test_other_models_that_agree_on_few_patients_may_still_differ():
    first = marked(np.ones(60, bool), np.arange(60) // 3)
    second = replace(first, outputs=0.1 + 0.8 * first.outputs)
    given = difference(TWO, first, second, seed=0)["accuracy"]
    assert given["high"] == pytest.approx(stats.binomtest(0, 20).proportion_ci().high)


def test_the_p_value_of_grouped_cases_is_that_of_swapping_whole_patients():
    rng, groups = np.random.default_rng(3), np.repeat(np.arange(12), np.arange(1, 25, 2))
    first, second = (rng.random(144) < share for share in (0.8, 0.75))
    swapped = stats.permutation_test(
        [np.bincount(groups, first), np.bincount(groups, second)],
        lambda one, other, axis: (one - other).sum(axis),
        permutation_type="samples",
    )
    sizes, seen = np.abs(swapped.null_distribution), abs(swapped.statistic)
    expected = np.mean(sizes > seen) + np.mean(sizes == seen) / 2
    given = difference(TWO, marked(first, groups), marked(second, groups), seed=0)["accuracy"]
    assert 0.01 < expected < 0.3
    assert given["p"] == pytest.approx(expected, abs=0.02)


def test_three_patients_prove_no_difference():
    groups = np.arange(60) // 20
    right, wrong = (marked(np.full(60, each), groups) for each in (True, False))
    given = difference(TWO, right, wrong, seed=0)["accuracy"]
    assert given["p"] > 0.11  # of the eight ways to swap three patients, one gives as much
    assert given["value"] == 1 and np.isnan(given["low"])


def test_a_class_of_one_case_hides_a_difference_only_where_it_outweighs_it():
    labels = np.r_[np.arange(99) % 2, 2]
    called = np.where(np.arange(100) < 40, 1 - labels, labels)
    first, second = (Predictions(labels, np.eye(3)[c], c, np.arange(100)) for c in (labels, called))
    given = difference(classes_of(3), first, second, seed=0)
    assert max(given[name]["p"] for name in ("accuracy", "auc")) < 0.002
    assert width(given["balanced_accuracy"]) > 2 / 3  # the one case is worth a third, either way


@pytest.mark.parametrize("positives", [1, 3, 5, 10])
def test_few_positives_do_not_make_equal_models_differ(positives, monkeypatch):
    """Both have one ROC curve, and thresholds that give one balanced accuracy."""
    monkeypatch.setattr("automed.evaluation.intervals.DRAWS", 300)
    rng, labels, found = np.random.default_rng(0), (np.arange(100) < positives) * 1, []
    for seed in range(100):
        scores = rng.normal(2 * labels - 1.0)
        outputs = special.expit(np.c_[-scores, scores])
        pair = [Predictions(labels, outputs, (scores > t) * 1, np.arange(100)) for t in (-0.2, 0.2)]
        found.append(difference(TWO, *pair, seed=seed, names=["balanced_accuracy"]))
    assert sum(each["balanced_accuracy"]["p"] < 0.05 for each in found) <= 8


def width(estimate):
    return estimate["high"] - estimate["low"]


def test_the_section_has_its_stored_keys():
    scores = score(classes_of(3), drawn(30, 3), seed=0, options=Evaluation())
    rates = {"sensitivity", "specificity", "precision", "npv", "f1", "false_positive_rate", "auc"}
    overall = {"accuracy", "balanced_accuracy", "mcc", "brier", "calibration_error", "log_loss"}
    assert set(scores) == {"n", "groups", "confusion", "per_class", *rates, *overall}
    assert set(scores["per_class"]["2"]) == {"n", *rates}


def test_a_brief_score_is_part_of_the_full_one():
    predictions = drawn(40, 2)
    full = score(TWO, predictions, seed=3, options=Evaluation())
    assert brief_score(TWO, predictions, seed=3).items() <= full.items()


def test_weighted_metrics_match_scikit_learns():
    predictions, weights = drawn(80, 4), np.random.default_rng(0).exponential(size=80)
    pair, weighted = (predictions.labels, predictions.predicted), {"sample_weight": weights}
    expected = {
        "balanced_accuracy": reference.balanced_accuracy_score(*pair, **weighted),
        "mcc": reference.matthews_corrcoef(*pair, **weighted),
        "auc": reference.roc_auc_score(np.eye(4)[pair[0]], predictions.outputs, **weighted),
    }
    given = classes_of(4).scorer.measure(predictions, Resample(weights[None], predictions.groups))
    assert {name: given[name][0] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize("sizes", [(30, 10, 5, 3, 2, 2, 1), (2,) * 6])
def test_balanced_accuracy_is_covered_with_small_classes(sizes, monkeypatch):
    monkeypatch.setattr("automed.evaluation.intervals.DRAWS", 300)
    rng, count, covered = np.random.default_rng(0), len(sizes), []
    labels = np.repeat(np.arange(count), sizes)
    for seed in range(100):
        predicted = np.where(rng.random(len(labels)) < 0.7, labels, (labels + 1) % count)
        predictions = Predictions(
            labels, np.eye(count)[predicted], predicted, np.arange(len(labels))
        )
        given = brief_score(classes_of(count), predictions, seed=seed)["balanced_accuracy"]
        covered.append(given["low"] <= 0.7 <= given["high"])
    assert np.mean(covered) >= 0.9


def test_many_small_classes_are_together_as_sure_as_their_cases():
    labels = np.arange(200) % 100
    predictions = Predictions(labels, np.eye(100)[labels], labels, np.arange(200))
    given = brief_score(classes_of(100), predictions, seed=0)["balanced_accuracy"]
    assert given["low"] == pytest.approx(0.05 ** (1 / 200), abs=0.005)


def test_five_pooled_folds_widen_scores_and_differences_by_half():
    first, second = marked(np.arange(400) < 280), marked(np.arange(400) % 3 > 0)
    pooled = [replace(each, folds=np.arange(400) % 5) for each in (first, second)]
    binomial = 2 * 1.96 * np.sqrt(0.7 * 0.3 / 400)
    assert width(brief_score(TWO, pooled[0], seed=0)["accuracy"]) == pytest.approx(
        1.5 * binomial, rel=0.08
    )
    plain, wider = (
        difference(TWO, *pair, seed=0)["accuracy"] for pair in ((first, second), pooled)
    )
    assert width(wider) == pytest.approx(1.5 * width(plain), rel=0.08)


def test_one_folds_score_is_that_of_a_hold_out():
    predictions = drawn(50, 2)
    one_fold = replace(predictions, folds=np.full(50, 3))
    assert brief_score(TWO, one_fold, seed=0) == brief_score(TWO, predictions, seed=0)


def test_standard_errors_are_on_each_metrics_own_scale():
    predictions = drawn(1000, 2)
    right = predictions.labels == predictions.predicted
    losses = -np.log(predictions.outputs[np.arange(1000), predictions.labels])
    above = np.greater.outer(*(predictions.outputs[predictions.labels == k, 1] for k in (1, 0)))
    delong = np.hypot(stats.sem(above.mean(axis=0)), stats.sem(above.mean(axis=1)))
    expected = {"accuracy": stats.sem(right), "log_loss": stats.sem(losses), "auc": delong}
    given = {name: standard_error(TWO, predictions, name) for name in expected}
    assert given == pytest.approx(expected, rel=0.15)


def test_copies_of_a_patients_image_do_not_shrink_a_standard_error():
    predictions = drawn(100, 2)
    copied = predictions[np.repeat(np.arange(100), 9)]
    assert standard_error(TWO, copied, "auc") == pytest.approx(
        standard_error(TWO, predictions, "auc"), rel=0.15
    )


@pytest.mark.parametrize(
    "metric", ["accuracy", "balanced_accuracy", "auc", "f1", "mcc", "log_loss"]
)
def test_a_flawless_score_has_a_standard_error(metric):
    assert 0.001 < standard_error(TWO, marked(np.ones(40, bool)), metric) < 0.1


def test_a_patient_is_judged_by_the_mean_of_their_cases_and_keeps_their_fold():
    ill = np.array([0.1, 0.7, 0.2, 0.9, 0.9])
    labels, groups = np.array([1, 1, 0, 1, 0]), np.array([0, 0, 0, 1, 2])
    predictions = Predictions(labels, np.c_[1 - ill, ill], (ill > 0.5) * 1, groups, groups + 1)
    low, high = (TemperatureScaling(1, [0, 0], 1, threshold) for threshold in (0.3, 0.95))
    given = per_patient(TWO, predictions, ["a", "a", "a", "b", None], [low, low, low, high, high])
    assert given.outputs[:, 1] == pytest.approx([1 / 3, 0.9])
    assert given.labels.tolist() == [1, 1]
    assert (given.predicted.tolist(), given.folds.tolist()) == ([1, 0], [1, 2])
    assert per_patient(TWO, predictions, [None] * 5, [low] * 5) is None


def test_no_label_shapes_what_is_said_of_a_patient():
    predictions, patients = drawn(60, 2), [f"p{row // 6}" for row in range(60)]
    scalings = [TemperatureScaling(1, [0, 0], 1)] * 60
    one, other = (
        per_patient(TWO, replace(predictions, labels=labels), patients, scalings)
        for labels in (predictions.labels, np.zeros(60, int))
    )
    assert (one.outputs == other.outputs).all()
    assert per_patient(classes_of(3), drawn(60, 3), patients, scalings) is None


@pytest.mark.parametrize(("classes", "cases"), [(2, 1), (100, 20)])
def test_scoring_is_timed_with_fewer_cases_than_classes(classes, cases):
    assert 0 < scoring_seconds(classes_of(classes), cases) < np.inf


def test_a_subgroup_of_one_class_has_an_accuracy_and_no_auc():
    predictions = marked(np.arange(20) < 16)
    given = brief_score(TWO, predictions[predictions.labels == 0], seed=0)
    assert given["accuracy"]["value"] == given["balanced_accuracy"]["value"] == pytest.approx(0.8)
    assert np.isnan(given["auc"]["value"])
    assert given["mcc"]["value"] == 0


@pytest.mark.parametrize("target", [TWO, MultiLabel(["b"]), Ordinal(["a", "b"])])
def test_auc_is_the_mean_of_the_folds_whatever_their_scales(target):
    rng, folds, labels = np.random.default_rng(0), np.arange(100) % 5, (np.arange(100) < 10) * 1
    chances = special.expit(rng.normal(1.5 * labels) + 2 * folds - 4)
    each = [reference.roc_auc_score(labels[folds == k], chances[folds == k]) for k in range(5)]
    assert np.mean(each) > reference.roc_auc_score(labels, chances) + 0.1
    columns = np.s_[:, None] if isinstance(target, MultiLabel) else np.s_[:]
    outputs = np.c_[1 - chances, chances][:, -len(target.classes) :]
    predictions = Predictions(labels[columns], outputs, labels[columns], np.arange(100), folds)
    given = score(target, predictions, seed=0, options=Evaluation())["auc"]
    assert given["low"] < given["value"] == pytest.approx(np.mean(each))


@pytest.mark.parametrize("sharing", [1, 2])
def test_folds_of_one_class_are_ranked_together(sharing):
    predictions = drawn(60, 2, skill=3)
    folds = np.arange(60)
    worst = [predictions.outputs[:, 1].argmin(), predictions.outputs[:, 1].argmax()]
    predictions.labels[worst] = [1, 0]
    folds[worst[:sharing]] = -1  # of two, one fold that is ranked wrongly
    pooled = TWO.scorer.values(predictions)["auc"]
    assert TWO.scorer.values(replace(predictions, folds=folds))["auc"] == pytest.approx(
        pooled, abs=0.04
    )
