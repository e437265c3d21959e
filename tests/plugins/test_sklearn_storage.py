"""What a stored scikit-learn estimator may hold."""

from dataclasses import replace

import numpy as np
import pytest
import skops.io
from sklearn import ensemble
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.tree import DecisionTreeClassifier

import automed
from scans import planted_task

TASK = replace(planted_task(rows=60, width=6, classes=3), folds=[])
FOREST = ensemble.RandomForestClassifier(2, random_state=0)
BOOSTING = ensemble.HistGradientBoostingClassifier(max_iter=2, min_samples_leaf=5, random_state=0)
WIDENED = make_pipeline(PolynomialFeatures(), DecisionTreeClassifier(random_state=0))


def component(estimator, names=()):
    class Mine(automed.SklearnClassifier):
        name = "mine"
        trusted = names

        def estimator(self):
            return clone(estimator)

    return Mine()


def predict_with(estimator, stored):
    """What the component of one estimator predicts, once another is put in its state."""
    state = component(estimator).fit(TASK).state
    state["estimator"] = np.frombuffer(skops.io.dumps(stored), np.uint8)
    return component(estimator).predict(state, TASK.features)


@pytest.mark.parametrize(
    "estimator",
    [
        FOREST,
        BOOSTING,
        ensemble.GradientBoostingClassifier(n_estimators=2, random_state=0),
        ensemble.BaggingClassifier(WIDENED, 2, max_features=3, random_state=0),
        make_pipeline(SimpleImputer(), SelectKBest(k=3), LogisticRegression(random_state=0)),
        CalibratedClassifierCV(WIDENED, cv=2),
        GridSearchCV(KNeighborsClassifier(), {"p": [1, 2]}, scoring="balanced_accuracy", cv=2),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_a_stored_estimator_predicts_as_scikit_learns_own(estimator):
    new, mine = planted_task(width=6, classes=3, seed=1).features, component(estimator)
    expected = clone(estimator).fit(TASK.features, TASK.labels).predict_proba(new)
    assert mine.predict(mine.fit(TASK).state, new) == pytest.approx(expected, abs=1e-5)


def test_a_class_is_not_trusted_just_for_being_scikit_learns():
    stored = LogisticRegression().fit(TASK.features, TASK.labels)
    stored.extra_ = ShuffleSplit()
    with pytest.raises(automed.AutomedError, match="ShuffleSplit"):
        predict_with(LogisticRegression(), stored)


class Noting(LogisticRegression):
    def fit(self, features, labels):
        self.note_ = ShuffleSplit()
        return super().fit(features, labels)


def test_what_prediction_would_refuse_is_refused_by_fit_until_it_is_listed():
    with pytest.raises(automed.AutomedError, match="`trusted`"):
        component(Noting()).fit(TASK)
    listed = component(Noting(), ("sklearn.model_selection._split.ShuffleSplit",))
    assert listed.predict(listed.fit(TASK).state, TASK.features).shape == (60, 3)


@pytest.mark.parametrize(
    ("field", "value"),
    [("children_left", 10**6), ("children_right", 0), ("feature", 6), ("feature", -3)],
)
def test_a_tree_that_leads_outside_itself_or_its_input_is_refused(field, value):
    forest = clone(FOREST).fit(TASK.features, TASK.labels)
    member = forest.estimators_[1]
    getattr(member.tree_, field)[0] = value
    member.n_features_in_ = 100
    with pytest.raises(automed.AutomedError, match="damaged decision tree"):
        predict_with(FOREST, forest)


def test_a_damaged_boosted_tree_is_refused():
    boosting = clone(BOOSTING).fit(TASK.features, TASK.labels)
    boosting._predictors[0][0].nodes["left"][0] = 10**6
    with pytest.raises(automed.AutomedError, match="damaged decision tree"):
        predict_with(BOOSTING, boosting)
