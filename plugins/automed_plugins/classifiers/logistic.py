"""Logistic regression."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal

import numpy as np
import pydantic

import automed
from automed import Array
from automed_plugins.classifiers.log_odds import levelled
from automed_plugins.classifiers.logistic_solver import fit_path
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
        """Fit the folds and all rows along the path of penalties, and keep the best."""
        rows, scaling = standardise(task.features.astype(np.float32, copy=False), floor=0.1)
        path = [c / rows.shape[1] for c in _PATH] if self.c == "auto" else [self.c]
        sets = [*(fold.fit for fold in task.folds), np.arange(len(rows))]
        fits, held_out = [], []
        for weights, scores in fit_path(
            rows, task.labels, sets=sets, classes=task.classes, path=path
        ):
            by_fold = (each.T[fold.score] for each, fold in zip(scores, task.folds, strict=False))
            held_out.append(np.vstack([np.empty((0, task.classes)), *by_fold]))
            fits.append(weights[-1].astype(float))
        levels = [levelled(each, task.labels[task.scored], self.balance) for each in held_out]
        best = int(np.argmin([loss for _, _, loss in levels]))
        sharpness, offsets, _ = levels[best]
        weights, biases = fits[best][:, :-1], fits[best][:, -1]
        state = scaling | {"weights": sharpness * weights, "biases": sharpness * biases + offsets}
        return automed.Fitted(state, (), automed.softmax(sharpness * held_out[best] + offsets))

    def forward(self, state: Mapping[str, Array], features: Tensor) -> Tensor:
        """The softmax of the linear scores."""
        weights, biases = (features.new_tensor(state[name]) for name in ("weights", "biases"))
        return (standardised(state, features) @ weights.T + biases).softmax(dim=1)


@automed.hookimpl
def automed_classifiers() -> list[type[automed.Classifier]]:
    """Logistic regression."""
    return [Logistic]
