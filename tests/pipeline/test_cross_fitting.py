"""Development scores must be those of new cases, whatever selects the features."""

import numpy as np
import pytest
from sklearn.feature_selection import SelectKBest

import automed
from automed.cache.workspace import Workspace
from automed.cohort.development import Development
from automed.encoders.embedding import Bags
from automed.pipeline.cross_fitting import HeadFitter
from automed.recipe.loading import default_recipe
from automed.recipe.schema import Evaluation
from automed.targets.classes import Classes
from automed_plugins.selectors.aco import AntColony
from automed_plugins.selectors.baselines import AllFeatures, TopK
from automed_plugins.selectors.mrmr import Mrmr

TARGET = Classes(["a", "b"], 1)


class Best(automed.SklearnSelector):
    name = "best"

    def estimator(self):
        return SelectKBest(k=20)


def fitted(selector, features, epochs=0):
    labels = np.arange(len(features)) % 2
    validation = np.arange(len(features)) >= len(features) / 2
    dev = Development([], TARGET, labels, np.arange(len(labels)), validation)
    recipe = default_recipe({"train.epochs": epochs, "split.folds": 3, "classifier.c": 0.01})
    result = HeadFitter(
        Workspace(),
        recipe.model_copy(update={"selector": selector}),
        dev,
        Bags(features, np.ones((len(features), 1), int)),
    ).cross_fit()
    return result, labels[result.scored]


@pytest.mark.parametrize("epochs", [0, 1])
@pytest.mark.parametrize(
    "selector",
    [AllFeatures(), TopK(keep=20), Mrmr(keep=20), Best(), AntColony(iterations=4, largest=0.1)],
    ids=lambda selector: selector.name,
)
def test_development_scores_on_noise_are_at_chance(selector, epochs):
    noise = np.random.default_rng(0).normal(size=(240, 1000)).astype(np.float32)
    result, truth = fitted(selector, noise, epochs)
    assert np.mean(result.raw.argmax(axis=1) == truth) < 0.5 + 2.5 * 0.5 / len(truth) ** 0.5


def test_a_costly_selector_sees_no_validation_case_and_only_those_are_scored():
    seen = []

    class Costly(automed.Selector):
        name = "costly"
        in_folds = False

        def select(self, task):
            seen.append(task)
            return automed.Selection(np.array([0]))

    result, _ = fitted(Costly(), np.arange(40, dtype=np.float32)[:, None])
    [task] = seen
    assert list(task.features[:, 0]) == sorted(task.scored) == list(range(20))
    assert sorted(result.scored) == list(range(20, 40))


def test_a_threshold_set_after_selection_reaches_its_sensitivity_on_new_cases():
    def drawn(rows, seed):
        features = np.random.default_rng(seed).normal(size=(rows, 1000)).astype(np.float32)
        features[1::2, :60] += 0.2
        return features

    result, truth = fitted(Best(), drawn(200, 0))
    calibration = TARGET.objective.calibrate(result.raw, truth, Evaluation(sensitivity=0.95))
    head, new = result.head, drawn(2000, 1)[1::2]
    raw = head.classifier.predict(head.solutions[0].state, new[:, head.columns])
    assert calibration.predictions(raw, raw, raw).predicted.mean() > 0.9
