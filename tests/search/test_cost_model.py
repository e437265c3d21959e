"""The allowances for what is not timed: classifiers, and compiling networks."""

from dataclasses import replace

import numpy as np
import pytest

from automed.cache.workspace import Workspace
from automed.cohort.cases import Case
from automed.cohort.development import Development
from automed.encoders.devices import Runtime
from automed.experiment.preparation import prepare
from automed.recipe.loading import default_recipe, load_experiment, without_search
from automed.search.cost_model import CostModel
from automed.targets.classes import Classes

RIDGE = {"classifier": {"use": "kernel_ridge"}}


@pytest.fixture
def costs(monkeypatch):
    monkeypatch.setattr(CostModel, "_steps", lambda *_, **__: {})
    monkeypatch.setattr(CostModel, "_testing", lambda *_: 0.0)
    monkeypatch.setattr(CostModel, "_reporting", 0.0)
    rows = np.arange(40)
    dev = Development(
        [Case("", (), (), ())] * 40, Classes(["a", "b"], 1), rows % 2, rows, rows > 30
    )
    return CostModel(Workspace(), [dev], [0], holds_out=False)


def test_variables_make_kernel_ridge_dearer_and_add_a_fit_for_each_source(costs):
    plain, both = default_recipe(RIDGE), default_recipe(RIDGE | {"data.variables": ["age"]})
    one, _ = costs.cost(plain, plain)
    assert tuple(costs.cost(both, both)) == pytest.approx((2.5 * one, 2 * one))


def test_a_winner_that_differs_from_its_trial_needs_time_for_its_classifier(costs):
    trial, final = default_recipe(RIDGE | {"preprocess.slices": 4}), default_recipe(RIDGE)
    assert costs.cost(final, final).finish == 0
    assert costs.cost(trial, final).finish == pytest.approx(sum(costs.cost(final, final)))


def test_a_network_is_compiled_once_for_its_trial_and_once_for_the_test_cases(scans, monkeypatch):
    settings = {"data.source": str(scans), "backbone": {"use": "preact_resnet", "size": 32}}
    work, experiment = Workspace(), load_experiment("auto", settings)
    dev = prepare(work, experiment, for_training=False).sealed[0].development
    costs, recipe = CostModel(work, [dev], [10], holds_out=True), without_search(experiment.recipe)
    in_torch = costs.cost(recipe, recipe)
    monkeypatch.setattr(Runtime, "for_work", lambda self, *_: replace(self, openvino=True))
    assert np.subtract(costs.cost(recipe, recipe), in_torch) == pytest.approx([4, 4])
