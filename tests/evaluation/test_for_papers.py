"""The statistics that reviewers ask for, each against a calculation of another kind."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize, special, stats
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_curve
from sklearn.metrics.pairwise import rbf_kernel

from automed.evaluation import intervals
from automed.evaluation.fixed_ridge import learning_curve, nested_ridge
from automed.evaluation.label_review import rank_labels
from automed.evaluation.readers import compare_with_reader, matched_sensitivity
from automed.evaluation.scores import brief_score, calibration_lines, difference
from automed.evaluation.significance import holm_correction
from automed.report import curves
from automed.report.curves import learning_in_words
from automed.targets.classes import Classes
from automed.targets.multi_label import MultiLabel
from automed.targets.ordinal import Ordinal
from automed.targets.predictions import BinaryPredictions, Predictions
from automed.targets.regression import Regression
from automed.targets.resampling import Resample
from predictions import drawn

TWO = Classes(["well", "ill"], 1)


@pytest.fixture(autouse=True)
def every_draw(less_resampling, monkeypatch):
    monkeypatch.setattr(intervals, "DRAWS", 2000)


def binary(labels, chances):
    return Predictions(
        labels, np.c_[1 - chances, chances], (chances > 0.5) * 1, np.arange(len(labels))
    )


def of_ill(predictions):
    return TWO.scorer.binary(predictions)["ill"]


def width(estimate):
    return estimate["high"] - estimate["low"]


def too_sure(cases=800):
    rng = np.random.default_rng(0)
    odds = rng.normal(size=cases)
    return (rng.random(cases) < special.expit(odds - 0.5)) * 1, 2 * odds


def test_calibration_slope_and_intercept_are_those_of_logistic_regression():
    labels, odds = too_sure()
    line = calibration_lines(TWO, binary(labels, special.expit(odds)), seed=0)["ill"]
    fitted = LogisticRegression(C=1e12, tol=1e-10).fit(odds[:, None], labels)
    level = optimize.brentq(lambda a: special.expit(odds + a).mean() - labels.mean(), -9, 9)
    assert line["slope"]["value"] == pytest.approx(fitted.coef_[0, 0], abs=1e-4)
    assert line["intercept"]["value"] == pytest.approx(level, abs=1e-4)
    chances, inputs = fitted.predict_proba(odds[:, None])[:, 1], np.c_[np.ones(800), odds]
    wald = np.linalg.inv(inputs.T * chances * (1 - chances) @ inputs)[1, 1] ** 0.5
    assert width(line["slope"]) == pytest.approx(2 * 1.96 * wald, rel=0.12)


def test_copies_of_a_patient_do_not_narrow_the_slopes_interval():
    labels, odds = too_sure(200)
    once = binary(labels, special.expit(odds))
    slopes = [
        calibration_lines(TWO, each, seed=0)["ill"]["slope"]
        for each in (once, once[np.arange(200).repeat(4)])
    ]
    assert width(slopes[1]) == pytest.approx(width(slopes[0]), rel=0.1)


def test_the_slope_of_a_good_model_is_covered_with_few_unequal_patients(monkeypatch):
    monkeypatch.setattr(intervals, "DRAWS", 300)
    rng, covered = np.random.default_rng(0), []
    for seed in range(150):
        groups = np.repeat(np.arange(35), np.ceil(rng.lognormal(2, 1, 35)).astype(int))
        labels = rng.integers(2, size=35)[groups]
        noise = 0.8 * rng.normal(size=35)[groups] + 0.6 * rng.normal(size=len(groups))
        calibrated = binary(labels, special.expit(2.2 * (2.2 * (labels - 0.5) + noise)))
        line = calibration_lines(TWO, replace(calibrated, groups=groups), seed=seed)["ill"]
        covered.append(not (line["slope"]["low"] > 1 or line["slope"]["high"] < 1))
    assert np.mean(covered) >= 0.92


def test_flawless_probabilities_have_no_slope():
    flawless = binary(np.array([0, 0, 1, 1]), np.array([0.0, 0.2, 0.8, 1.0]))
    line = calibration_lines(TWO, flawless, seed=0)["ill"]
    assert np.isnan(line["slope"]["value"])
    assert line["intercept"]["value"] == pytest.approx(0, abs=1e-3)


def test_a_numbers_calibration_line_is_that_of_least_squares():
    rng = np.random.default_rng(0)
    said = rng.normal(50, 10, 600)
    true = 12 + 0.8 * said + rng.normal(0, 4, 600)
    predictions = Predictions(true, said[:, None].repeat(3, 1), said, np.arange(600))
    [line] = calibration_lines(Regression(), predictions, seed=0).values()
    expected = stats.linregress(said, true)
    assert line["slope"]["value"] == pytest.approx(expected.slope)
    assert width(line["slope"]) == pytest.approx(2 * 1.96 * expected.stderr, rel=0.12)
    assert line["intercept"]["value"] == pytest.approx(np.mean(true - said))


def test_net_benefit_and_the_operating_point_by_hand():
    chances = np.array([0.9, 0.5, 0.1, 0.6, 0.2, 0.1, 0.1, 0.1, 0.99])
    asked = BinaryPredictions(np.array([1, 1, 1, 0, 0, 0, 0, 0, -1]), chances, chances >= 0.5)
    own, on_all = curves.net_benefit(asked, np.array([0.2, 0.5]), 3 / 8)
    assert own == pytest.approx([(2 - 2 / 4) / 8, (2 - 1) / 8])
    assert on_all == pytest.approx([(3 - 5 / 4) / 8, (3 - 5) / 8])
    [rare], [all_of_them] = curves.net_benefit(asked, np.array([0.5]), 0.02)
    assert (rare, all_of_them) == pytest.approx((0.02 * 2 / 3 - 0.98 / 5, 0.02 - 0.98))
    assert curves.operating_point(asked) == pytest.approx((1 / 5, 2 / 3))


def test_a_weighted_roc_curve_is_scikit_learns():
    predictions, weights = drawn(150, 2), np.random.default_rng(0).exponential(size=150)
    false, true, _ = roc_curve(predictions.labels, predictions.outputs[:, 1], sample_weight=weights)
    given = curves.sensitivities(of_ill(predictions), Resample(weights[None], predictions.groups))
    assert given[0] == pytest.approx(np.interp(curves.FALSE_POSITIVE_RATES, false, true))


def test_the_area_under_the_folds_roc_curve_is_their_auc():
    predictions = replace(drawn(90, 2), folds=np.arange(90) % 4)
    once, rates = Resample.once(predictions.groups), np.linspace(0, 1, 5001)
    [line] = curves.sensitivities(of_ill(predictions), once, folds=predictions.folds, rates=rates)
    assert np.trapezoid(line, rates) == pytest.approx(
        TWO.scorer.values(predictions)["auc"], abs=2e-4
    )


def test_the_roc_band_is_as_wide_as_the_curves_of_new_studies_vary():
    def study(seed):
        labels = np.arange(300) % 2
        return binary(labels, special.expit(np.random.default_rng(seed).normal(1.2 * labels)))

    heights = [
        np.interp(0.2, *roc_curve(s.labels, s.outputs[:, 1])[:2]) for s in map(study, range(300))
    ]
    bands = [curves.roc_bands({"": of_ill(s)}, s, seed=0)[""][:, 20] for s in map(study, range(12))]
    assert np.diff(bands).mean() == pytest.approx(2 * 1.96 * np.std(heights), rel=0.15)
    assert np.mean(bands) == pytest.approx(stats.norm.cdf(1.2 + stats.norm.ppf(0.2)), abs=0.04)


def test_the_p_value_of_accuracy_is_mcnemars():
    labels, rows = np.arange(200) % 2, np.arange(200)
    first = binary(labels, np.where(rows < 12, 1 - labels, labels))
    second = binary(labels, np.where((rows >= 12) & (rows < 34), 1 - labels, labels))
    mid_p = 2 * stats.binom.cdf(12, 34, 0.5) - stats.binom.pmf(12, 34, 0.5)
    assert difference(TWO, first, second, seed=0)["accuracy"]["p"] == pytest.approx(
        mid_p, abs=0.025
    )
    assert difference(TWO, first, first, seed=0)["accuracy"]["p"] == 1


def test_the_p_value_of_auc_is_delongs():
    rng, labels = np.random.default_rng(2), np.arange(400) % 2
    shared = rng.normal(size=400)
    scores = [shift * labels + shared + rng.normal(size=400) for shift in (1.5, 1.2)]
    ahead = np.subtract(*(1.0 * np.greater.outer(s[labels == 1], s[labels == 0]) for s in scores))
    variance = sum(ahead.mean(axis=axis).var(ddof=1) / 200 for axis in (0, 1))
    expected = 2 * stats.norm.sf(abs(ahead.mean()) / variance**0.5)
    pair = (binary(labels, special.expit(each)) for each in scores)
    assert 0.02 < expected < 0.5
    assert difference(TWO, *pair, seed=0)["auc"]["p"] == pytest.approx(expected, rel=0.25)


def against_a_reader(rng, levels, skill=1.8, cases=300):
    labels, shared = np.arange(cases) % 2, 0.6 * rng.normal(size=cases)
    own, read = (s * (labels - 0.5) + shared + 0.8 * rng.normal(size=cases) for s in (skill, 1.8))
    steps = np.searchsorted(np.linspace(-1.5, 1.5, levels - 1), read)
    reader = Predictions(
        labels, *TWO.scorer.on_a_scale(steps / levels, steps > 0), np.arange(cases)
    )
    return compare_with_reader(TWO, binary(labels, special.expit(own)), reader, cut="1", seed=0)


def test_a_coarse_scale_does_not_count_against_a_reader(monkeypatch):
    monkeypatch.setattr(intervals, "DRAWS", 200)
    rng = np.random.default_rng(0)
    equals = [against_a_reader(rng, 3) for _ in range(40)]
    gaps = [each["model"]["auc"]["value"] - each["reader"]["auc"]["value"] for each in equals]
    assert np.mean(gaps) > 0.05 and "auc" not in equals[0]["difference"]
    assert sum(each["difference"]["matched_sensitivity"]["p"] < 0.05 for each in equals) <= 3


def test_a_model_is_matched_to_a_reader_by_its_number_of_calls():
    truth = np.array([1, 0, 1, 0, 1, 1, 0])
    own = BinaryPredictions(truth, np.array([0.9, 0.5, 0.5, 0.1, 0.02, 0.01, 0.03]), truth > 1)
    read = BinaryPredictions(truth, 0 * truth, np.array([0, 1, 0, 0, 0, 1, 0]) == 1)
    [given] = matched_sensitivity(own, read, Resample.once(np.arange(7)))
    assert given == pytest.approx((1 + 0.5) / 4)


def test_small_folds_do_not_lend_a_model_the_readers_skill():
    labels = np.arange(60) % 2
    noise = replace(binary(labels, np.random.default_rng(0).random(60)), folds=np.arange(60))
    found = compare_with_reader(TWO, noise, binary(labels, 1.0 * labels), cut=None, seed=0)
    assert found["difference"]["matched_sensitivity"]["high"] < 0


def test_holms_correction_by_hand():
    family = [{"p": p} for p in (0.04, 0.01, np.nan, 0.03, 0.6)]
    holm_correction(family)
    assert [each.get("p_holm", -1) for each in family] == pytest.approx([0.09, 0.04, -1, 0.09, 0.6])


def test_a_subgroups_rates_are_the_positive_classes():
    labels, called = np.repeat([[0, 0, 1, 1], [0, 1, 0, 1]], [8, 2, 5, 15], axis=1)
    scores = brief_score(TWO, binary(labels, called), seed=0)
    assert (scores["sensitivity"]["value"], scores["specificity"]["value"]) == (0.75, 0.8)


def test_nested_fits_are_those_of_kernel_ridge_on_each_size():
    rng = np.random.default_rng(0)
    features, numbers = rng.normal(size=(60, 4)), rng.normal(size=(60, 2))
    fit, score, kernel = rng.permutation(50), np.arange(50, 60), rbf_kernel(features, gamma=0.05)
    given = nested_ridge(kernel, numbers, fit=fit, score=score, ends=np.array([20, 50]))
    for estimates, rows in zip(given, (fit[:20], fit), strict=True):
        mean = numbers[rows].mean(axis=0)
        ridge = KernelRidge(0.1, kernel="rbf", gamma=0.05).fit(features[rows], numbers[rows] - mean)
        assert estimates == pytest.approx(ridge.predict(features[score]) + mean)


TARGETS = {
    "classes": (TWO, lambda hidden: (hidden > 0) * 1),
    "labels": (MultiLabel(["a", "b"]), lambda hidden: np.c_[hidden > 0, hidden < -0.7] * 1),
    "grades": (Ordinal(list("012")), lambda hidden: np.searchsorted([-0.5, 0.5], hidden)),
    "number": (Regression(), lambda hidden: 100 + 10 * hidden),
}


@pytest.mark.parametrize(("target", "labelled"), TARGETS.values(), ids=TARGETS)
def test_a_learning_curve_rises_where_there_is_more_to_learn(target, labelled):
    features = np.random.default_rng(0).normal(size=(400, 200))
    labels = labelled(features.sum(axis=1) / 200**0.5)
    curve = learning_curve(target, features, labels=labels, groups=np.arange(400), seed=0)
    assert [step["groups"] for step in curve["steps"]] == pytest.approx(
        [40, 80, 160, 240, 320], abs=2
    )
    ends = [
        target.scorer.as_loss(curve["metric"], curve["doubling"][end]) for end in ("low", "high")
    ]
    assert max(ends) < target.scorer.as_loss(curve["metric"], 0)


@pytest.mark.parametrize(
    ("metric", "score", "change", "verdict"),
    [
        ("auc", 0.8, (-0.01, -0.06, 0.04), "These data cannot tell"),
        ("auc", 0.8, (0.002, -0.03, 0.035), "These data cannot tell"),
        ("auc", 0.8, (0.03, 0.01, 0.05), "Probably"),
        ("auc", 0.8, (0.001, -0.004, 0.006), "Little"),
        ("mae", 20, (-2, -3, -1), "Probably"),
        ("mae", 20, (0.5, -2, 3), "These data cannot tell"),
    ],
)
def test_a_learning_curve_is_called_flat_only_if_its_interval_is(metric, score, change, verdict):
    doubling = dict(zip(("value", "low", "high"), change, strict=True))
    steps = [{"groups": 80, "value": score}]
    curve = {"metric": metric, "doubling": doubling, "half": 40, "steps": steps}
    assert learning_in_words(curve).startswith(verdict)


def test_a_learning_curve_never_learns_from_a_scored_cases_patient():
    rng = np.random.default_rng(0)
    features, labels = rng.normal(size=(100, 50)).repeat(3, 0), rng.integers(2, size=100).repeat(3)
    groups = np.arange(300) // 3
    assert (
        learning_curve(TWO, features, labels=labels, groups=groups, seed=0)["steps"][-1]["low"]
        < 0.5
    )
    assert not learning_curve(TWO, features[:30], labels=labels[:30], groups=groups[:30], seed=0)


@pytest.mark.parametrize(("target", "labelled"), TARGETS.values(), ids=TARGETS)
def test_planted_wrong_labels_come_first(target, labelled):
    hidden, rows = np.linspace(-2, 2, 50), np.arange(50)
    labels = labelled(hidden)
    outputs = (
        0.05 + 0.85 * target.scorer.as_outputs(labels)
        if target.classes
        else target.scorer.as_outputs(labels)
    )
    right = Predictions(labels, outputs, labels, rows)
    wrong = replace(right, labels=labelled(np.where(np.isin(rows, [2, 46]), -hidden, hidden)))
    review = rank_labels(target, [(rows[30:], wrong[rows[30:]]), (rows[:40], wrong[rows[:40]])])
    assert set(review.cases[:2]) == {2, 46}
    assert sorted(review.cases) == list(rows)
