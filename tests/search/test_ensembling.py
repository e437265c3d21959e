"""Which trials a search averages."""

from types import SimpleNamespace

import numpy as np
import pytest

from automed.recipe.loading import load_experiment, without_search
from automed.search.history import choose_ensemble
from automed.search.trials import Record
from automed.targets.regression import Regression

AUTO = load_experiment("auto").recipe
TRUTH = np.random.default_rng(99).normal(size=2000)
DEV = SimpleNamespace(labels=TRUTH, groups=np.arange(len(TRUTH)), target=Regression())


def trial(noise, seed, rows=2000, **settings):
    rng = np.random.default_rng(seed)
    rows = rng.permutation(rows)
    raw = TRUTH[rows, None] + noise * rng.normal(size=(len(rows), 1))
    return Record(settings, "", without_search(AUTO, settings), DEV, rows=rows, raw=raw)


@pytest.mark.parametrize("seed", range(3))
def test_independent_errors_are_weighed_by_their_precision_and_a_useless_trial_is_left_out(seed):
    good, fair, useless = trial(0.3, seed), trial(0.3 * 2**0.5, seed + 10), trial(5, seed + 20)
    weights = choose_ensemble([useless, fair, good], "rmse")
    assert list(weights) == [good, fair]
    assert list(weights.values()) == pytest.approx([2 / 3, 1 / 3], abs=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_on_few_cases_near_ties_are_averaged_and_a_useless_trial_is_left_out(seed):
    good, fair = trial(0.3, seed, rows=60), trial(0.3, seed + 10, rows=60)
    weights = choose_ensemble([trial(5, seed + 20, rows=60), fair, good], "rmse")
    assert weights == {good: 0.5, fair: 0.5}


def test_the_lesions_trial_stands_alone_unless_another_is_clearly_better():
    whole = trial(0.3, 0, rows=60)
    tied, poor = (trial(noise, 1, rows=60, pooling="lesion") for noise in (0.32, 2))
    assert choose_ensemble([whole, tied], "rmse") == {tied: 1}
    assert choose_ensemble([whole, poor], "rmse") == {whole: 1}


def test_no_more_than_six_trials_are_averaged_however_many_tie():
    assert len(choose_ensemble([trial(0.3, seed, rows=60) for seed in range(12)], "rmse")) == 6


def test_a_trial_scored_on_few_cases_joins_though_it_is_worse_alone():
    first, second, tuned = trial(0.5, 0), trial(0.5, 1), trial(0.5, 2, rows=400)
    weights = choose_ensemble([tuned, first, second], "rmse")
    assert weights == pytest.approx(dict.fromkeys([first, second, tuned], 1 / 3), abs=1e-3)


def test_a_trial_scored_on_few_cases_that_only_harms_is_sent_away():
    frozen = trial(0.2, 0)
    assert choose_ensemble([frozen, trial(5, 1, rows=400)], "rmse") == {frozen: 1}


def test_trials_that_read_images_in_another_way_than_the_best_stay_out():
    best, other = trial(0.4, 0, **{"preprocess.clahe": True}), trial(0.5, 1)
    assert choose_ensemble([other, best], "rmse") == {best: 1}
