"""Kernel ridge regression onto the classes: a least-squares SVM, solved in closed form."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pydantic

import automed
from automed import Array
from automed_plugins.classifiers.log_odds import levelled
from automed_plugins.classifiers.ridge_solvers import (
    order_by_fold,
    solve_exactly,
    solve_on_landmarks,
)
from automed_plugins.kernels import folds_within, squared_distances
from automed_plugins.standardisation import standardise, standardised

if TYPE_CHECKING:
    from torch import Tensor


class _Solution(NamedTuple):
    gamma: float
    penalty: float
    weights: Array
    scores: Array
    """Out of fold."""
    level: tuple[float, Array, float]
    """What `levelled` makes of the scores."""


class KernelRidge(automed.TensorClassifier):
    """Ridge regression with a Gaussian kernel, whose width and penalty are chosen out of fold."""

    name = "kernel_ridge"
    gammas: tuple[pydantic.PositiveFloat, ...] = pydantic.Field((0.15, 0.6), min_length=1)
    """The kernels to try: exp(−gamma ‖x − z‖² / P), for P standardised features."""
    penalties: tuple[pydantic.PositiveFloat, ...] = pydantic.Field((0.01, 0.1, 1.0), min_length=1)
    """The ridge penalties to try."""
    balance: bool = True
    """Give the odds of equally common classes, which suits balanced accuracy."""
    most_rows: pydantic.PositiveInt = 5000
    """Past this many rows, a sample of this size chooses the kernel and serves as its landmarks.
    The weights are still learned from every row."""

    def fit(self, task: automed.Task) -> automed.Fitted:
        """Try each kernel and penalty on the folds, and keep the best."""
        rows, state = standardise(task.features.astype(np.float32, copy=False), floor=0.1)
        targets = (np.eye(task.classes)[task.labels] - 1 / task.classes).astype(np.float32)
        targets *= rows.any()  # with no feature that varies, it would learn only rounding errors
        sample, sampled_folds = folds_within(task, self.most_rows)
        sample = sample[order_by_fold(sampled_folds, len(sample))]
        landmarks = rows[sample]
        solutions = self._solutions(task, sample, landmarks, targets[sample])
        best = min(solutions, key=lambda solution: solution.level[2])
        if len(sample) < len(rows):
            kernel = _gaussian(_distances(rows, landmarks), best.gamma)
            weights, scores = solve_on_landmarks(
                kernel, targets, landmarks=sample, penalty=best.penalty, folds=task.folds
            )
            level = levelled(scores, task.labels[task.scored], self.balance)
            best = best._replace(weights=weights, scores=scores, level=level)
        sharpness, offsets, _ = best.level
        state |= {"rows": landmarks, "weights": sharpness * best.weights, "offsets": offsets}
        state["gamma"] = np.array([best.gamma / rows.shape[1]])
        return automed.Fitted(state, (), automed.softmax(sharpness * best.scores + offsets))

    def _solutions(
        self, task: automed.Task, sample: Array, rows: Array, targets: Array
    ) -> Iterator[_Solution]:
        """The exact solution for the sample's rows and targets, with each kernel and penalty."""
        place = np.full(len(task.labels), -1)
        place[sample] = np.arange(len(sample))
        folds = [automed.Fold(*(place[r][place[r] >= 0] for r in fold)) for fold in task.folds]
        truth = task.labels[task.scored[place[task.scored] >= 0]]
        distances = _distances(rows, rows)
        for gamma in self.gammas:
            kernel = _gaussian(distances, gamma)
            for penalty in self.penalties:
                weights, scores = solve_exactly(kernel, targets, penalty=penalty, folds=folds)
                level = levelled(scores, truth, self.balance)
                yield _Solution(gamma, penalty, weights, scores, level)

    def forward(self, state: Mapping[str, Array], features: Tensor) -> Tensor:
        """The softmax of the regression's outputs."""
        rows, tensor = standardised(state, features), features.new_tensor
        distances = squared_distances(rows, tensor(state["rows"]))
        kernel = (-float(state["gamma"][0]) * distances).exp()
        return (kernel @ tensor(state["weights"]) + tensor(state["offsets"])).softmax(dim=1)


def _distances(rows: Array, others: Array) -> Array:
    """Squared distances over the number of features, made in place to spare memory."""
    distances = rows @ others.T
    distances *= -2
    distances += np.einsum("ij,ij->i", rows, rows)[:, None]
    distances += np.einsum("ij,ij->i", others, others)
    distances /= rows.shape[1]
    return distances.clip(0, out=distances)


def _gaussian(distances: Array, gamma: float) -> Array:
    """Values too small to matter are raised, because subnormal numbers slow the solvers badly."""
    kernel = distances * np.float32(-gamma)
    return np.asarray(np.exp(kernel.clip(-25, out=kernel), out=kernel))


@automed.hookimpl
def automed_classifiers() -> list[type[automed.Classifier]]:
    """Kernel ridge regression."""
    return [KernelRidge]
