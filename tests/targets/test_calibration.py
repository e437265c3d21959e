import numpy as np
import pytest

import automed
from automed.recipe.schema import Evaluation
from automed.targets.base import Predictions
from automed.targets.classes.calibration import calibrate


def drawn(rows, classes, seed=0, skill=1.5):
    rng = np.random.default_rng(seed)
    labels = rng.integers(classes, size=rows)
    scores = (rng.normal(size=(rows, classes)) + skill * np.eye(classes)[labels]).round(1)
    probabilities = automed.softmax(skill * scores)  # calibrated, by Bayes' rule
    return Predictions(labels, probabilities, probabilities.argmax(axis=1), np.arange(rows))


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


def test_a_threshold_from_development_rows_reaches_its_sensitivity_on_new_ones():
    known, new = drawn(2000, 2, skill=1), drawn(20000, 2, seed=1, skill=1)
    fitted = calibrate(known.outputs, known.labels, Evaluation(sensitivity=0.95), 0)
    called = fitted.decide(calibrated(fitted, new.outputs))
    assert np.mean(called[new.labels == 0] == 0) == pytest.approx(0.95, abs=0.015)
