"""Kernel ridge regression onto the classes: a least-squares SVM, solved in closed form."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
import pydantic

import automed
from automed import Array
from automed_plugins.classifiers.log_odds import levelled
from automed_plugins.kernels import folds_within, squared_distances
from automed_plugins.standardisation import standardise, standardised

if TYPE_CHECKING:
    from torch import Tensor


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
    """Past this many rows, it learns from a sample, taken from the large classes."""

    def fit(self, task: automed.Task) -> automed.Fitted:
        """Try each kernel and penalty on the folds, then solve for all rows with the best."""
        import torch

        sample, folds = folds_within(task, self.most_rows)
        rows, state = standardise(task.features, floor=0.1)
        tensor = torch.from_numpy(rows)
        distances = squared_distances(tensor, tensor[sample]) / rows.shape[1]
        labels, truth = task.labels[sample], task.labels[task.scored]
        held_out: dict[tuple[float, float], list[Array]] = {
            pair: [np.empty((0, task.classes))] for pair in product(self.gammas, self.penalties)
        }
        for gamma, (fit, score) in product(self.gammas, folds):
            square, across = ((-gamma * distances[r][:, fit]).exp() for r in (sample[fit], score))
            for penalty in self.penalties:
                weights = _solve(square, labels[fit], penalty, task.classes)
                held_out[gamma, penalty].append((across @ weights).numpy())
        scores = {pair: np.concatenate(each) for pair, each in held_out.items()}
        levels = {p: levelled(each, truth, self.balance) for p, each in scores.items()}
        gamma, penalty = best = min(levels, key=lambda pair: levels[pair][2])
        sharpness, offsets, _ = levels[best]
        weights = _solve((-gamma * distances[sample]).exp(), labels, penalty, task.classes)
        state |= {"rows": rows[sample], "weights": sharpness * weights.numpy(), "offsets": offsets}
        state["gamma"] = np.array([gamma / rows.shape[1]])
        return automed.Fitted(state, (), automed.softmax(sharpness * scores[best] + offsets))

    def forward(self, state: Mapping[str, Array], features: Tensor) -> Tensor:
        """The softmax of the regression's outputs."""
        rows, tensor = standardised(state, features), features.new_tensor
        distances = squared_distances(rows, tensor(state["rows"]))
        kernel = (-float(state["gamma"][0]) * distances).exp()
        return (kernel @ tensor(state["weights"]) + tensor(state["offsets"])).softmax(dim=1)


def _solve(kernel: Tensor, labels: Array, penalty: float, classes: int) -> Tensor:
    import torch

    system = kernel.clone()
    system.diagonal().add_(penalty)
    targets = kernel.new_tensor(np.eye(classes)[labels] - 1 / classes)
    return torch.cholesky_solve(targets, torch.linalg.cholesky(system))


@automed.hookimpl
def automed_classifiers() -> list[type[automed.Classifier]]:
    """Kernel ridge regression."""
    return [KernelRidge]
