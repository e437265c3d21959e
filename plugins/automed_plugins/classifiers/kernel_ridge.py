"""Kernel ridge regression onto classes or numbers: a least-squares SVM, solved in closed form."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np
import pydantic

import automed
from automed import Array
from automed_plugins.classifiers.cox import Cox
from automed_plugins.classifiers.ridge_solvers import (
    BLOCK,
    order_by_fold,
    solve_exactly,
    solve_on_landmarks,
)
from automed_plugins.classifiers.score_calibration import (
    ScoreCalibration,
    to_estimates,
    to_log_odds,
)
from automed_plugins.kernels import folds_within, squared_distances
from automed_plugins.standardisation import moments, scaled, scaling, standardised

if TYPE_CHECKING:
    from torch import Tensor

_PRODUCTS, _SUMS = (0.03, 0.12, 0.4), (0.1, 0.5)  # the gammas to try for the variables' kernel
_LANDMARKS = 256


class _Solution(NamedTuple):
    kernel: Kernel
    penalty: float
    weights: Array
    calibration: ScoreCalibration


class KernelRidge(automed.TensorClassifier):
    """Ridge regression with a Gaussian kernel, whose width and penalty are chosen out of fold.

    Clinical variables get a kernel of their own, which multiplies the images' or is added to it.
    They are left out unless they lower the out-of-fold loss by more than its standard error.
    """

    name = "kernel_ridge"
    regresses: ClassVar[bool] = True
    weighs_variables: ClassVar[bool] = True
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
        """Try kernels and penalties on the folds, and keep the best."""
        features = task.features.astype(np.float32, copy=False)
        state = scaling(features, 0.1, task.variables)
        regression = _Regression(self, task, features=features, scales=state)
        best = regression.on_all_rows(self._choose(regression))
        state |= best.kernel.state(features.shape[1], task.variables)
        state |= {"rows": regression.landmarks, "offsets": best.calibration.offsets}
        state["weights"] = (best.calibration.factor * best.weights).astype(np.float32)
        if task.numeric:
            state["numeric"] = np.ones(1)
        return automed.Fitted(state, (), best.calibration.outputs)

    def for_survival(self) -> automed.Classifier:
        """Cox regression, which is to a time what this is to a class."""
        return Cox()

    def in_prose(self) -> automed.Prose:
        return automed.Prose(
            "kernel ridge regression with a Gaussian kernel",
            f"The kernel's coefficient ({automed.listed(self.gammas, 'or')}, over the number of "
            "standardised features) and the ridge penalty "
            f"({automed.listed(self.penalties, 'or')}) were chosen out of fold.",
            references=[
                "Saunders C, Gammerman A, Vovk V. Ridge regression learning algorithm in dual "
                "variables. ICML 1998.",
            ],
        )

    def _choose(self, regression: _Regression) -> _Solution:
        """One choice at a time, since the whole grid would cost several times as much."""
        task, penalties = regression.task, self.penalties
        if task.variables == task.features.shape[1]:
            return regression.best((Kernel(0, gamma) for gamma in self.gammas), penalties)
        alone = regression.best(map(Kernel, self.gammas), penalties)
        if not task.variables:
            return alone
        products = (alone.kernel._replace(times=gamma) for gamma in _PRODUCTS)
        sums = (alone.kernel._replace(plus=gamma) for gamma in _SUMS)
        forms = [regression.best(each, [alone.penalty]).kernel for each in (products, sums)]
        kernels = (form._replace(gamma=gamma) for form in forms for gamma in self.gammas)
        both = regression.best([regression.best(kernels, [alone.penalty]).kernel], penalties)
        return both if both.calibration.clearly_beats(alone.calibration) else alone

    def forward(self, state: Mapping[str, Array], features: Tensor) -> Tensor:
        """The regression's outputs or, for classes, their softmax."""
        kernel = kernel_from_state(state, standardised(state, features))
        outputs = kernel @ kernel.new_tensor(state["weights"]) + kernel.new_tensor(state["offsets"])
        return outputs if "numeric" in state else outputs.softmax(dim=1)

    def predict(self, state: Mapping[str, Array], features: Array) -> Array:
        """A block of rows at a time, which bounds the kernel's memory."""
        predict, starts = super().predict, range(0, len(features) or 1, BLOCK)
        return np.concatenate([predict(state, features[at : at + BLOCK]) for at in starts])


