"""The model and the scores of a time to an event."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize

import automed
from automed.evaluation.scores import score
from automed.recipe.schema import Evaluation
from automed.targets.predictions import Predictions
from automed.targets.resampling import Resample
from automed.targets.survival import Survival

TARGET = Survival(horizons=(6.0,))


def draw(seed, count=200, effect=0.8):
    """Times in whole months and risks to one decimal. About seven in ten are censored."""
    rng = np.random.RandomState(seed)
    risks = rng.normal(size=count).round(1)
    event = np.ceil(rng.exponential(16 / np.exp(effect * risks)))
    lost = np.ceil(rng.exponential(5, count))
    outputs = np.c_[risks, np.exp(-6 / 16 * np.exp(effect * risks))]
    labels = np.c_[np.minimum(event, lost), event <= lost]
    return Predictions(labels, outputs, np.zeros(count, int), np.arange(count))


def measured(predictions, weights=None):
    weights = np.ones(len(predictions)) if weights is None else weights
    resample = Resample(weights[None].astype(float), predictions.groups)
    every = TARGET.scorer.measure_all(predictions, resample, Evaluation())
    every |= every["horizons"][0]
    return {name: each[0] for name, each in every.items() if isinstance(each, np.ndarray)}


def test_the_scores_equal_scikit_survivals_under_ties_and_heavy_censoring():
    """The values are from `of_scikit_survival` in benchmarks/survival.py."""
    theirs = {"c_index": 0.689494, "uno_c": 0.722110, "auc": 0.783812, "brier": 0.179124}
    assert {name: measured(draw(0))[name] for name in theirs} == pytest.approx(theirs, abs=1e-6)


@pytest.mark.parametrize("seed", range(12))
def test_harrells_c_counts_the_pairs_and_a_weight_is_a_repeat(seed):
    predictions = draw(seed, count=20 + 7 * seed)
    (times, events), risks = predictions.labels.T, predictions.outputs[:, 0]
    outlives = (times > times[:, None]) | ((times == times[:, None]) & (events == 0))
    pairs = np.sign(risks[:, None] - risks)[outlives & (events[:, None] > 0)]
    assert measured(predictions)["c_index"] == pytest.approx((pairs.mean() + 1) / 2)

    weights = np.random.default_rng(seed).integers(0, 3, len(predictions))
    repeated = predictions[np.arange(len(weights)).repeat(weights)]
    assert measured(predictions, weights) == pytest.approx(measured(repeated), nan_ok=True)


def test_cases_are_ranked_within_their_folds():
    predictions = replace(draw(1), folds=np.arange(200) % 2)
    shifted = replace(
        predictions, outputs=predictions.outputs + np.c_[9 * predictions.folds, [0] * 200]
    )
    assert measured(shifted) == pytest.approx(measured(predictions))


def test_patients_who_were_followed_to_the_horizon_and_no_further_are_free_of_the_event():
    labels = np.array([[2, 1], [6, 1], [6, 0], [6, 0.0]])
    outputs = np.array([[2, 0.1], [1, 0.5], [0, 0.8], [1.5, 0.6]])
    scores = measured(Predictions(labels, outputs, np.zeros(4, int), np.arange(4)))
    assert scores["brier"] == pytest.approx((0.01 + 0.25 + 0.04 + 0.16) / 4)
    assert (scores["auc"], scores["observed"]) == pytest.approx((0.75, 0.5))


def test_intervals_hold_the_truth():
    truth, held = measured(draw(0, 50_000)), []
    for seed in range(60):
        test = score(TARGET, draw(seed + 1, 80), seed=seed, options=Evaluation())
        found = test["horizons"][0] | test
        names = ("c_index", "uno_c", "auc", "brier")
        held.append([found[n]["low"] <= truth[n] <= found[n]["high"] for n in names])
    assert np.mean(held, axis=0).min() >= 0.88


def test_cox_regression_maximises_the_penalised_partial_likelihood():
    predictions = draw(2, effect=1.5)
    (times, events), noise = predictions.labels.T, np.random.default_rng(0).normal(size=200)
    features = np.c_[predictions.outputs[:, 0] + 5, noise]

    def loss(weights):
        risks = features @ weights
        at_risk = np.log((times >= times[:, None]) @ np.exp(risks))
        return events @ (at_risk - risks) + 3 / 2 * weights @ weights

    best = minimize(loss, np.zeros(2)).x
    assert automed.fit_cox(features, predictions.labels, 3) == pytest.approx(best, abs=0.005)


def test_calibration_recovers_the_chances_from_scores_on_any_scale():
    predictions = draw(3, 4000)
    raw, labels = 100 * predictions.outputs[:, :1] + 7, predictions.labels
    said = TARGET.objective.calibrate(raw, labels, Evaluation()).predictions(raw, labels, labels)
    assert np.abs(said.outputs[:, 1] - predictions.outputs[:, 1]).mean() < 0.03
    assert np.bincount(said.predicted) / 4000 == pytest.approx([1 / 3] * 3, abs=0.04)


def test_new_times_are_converted_to_the_models_unit():
    converted, _ = Survival(unit="months").respelt(["censored at 2 years"])
    assert converted == ["censored at 24 months"]
