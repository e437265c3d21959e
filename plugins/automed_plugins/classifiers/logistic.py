"""Logistic regression."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar, Literal, NamedTuple

import numpy as np
import pydantic

import automed
from automed import Array
from automed_plugins.classifiers.cox import Cox
from automed_plugins.classifiers.logistic_solver import fit_path
from automed_plugins.classifiers.score_calibration import ScoreCalibration, to_log_odds
from automed_plugins.standardisation import scaled, scaling, standardised

if TYPE_CHECKING:
    from torch import Tensor

_PATH = (1.0, 10.0, 100.0, 1000.0)  # over the number of features
_SHARES = (0.0, 0.02, 0.3)  # the variables' variance, over that of the other features


class _Fit(NamedTuple):
    scaling: dict[str, Array]
    weights: Array
    calibration: ScoreCalibration


class Logistic(automed.TensorClassifier):
    """Multinomial logistic regression on standardised features, with an L2 penalty."""

    name = "logistic"
    weighs_variables: ClassVar[bool] = True
    c: pydantic.PositiveFloat | Literal["auto"] = "auto"
    """The inverse of the penalty. "auto" picks one of four by out-of-fold cross-entropy."""
    balance: bool = True
    """Give the odds of equally common classes, which suits balanced accuracy."""

    def fit(self, task: automed.Task) -> automed.Fitted:
        """Fit the folds and all rows for each penalty and weight of variables. Keep the best."""
        if task.variables in (0, task.features.shape[1]):
            best = self._best_on_path(task, share=1)
        else:
            best, *others = (self._best_on_path(task, share) for share in _SHARES)
            rival = min(others, key=lambda fit: fit.calibration.loss)  # with the variables
            best = rival if rival.calibration.clearly_beats(best.calibration) else best
        factor, offsets = best.calibration.factor, best.calibration.offsets
        weights, biases = best.weights[:, :-1], best.weights[:, -1]
        state = best.scaling | {"weights": factor * weights, "biases": factor * biases + offsets}
        return automed.Fitted(state, (), best.calibration.outputs)

    def for_survival(self) -> automed.Classifier:
        """Cox regression, which is to a time what this is to a class."""
        return Cox()

    def in_prose(self) -> automed.Prose:
        chosen = "chosen out of fold" if self.c == "auto" else f"set by C = {self.c:g}"
        return automed.Prose(
            "logistic regression with an L2 penalty",
            f"The logistic model's features were standardised, and its penalty was {chosen}.",
        )

    def _best_on_path(self, task: automed.Task, share: float) -> _Fit:
        """The best of the penalties, when the variables have this share of the variance."""
        features = task.features.astype(np.float32, copy=False)
        state, width = scaling(features, 0.1, task.variables), features.shape[1]
        state["scale"][width - task.variables :] *= (share * width) ** -0.5 if share else np.inf
        path = [c / width for c in _PATH] if self.c == "auto" else [self.c]
        sets = [*(fold.fit for fold in task.folds), np.arange(len(features))]
        fits = []
        for weights, scores in fit_path(
            scaled(state, features), task.labels, sets=sets, classes=task.classes, path=path
        ):
            by_fold = (each.T[fold.score] for each, fold in zip(scores, task.folds, strict=False))
            held_out = np.vstack([np.empty((0, task.classes)), *by_fold])
            calibration = to_log_odds(held_out, task.labels[task.scored], self.balance)
            fits.append(_Fit(state, weights[-1].astype(float), calibration))
        return min(fits, key=lambda fit: fit.calibration.loss)

    def forward(self, state: Mapping[str, Array], features: Tensor) -> Tensor:
        """The softmax of the linear scores."""
        weights, biases = (features.new_tensor(state[name]) for name in ("weights", "biases"))
        return (standardised(state, features) @ weights.T + biases).softmax(dim=1)


@automed.hookimpl
def automed_classifiers() -> list[type[automed.Classifier]]:
    return [Logistic]
