import numpy as np
import pytest
from scipy import special, stats

import automed
from automed.evaluation.scores import score
from automed.recipe.schema import Evaluation
from automed.targets.classes import Classes
from automed.targets.predictions import Predictions
from automed.targets.probabilities import threshold_for
from predictions import drawn


def calibrate(raw, labels, options, positive):
    return Classes(list("abcd"[: raw.shape[1]]), positive).objective.calibrate(raw, labels, options)


def calibrated(calibration, raw):
    return calibration.predictions(raw, np.zeros(len(raw)), np.zeros(len(raw))).outputs


def test_calibration_undoes_overconfidence_and_changes_no_answer():
    predictions = drawn(3000, 3)
    raw = automed.softmax(3 * np.log(predictions.outputs))
    calibration = calibrate(raw, predictions.labels, Evaluation(), None)
    assert calibration.sharpness == pytest.approx(1 / 3, rel=0.1)
    assert (calibration.decide(calibrated(calibration, raw)) == raw.argmax(axis=1)).all()


def test_calibrating_for_prevalence_makes_a_rare_class_rare():
    predictions = drawn(6000, 2)
    predictions = predictions[(predictions.labels == 0) | (np.arange(6000) % 10 == 0)]
    fitted = calibrate(
        predictions.outputs, predictions.labels, Evaluation(calibration="prevalence"), 1
    )
    mean = calibrated(fitted, predictions.outputs)[:, 1].mean()
    assert mean == pytest.approx(predictions.labels.mean(), abs=0.005)


def with_shares(shares, cases, seed):
    """Uneven labels, the exact probabilities for equally common classes, and the true ones."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(len(shares), cases, p=shares)
    evidence = 1.5 * rng.normal(1.5 * np.eye(len(shares))[labels])
    return labels, automed.softmax(evidence), automed.softmax(evidence + np.log(shares))


@pytest.mark.parametrize(
    ("shares", "positive"), [([0.9, 0.1], 1), ([0.1, 0.9], 0), ([0.7, 0.2, 0.07, 0.03], None)]
)
@pytest.mark.parametrize("balanced", [True, False])
def test_by_default_probabilities_are_true_and_the_calls_stay(shares, positive, balanced):
    labels, *known = with_shares(shares, 4000, seed=0)
    _, even, true = with_shares(shares, 4000, seed=1)
    fitted = calibrate(known[0 if balanced else 1], labels, Evaluation(), positive)
    raw = np.vstack([even if balanced else true, np.full(len(shares), 1 / len(shares))])  # a tie
    outputs = calibrated(fitted, raw)
    assert np.abs(outputs[:-1] - true).mean() < 0.01
    assert (fitted.decide(outputs) == raw.argmax(axis=1)).all()
    assert (fitted.decide(outputs.astype(np.float32)) == raw.argmax(axis=1)).all()


@pytest.mark.parametrize("calibration", ["auto", "prevalence"])
@pytest.mark.parametrize("balanced", [True, False])
def test_the_risk_of_a_class_of_four_cases_is_not_overstated(calibration, balanced):
    rng, labels, risks = np.random.default_rng(0), (np.arange(5000) % 25 == 0) * 1, []
    for _ in range(40):
        evidence = 1.5 * rng.normal(1.5 * np.eye(2)[labels])
        raw = automed.softmax(evidence + (0 if balanced else np.log([24, 1])))
        fitted = calibrate(raw[:100], labels[:100], Evaluation(calibration=calibration), 1)
        risks.append(calibrated(fitted, raw[100:])[:, 1].mean())
    assert np.mean(risks) == pytest.approx(0.04, rel=0.08)


def test_about_equally_common_classes_get_no_offsets_and_no_threshold():
    labels, raw, _ = with_shares([0.52, 0.48], 2000, seed=0)
    fitted = calibrate(raw, labels, Evaluation(), 1)
    assert (fitted.offsets, fitted.threshold) == ([0, 0], None)


def test_a_threshold_from_development_rows_reaches_its_sensitivity_on_new_ones():
    known, new = drawn(2000, 2, skill=1), drawn(20000, 2, seed=1, skill=1)
    fitted = calibrate(known.outputs, known.labels, Evaluation(sensitivity=0.95), 0)
    called = fitted.decide(calibrated(fitted, new.outputs))
    assert np.mean(called[new.labels == 0] == 0) == pytest.approx(0.95, abs=0.015)


@pytest.mark.parametrize(("patients", "images"), [(5, 1), (10, 1), (30, 1), (10, 20), (40, 5)])
def test_few_positive_patients_still_give_the_sensitivity_asked_for(patients, images):
    rng, groups, found = np.random.default_rng(0), np.arange(patients).repeat(images), []
    for _ in range(400):
        odds = 0.8 * rng.normal(size=patients)[groups] + 0.6 * rng.normal(size=len(groups))
        threshold = threshold_for(0.95, special.expit(odds), groups)
        found.append(stats.norm.sf(special.logit(threshold)))
    assert 0.94 < np.mean(found) < 0.975


def stating(*kinds):
    """Predictions from kinds of case: the probabilities, and how many cases each class has."""
    outputs = np.array([said for said, counts in kinds for _ in range(sum(counts))])
    labels = np.concatenate([np.repeat(range(len(counts)), counts) for _, counts in kinds])
    return Predictions(labels, outputs, outputs.argmax(axis=1), np.arange(len(labels)))


def calibration_error(predictions):
    count = predictions.outputs.shape[1]
    target = Classes(list("abc"[:count]), 1 if count == 2 else None)
    return score(target, predictions, seed=0, options=Evaluation())["calibration_error"]


@pytest.mark.parametrize(
    "kinds",
    [
        [([0.25, 0.75], [80, 120]), ([0.75, 0.25], [180, 20])],
        [([0.15, 0.75, 0.1], [80, 120, 0]), ([0.75, 0.15, 0.1], [180, 10, 10])],
    ],
)
def test_too_much_trust_in_one_class_does_not_cancel_too_little_in_another(kinds):
    given = calibration_error(stating(*kinds))  # says 75%, and is right 60% and 90% of the time
    assert given["value"] == pytest.approx(0.15)
    assert 0.09 < given["low"] < 0.13 and 0.17 < given["high"] < 0.21


@pytest.mark.parametrize("classes", [2, 3])
def test_the_calibration_error_of_a_calibrated_model_may_be_nothing(classes):
    given = calibration_error(drawn(200, classes))
    assert given["low"] == 0 < given["value"] < given["high"]


def test_the_folds_thresholds_are_told_where_the_saved_model_has_none():
    saved, *folds = ({"calibration": {"threshold": each}} for each in (None, 0.41, None))
    results, presenter = saved | {"positive": "b", "folds": folds}, Classes(["a", "b"], 1).presenter
    assert "from 0.41, 0.5." in presenter.remark(results)
    assert "beforehand" not in presenter.threshold(results)
