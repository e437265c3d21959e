"""The allowance for classifiers, where the networks' work is all in the cache."""

import numpy as np
import pytest

from automed.cache.workspace import Workspace
from automed.data.development import Development
from automed.recipe.loading import default_recipe
from automed.search.cost_model import CostModel
from automed.targets.classes.target import Classes

RIDGE = {"classifier": {"use": "kernel_ridge"}}


@pytest.fixture
def costs(monkeypatch):
    monkeypatch.setattr(CostModel, "_steps", lambda *_, **__: {})
    monkeypatch.setattr(CostModel, "_testing", lambda *_: 0.0)
    monkeypatch.setattr(CostModel, "_reporting", 0.0)
    rows = np.arange(40)
    dev = Development([None] * 40, Classes(["a", "b"], 1), rows % 2, rows, rows > 30)
    return CostModel(Workspace(), [dev], [0])


def test_variables_make_kernel_ridge_dearer_and_add_a_fit_for_each_source(costs):
    plain, both = default_recipe(RIDGE), default_recipe(RIDGE | {"data.variables": ["age"]})
    one, _ = costs.cost(plain, plain)
    assert tuple(costs.cost(both, both)) == pytest.approx((2.5 * one, 2 * one))


def test_a_winner_that_differs_from_its_trial_needs_time_for_its_classifier(costs):
    trial, final = default_recipe(RIDGE | {"preprocess.slices": 4}), default_recipe(RIDGE)
    assert costs.cost(final, final).finish == 0
    assert costs.cost(trial, final).finish == pytest.approx(sum(costs.cost(final, final)))
