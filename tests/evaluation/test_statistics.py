import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as reference

import automed
from automed.data.dataset import Sample
from automed.evaluation import scoring
from automed.evaluation.subgroups import reportable_columns
from automed.recipe.schema import Evaluation
from automed.targets.base import Predictions
from automed.targets.classes import metrics
from automed.targets.classes.calibration import calibrate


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
    assert {name: metrics.values(predictions)[name] for name in expected} == pytest.approx(expected)


def test_rates_are_those_of_the_positive_class():
    labels, predicted = (
        np.repeat([0, 0, 1, 1], [8, 2, 5, 15]),
        np.repeat([0, 1, 0, 1], [8, 2, 5, 15]),
    )
    predictions = Predictions(labels, np.eye(2)[predicted], predicted, np.arange(30))
    scores = scoring.score(predictions, ["ill", "well"], positive=0, seed=0, prevalence=0.1)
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
    assert metrics.values(wider)["balanced_accuracy"] == metrics.values(wider)["auc"] == 1


@pytest.mark.parametrize("right", [0, 30, 54, 60])
def test_for_independent_rows_the_interval_is_close_to_jeffreys(right):
    given = scoring.brief_score(marked(np.arange(60) < right), seed=0)["accuracy"]
    expected = stats.beta.ppf([0.025, 0.975], right + 0.5, 60 - right + 0.5)
    assert [given["low"], given["high"]] == pytest.approx(expected, abs=0.015)


def test_a_flawless_score_is_only_as_sure_as_its_number_of_patients():
    flawless = np.ones(200, bool)
    few = scoring.score(marked(flawless, np.arange(200) % 10), ["a", "b"], 1, seed=0)
    assert few["accuracy"]["low"] == pytest.approx(0.05 ** (1 / 10), abs=0.03)
    assert all(few[name]["low"] < 0.95 for name in ("auc", "mcc", "f1", "sensitivity"))


def test_intervals_cover_the_truth_when_patients_differ():
    rng, covered = np.random.default_rng(0), []
    for _ in range(120):
        right = rng.random(96) < np.repeat(rng.beta(1.7, 0.3, 24), 4)
        given = scoring.brief_score(marked(right, np.arange(96) // 4), seed=0)["accuracy"]
        covered.append(given["low"] <= 0.85 <= given["high"])
    assert np.mean(covered) >= 0.9


def test_pairing_finds_a_difference_that_separate_intervals_miss():
    better, worse = marked(np.arange(200) < 130), marked(np.arange(200) < 118)
    one, other = (scoring.brief_score(each, 0)["accuracy"] for each in (better, worse))
    paired = scoring.difference(better, worse, 0)["accuracy"]
    assert one["low"] < other["high"]
    assert 0 < paired["low"] < paired["value"] == pytest.approx(0.06)
    same = scoring.difference(better, better, 0)["accuracy"]
    assert same["low"] < 0 < same["high"]


def test_calibration_undoes_overconfidence_and_changes_no_answer():
    predictions = drawn(3000, 3)
    raw = automed.softmax(3 * np.log(predictions.outputs))
    calibration = calibrate(raw, predictions.labels, Evaluation(), None)
    assert calibration.sharpness == pytest.approx(1 / 3, rel=0.1)
    assert (calibration.decide(calibration.probabilities(raw)) == raw.argmax(axis=1)).all()


def test_calibrating_for_prevalence_makes_a_rare_class_rare():
    predictions = drawn(6000, 2)
    predictions = predictions[(predictions.labels == 0) | (np.arange(6000) % 10 == 0)]
    fitted = calibrate(
        predictions.outputs, predictions.labels, Evaluation(calibration="prevalence"), 1
    )
    mean = fitted.probabilities(predictions.outputs)[:, 1].mean()
    assert mean == pytest.approx(predictions.labels.mean(), abs=0.005)


def test_a_threshold_from_development_rows_reaches_its_sensitivity_on_new_ones():
    known, new = drawn(2000, 2, skill=1), drawn(20000, 2, seed=1, skill=1)
    fitted = calibrate(known.probabilities, known.labels, Evaluation(sensitivity=0.95), 0)
    called = fitted.decide(fitted.probabilities(new.probabilities))
    assert np.mean(called[new.labels == 0] == 0) == pytest.approx(0.95, abs=0.015)


def test_columns_that_could_name_a_person_are_not_reported(tmp_path):
    def columns(n):
        people = dict.fromkeys(
            ("PatientName", "surname", "MRN", "study_id", "hospital_patient_id"), f"x{n % 3}"
        )
        return people | {"site_name": "AB"[n % 2], "age": str(20 + n), "remark": f"text {n}"}

    found = reportable_columns([Sample(str(n), tmp_path, columns=columns(n)) for n in range(40)])
    assert list(found) == ["site_name", "age"]
    assert set(found["age"]) == {"20 to 29", "30 to 39", "40 to 49", "50 to 59"}
