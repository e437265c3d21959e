"""Logistic regression."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal

import numpy as np
import pydantic

import automed
from automed import Array
from automed_plugins.classifiers.log_odds import levelled
from automed_plugins.standardisation import standardise, standardised

if TYPE_CHECKING:
    from torch import Tensor

_PATH = (1.0, 10.0, 100.0, 1000.0)  # over the number of features


class Logistic(automed.TensorClassifier):
    """Multinomial logistic regression on standardised features, with an L2 penalty."""

    name = "logistic"
    c: pydantic.PositiveFloat | Literal["auto"] = "auto"
    """The inverse of the penalty. "auto" picks one of four by out-of-fold cross-entropy."""
    balance: bool = True
    """Give the odds of equally common classes, which suits balanced accuracy."""

    def fit(self, task: automed.Task) -> automed.Fitted:
        """Fit each fold along the path of penalties, then all rows with the best."""
        from threadpoolctl import threadpool_limits

        rows, scaling = standardise(task.features, floor=0.1)
        path = [c / rows.shape[1] for c in _PATH] if self.c == "auto" else [self.c]
        truth = task.labels[task.scored]

        def scores(fold: automed.Fold) -> list[Array]:
            fits = _along(path, rows[fold.fit], task.labels[fold.fit], task.classes)
            return [rows[fold.score] @ weights.T + biases for weights, biases in fits]

        with warnings.catch_warnings(action="ignore"):  # of slow convergence at weak penalties
            with threadpool_limits(1):
                by_fold = automed.parallel_map(scores, task.folds)
            none = np.empty((0, task.classes))
            held_out = [np.vstack([none, *(s[n] for s in by_fold)]) for n in range(len(path))]
            levels = [levelled(each, truth, self.balance) for each in held_out]
            best = int(np.argmin([loss for _, _, loss in levels]))
            weights, biases = _along(path[: best + 1], rows, task.labels, task.classes)[-1]
        sharpness, offsets, _ = levels[best]
        state = scaling | {"weights": sharpness * weights, "biases": sharpness * biases + offsets}
        return automed.Fitted(state, (), automed.softmax(sharpness * held_out[best] + offsets))

    def forward(self, state: Mapping[str, Array], features: Tensor) -> Tensor:
        """The softmax of the linear scores."""
        weights, biases = (features.new_tensor(state[name]) for name in ("weights", "biases"))
        return (standardised(state, features) @ weights.T + biases).softmax(dim=1)


def _along(
    path: list[float], rows: Array, labels: Array, classes: int
) -> list[tuple[Array, Array]]:
    """Weights and biases for each C, each fit starting from the one before."""
    from sklearn.linear_model import LogisticRegression

    model, present, fits = LogisticRegression(warm_start=True), np.unique(labels), []
    for c in path:
        weights, biases = np.zeros((classes, rows.shape[1])), np.full(classes, -20.0)
        biases[present] = 0
        if len(present) > 1:
            model.set_params(C=c).fit(rows, labels)
            fitted = present[-len(model.coef_) :]  # of two classes, only the second has any
            weights[fitted], biases[fitted] = model.coef_, model.intercept_
        fits.append((weights, biases))
    return fits


@automed.hookimpl
def automed_classifiers() -> list[type[automed.Classifier]]:
    """Logistic regression."""
    return [Logistic]
