"""The linear model of the variables, beside scikit-learn's, and its blend with a classifier."""

import numpy as np
import pytest
import torch
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import r2_score, roc_auc_score

from automed.pipeline.blending import blend
from automed.pipeline.linear import fit_linear
from automed.targets.subtargets import Subtarget

RNG = np.random.default_rng(0)
ROWS, (SHOWN, NOISE) = RNG.normal(size=(400, 3)), RNG.normal(size=(2, 400))
RISK, KNOWN = ROWS @ [2, -1, 0], np.ones(400, bool)


def answers(subtarget, rows=ROWS):
    model = fit_linear(rows, subtarget, balance=False)
    return model.answers(model.scores(torch.from_numpy(rows)), None).numpy()


@pytest.mark.parametrize("cuts", [[1], [-1, 1]])
def test_classes_get_logistic_regression(cuts):
    labels = np.searchsorted(cuts, RISK + NOISE)
    expected = LogisticRegression().fit(ROWS, labels).predict_proba(ROWS)
    assert answers(Subtarget(labels, len(cuts) + 1, KNOWN)) == pytest.approx(expected, abs=1e-6)


def test_a_number_gets_least_squares_and_a_label_log_odds_from_its_known_cases():
    labels = np.column_stack([RISK + NOISE, RISK + NOISE > 0, np.zeros(400), np.full(400, np.nan)])
    labels[300:, 1] = np.nan
    said = answers(Subtarget.of_numbers(labels))
    line = LinearRegression().fit(ROWS, labels[:, 0])
    odds = LogisticRegression().fit(ROWS[:300], labels[:300, 1])
    assert said[:, 0] == pytest.approx(line.predict(ROWS), abs=0.03)
    assert said[:, 1] == pytest.approx(odds.decision_function(ROWS))
    assert np.isfinite(said).all()


def test_a_risk_that_is_high_at_both_ends_is_found():
    present = np.abs(ROWS[:, 0]) + NOISE / 4 > 1
    assert roc_auc_score(present, answers(Subtarget.of_presence(present))[:, 1]) > 0.9


@pytest.mark.parametrize("numeric", [False, True])
def test_categories_coded_as_numbers_do_as_well_as_a_flag_for_each(numeric):
    codes = np.arange(400) % 6
    truth = np.array([-1, 1, -1, -1, 1, -1])[codes] + NOISE
    subtarget = (
        Subtarget.of_numbers(truth[:, None]) if numeric else Subtarget.of_presence(truth > 0)
    )
    coded, flagged = answers(subtarget, codes[:, None] / 2), answers(subtarget, np.eye(6)[codes])
    assert coded == pytest.approx(flagged, abs=0.03)


def test_noise_gets_no_terms_among_many_classes_and_repeated_patients():
    rng = np.random.default_rng(0)
    ages, labels = rng.integers(18, size=(300, 1)) / 5, rng.integers(7, size=300)
    ages, labels = (np.concatenate([each, each[:90]]) for each in (ages, labels))
    model = fit_linear(ages, Subtarget(labels, 7, np.ones(390, bool)), balance=False)
    assert not model.weights[-17:].any()


def test_a_few_numbers_on_a_line_keep_the_line_also_for_new_numbers():
    steps, new = np.arange(400)[:, None] % 6 / 2, np.array([[0.25], [1], [4]])
    present = steps[:, 0] + 1.7 * NOISE > 1
    model = fit_linear(steps, Subtarget.of_presence(present), balance=False)
    said = model.answers(model.scores(torch.from_numpy(new)), None).numpy()
    assert said == pytest.approx(LogisticRegression().fit(steps, present).predict_proba(new))


@pytest.mark.parametrize("shown", [0, 2])
@pytest.mark.parametrize("numeric", [False, True])
def test_a_blend_adds_what_the_images_show_and_loses_nothing_where_that_is_noise(numeric, shown):
    best = RISK + shown * SHOWN
    truth = best + NOISE
    subtarget = (
        Subtarget.of_numbers(truth[:, None]) if numeric else Subtarget.of_presence(truth > 0)
    )
    said = SHOWN[:, None] if numeric else expit(np.outer(SHOWN, [-1, 1]))
    model, rows = fit_linear(ROWS, subtarget, balance=True), torch.from_numpy(ROWS)
    model, scores = blend(
        model, subtarget, classified=said, scores=model.scores(rows).numpy(), balance=True
    )
    assert model.scores(rows).numpy() == pytest.approx(scores)
    blended = model.answers(model.scores(rows), torch.from_numpy(said))[:, -1].numpy()
    score, labels = (r2_score, truth) if numeric else (roc_auc_score, truth > 0)
    assert score(labels, blended) > score(labels, best) - 0.01