class _Regression:
    """A task as a regression, with the sample of its rows on which kernels are compared."""

    def __init__(
        self, ridge: KernelRidge, task: automed.Task, *, features: Array, scales: dict[str, Array]
    ) -> None:
        self.task, self.features, self.scales, self.balance = task, features, scales, ridge.balance
        if task.numeric:
            mean, spread = moments(task.labels)
            self.targets = ((task.labels - mean) / spread).astype(np.float32)
        else:
            self.targets = (np.eye(task.classes)[task.labels] - 1 / task.classes).astype(np.float32)
        # With no feature that varies, it would learn only rounding errors.
        self.targets *= np.isfinite(scales["scale"]).any()
        sample, folds = folds_within(task, ridge.most_rows)
        self.sample = sample[order_by_fold(folds, len(sample))]
        place = np.full(len(features), -1)
        place[self.sample] = np.arange(len(sample))
        self.folds = [automed.Fold(*(place[r][place[r] >= 0] for r in f)) for f in task.folds]
        self.scored = task.scored[place[task.scored] >= 0]
        self.landmarks = scaled(scales, features[self.sample])
        self.distances = Distances(self.landmarks, self.landmarks, task.variables)
        self._solved: dict[tuple[Kernel, float], _Solution] = {}

    def best(self, kernels: Iterable[Kernel], penalties: Sequence[float]) -> _Solution:
        """The best of the exact solutions for the sample."""
        solutions = (self._solution(kernel, penalty) for kernel in kernels for penalty in penalties)
        return min(solutions, key=lambda solution: solution.calibration.loss)

    def on_all_rows(self, solution: _Solution) -> _Solution:
        """A solution for the sample, learned again from every row. It is the last step."""
        task = self.task
        if len(self.sample) == len(self.features):
            return solution
        del self.distances
        matrix = np.empty((len(self.features), len(self.sample)), np.float32)
        for start in range(0, len(matrix), BLOCK):
            rows = scaled(self.scales, self.features[start : start + BLOCK])
            distances = Distances(rows, self.landmarks, task.variables)
            matrix[start : start + BLOCK] = solution.kernel.of(distances)
        weights, scores = solve_on_landmarks(
            matrix, self.targets, landmarks=self.sample, penalty=solution.penalty, folds=task.folds
        )
        calibration = self._calibrate(scores, task.scored)
        return solution._replace(weights=weights, calibration=calibration)

    def _solution(self, kernel: Kernel, penalty: float) -> _Solution:
        if (kernel, penalty) not in self._solved:
            matrix, targets = kernel.of(self.distances), self.targets[self.sample]
            weights, scores = solve_exactly(matrix, targets, penalty=penalty, folds=self.folds)
            calibration = self._calibrate(scores, self.scored)
            self._solved[kernel, penalty] = _Solution(kernel, penalty, weights, calibration)
        return self._solved[kernel, penalty]

    def _calibrate(self, scores: Array, rows: Array) -> ScoreCalibration:
        labels = self.task.labels
        if self.task.numeric:
            return to_estimates(scores, labels[rows], moments(labels))
        return to_log_odds(scores, labels[rows], self.balance)


class Distances:
    """Rows × others of squared distances: per feature of the images, and in the variables."""

    def __init__(self, rows: Array, others: Array, variables: int) -> None:
        width = rows.shape[1] - variables
        self.images = _squared_distances(rows[:, :width], others[:, :width])
        self.images /= max(width, 1)
        if variables:
            self.variables = _squared_distances(rows[:, width:], others[:, width:])


class Kernel(NamedTuple):
    """exp(−gamma · images − times · variables) + exp(−plus · variables), of `Distances`.

    Where `plus` is 0, there is no second term.
    """

    gamma: float
    times: float = 0.0
    plus: float = 0.0

    def of(self, distances: Distances) -> Array:
        """Rows × others."""
        exponents = distances.images * np.float32(-self.gamma)
        if self.times:
            exponents -= distances.variables * np.float32(self.times)
        matrix = _exp(exponents)
        if self.plus:
            matrix += _exp(distances.variables * np.float32(-self.plus))
        return matrix

    def state(self, features: int, variables: int) -> dict[str, Array]:
        """The arrays that `kernel_from_state` needs besides the landmarks."""
        state = {"gamma": np.array([self.gamma / max(features - variables, 1)])}
        if variables:
            state["variables"] = np.array([variables, self.times, self.plus], float)
        return state


def kernel_from_state(state: Mapping[str, Array], rows: Tensor) -> Tensor:
    """The kernel of standardised rows and the stored landmarks, in torch.

    Landmarks are widened to float64 a few at a time, which is several times quicker for few rows.
    """
    import torch

    stored = state["rows"]
    some = (stored[at : at + _LANDMARKS] for at in range(0, len(stored), _LANDMARKS))
    return torch.cat([_kernel(state, rows, rows.new_tensor(each)) for each in some], dim=1)


def _kernel(state: Mapping[str, Array], rows: Tensor, landmarks: Tensor) -> Tensor:
    gamma = float(state["gamma"][0])
    if "variables" not in state:
        return (-gamma * squared_distances(rows, landmarks)).exp()
    count, times, plus = state["variables"].tolist()
    width = landmarks.shape[1] - int(count)
    variables = squared_distances(rows[:, width:], landmarks[:, width:])
    images = squared_distances(rows[:, :width], landmarks[:, :width]) if width else 0
    kernel = (-times * variables - gamma * images).exp()
    return kernel + (-plus * variables).exp() if plus else kernel


def _squared_distances(rows: Array, others: Array) -> Array:
    """Made in place, to spare memory."""
    distances = rows @ others.T
    distances *= -2
    distances += np.einsum("ij,ij->i", rows, rows)[:, None]
    distances += np.einsum("ij,ij->i", others, others)
    return distances.clip(0, out=distances)


def _exp(exponents: Array) -> Array:
    """Values too small to matter are raised, because subnormal numbers slow the solvers badly."""
    return np.asarray(np.exp(exponents.clip(-25, out=exponents), out=exponents))


@automed.hookimpl
def automed_classifiers() -> list[type[automed.Classifier]]:
    return [KernelRidge]
