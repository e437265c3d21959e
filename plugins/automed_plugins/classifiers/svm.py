"""MATLAB's three SVM presets."""

from __future__ import annotations

from itertools import combinations
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pydantic

import automed
from automed import Array
from automed_plugins.classifiers.members import State
from automed_plugins.classifiers.preset import Geometry, Preset
from automed_plugins.kernels import polynomial_kernel, squared_distances
from automed_plugins.standardisation import standardised

if TYPE_CHECKING:
    from torch import Tensor


class _Svm(Preset):
    """One against one, on standardised features."""

    degree: ClassVar[int | None]
    c: pydantic.PositiveFloat = 1.0
    """The box constraint."""

    def learn(self, geometry: Geometry) -> tuple[dict[str, Array], list[Array]]:
        import torch

        scale = geometry.kernel_scale if self.degree else geometry.rows.shape[1]
        if self.degree:
            kernel = polynomial_kernel(geometry.products, scale, self.degree)
        else:
            kernel = np.exp(-geometry.distances / np.float32(scale))

        def machines(fit: Array) -> tuple[Array, Array]:
            return self._machines(kernel[geometry.sample[fit]], fit, geometry)

        everything = np.arange(len(geometry.sample))
        (weights, biases), *by_fold = automed.parallel_map(
            machines, [everything, *(fold.fit for fold in geometry.folds)]
        )
        scores = [
            _tally(torch.tensor(kernel[fold.score] @ w + b), geometry.task.classes).numpy()
            for fold, (w, b) in zip(geometry.folds, by_fold, strict=True)
        ]
        support = weights.any(axis=1) | (everything == 0)
        state = {"support": geometry.rows[geometry.sample][support], "weights": weights[support]}
        return state | {"biases": biases, "kernel_scale": np.array([scale], float)}, scores

    def in_prose(self) -> automed.Prose:
        kernel = {2: "quadratic", 3: "cubic", None: "Gaussian"}[self.degree]
        return automed.Prose(
            f"a support vector machine with a {kernel} kernel and a box constraint of {self.c:g}",
            references=[
                "Cortes C, Vapnik V. Support-vector networks. Machine Learning 1995;20:273-297.",
            ],
        )

    def _machines(self, kernel: Array, fit: Array, geometry: Geometry) -> tuple[Array, Array]:
        """Weights and a bias for each pair of classes. A margin above 0 favours the second."""
        from sklearn.svm import SVC

        pairs = list(combinations(range(geometry.task.classes), 2))
        weights, biases = np.zeros((len(geometry.sample), len(pairs))), np.zeros(len(pairs))
        labels = geometry.labels[fit]
        for number, (first, second) in enumerate(pairs):
            rows = np.flatnonzero((labels == first) | (labels == second))
            if len(set(labels[rows])) < 2:  # a rare class is missing from this fold
                biases[number] = 1 if second in labels else -1
                continue
            svm = SVC(C=self.c, kernel="precomputed", random_state=0)
            svm.fit(kernel[rows][:, fit[rows]], labels[rows])
            weights[fit[rows[svm.support_]], number] = svm.dual_coef_[0]
            biases[number] = svm.intercept_[0]
        return weights, biases

    def scores(self, state: State, features: Tensor) -> Tensor:
        rows, tensor = standardised(state, features), features.new_tensor
        support, scale = tensor(state["support"]), float(state["kernel_scale"][0])
        if self.degree:
            kernel = (1 + rows @ support.T / scale) ** self.degree
        else:
            kernel = (-squared_distances(rows, support) / scale).exp()
        margins = kernel @ tensor(state["weights"]) + tensor(state["biases"])
        return _tally(margins, classes=(1 + round((1 + 8 * len(state["biases"])) ** 0.5)) // 2)


def _tally(margins: Tensor, classes: int) -> Tensor:
    """From the pairs' margins to class scores: less each class's hinge loss, as in MATLAB."""
    import torch

    if classes == 2:
        return torch.cat([-margins, margins], dim=1) / 2
    firsts, seconds = (
        margins.new_tensor(np.eye(classes)[list(side)])
        for side in zip(*combinations(range(classes), 2), strict=True)
    )
    return -((1 + margins).clamp(min=0) @ firsts + (1 - margins).clamp(min=0) @ seconds)


class QuadraticSvm(_Svm):
    """An SVM with the kernel (1 + x·z / s²)², s being MATLAB's automatic scale."""

    name = "quadratic_svm"
    degree: ClassVar = 2


class CubicSvm(_Svm):
    """An SVM with the kernel (1 + x·z / s²)³, s being MATLAB's automatic scale."""

    name = "cubic_svm"
    degree: ClassVar = 3


class GaussianSvm(_Svm):
    """MATLAB's medium Gaussian SVM, with the kernel exp(−‖x − z‖² / P) for P features."""

    name = "gaussian_svm"
    degree: ClassVar = None
