"""Any scikit-learn classifier or selector as a component."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from automed.arrays import Array
from automed.plugin.classifier import Classifier, Fitted
from automed.plugin.probabilities import fit_sharpness, softmax
from automed.plugin.selector import Selection, Selector
from automed.plugin.task import Fold, Task


def _fitted(estimator: Any, task: Task) -> Any:
    """The estimator, fitted with each `random_state` that was left open drawn from the task."""
    for name, value in estimator.get_params().items():
        if name.endswith("random_state") and value is None:
            estimator.set_params(**{name: int(task.rng.integers(2**31))})
    return estimator.fit(task.features, task.labels)


class SklearnSelector(Selector):
    """A selector made of an estimator that has `get_support`."""

    @abstractmethod
    def estimator(self) -> Any:
        """A new, unfitted estimator."""

    def select(self, task: Task) -> Selection:
        """The columns that it supports."""
        return Selection(_fitted(self.estimator(), task).get_support(indices=True))


class SklearnClassifier(Classifier):
    """A classifier made of an estimator, which is stored with skops."""

    trusted: ClassVar[tuple[str, ...]] = ()
    """Dotted names that its stored form may hold, besides scikit-learn's estimators and what
    `estimator()` holds."""

    @abstractmethod
    def estimator(self) -> Any:
        """A new, unfitted estimator with `predict_proba` or `decision_function`."""

    def fit(self, task: Task) -> Fitted:
        """Fit it. Scores that are not probabilities get a factor, fitted out of fold."""
        from automed.plugin.sklearn_storage import dump

        estimator = _fitted(self.estimator(), task)
        stored = dump(estimator, self)
        sharpness, out_of_fold = 1.0, None
        if not hasattr(estimator, "predict_proba"):
            scores = self._held_out(task)
            sharpness = fit_sharpness(scores, task.labels[task.scored])
            out_of_fold = softmax(sharpness * scores)
        state = {
            "estimator": np.frombuffer(stored, np.uint8),
            "sharpness": np.array([sharpness]),
            "classes": np.array([task.classes]),
        }
        return Fitted(state, out_of_fold=out_of_fold)

    def cross_fit(self, task: Task) -> tuple[Fitted, Array]:
        """As for any classifier, but without storing the folds' estimators."""
        fitted = self.fit(task)
        given = fitted.out_of_fold
        return fitted, softmax(self._held_out(task)) if given is None else given

    def predict(self, state: Mapping[str, Array], features: Array) -> Array:
        """The stored estimator's probabilities."""
        from automed.plugin.sklearn_storage import load

        estimator = load(state["estimator"].tobytes(), self)
        return softmax(state["sharpness"][0] * _scores(estimator, features, state["classes"][0]))

    def _held_out(self, task: Task) -> Array:
        def scores(fold: Fold) -> Array:
            estimator = _fitted(self.estimator(), task.within(fold))
            return _scores(estimator, task.features[fold.score], task.classes)

        return task.out_of_fold(scores)


def _scores(estimator: Any, features: Array, classes: int) -> Array:
    """Rows × classes. A class that the estimator never saw scores far below the rest."""
    if hasattr(estimator, "predict_proba"):
        given = np.log(estimator.predict_proba(features).clip(1e-12))
    else:
        given = estimator.decision_function(features)
        given = np.column_stack([-given, given]) / 2 if given.ndim == 1 else given
    scores = np.repeat(given.min(axis=1, keepdims=True) - 20.0, classes, axis=1).astype(float)
    scores[:, estimator.classes_] = given
    return scores
