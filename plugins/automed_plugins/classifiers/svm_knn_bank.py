"""MATLAB's six classifier presets, and the bank that picks the most accurate."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from functools import cached_property
from itertools import combinations
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pydantic

import automed
from automed import Array
from automed_plugins import numerics

if TYPE_CHECKING:
    from torch import Tensor

State = Mapping[str, Array]


class _Geometry:
    """A task's standardised rows, and their products with a sample of them: shared by presets."""

    def __init__(self, task: automed.Task, most_rows: int) -> None:
        self.task = task
        self.sample, self.folds = numerics.folds_within(task, most_rows)
        self.rows, self.scaling = numerics.standardise(task.features)
        self.labels = task.labels[self.sample]
        self.kernel_scale = numerics.kernel_scale(self.rows, task.labels, task.rng)
        self.seed = int(task.rng.integers(2**31))

    @cached_property
    def products(self) -> Array:
        return self.rows @ self.rows[self.sample].T

    @cached_property
    def distances(self) -> Array:
        lengths = (self.rows**2).sum(axis=1)
        return (lengths[:, None] + lengths[self.sample] - 2 * self.products).clip(0)


class _Preset(automed.TensorClassifier):
    """Gives class scores. One factor, fitted out of fold, makes probabilities of them."""

    most_rows: pydantic.PositiveInt = 5000
    """Past this many rows, it learns from a sample, taken from the large classes."""

    @abstractmethod
    def learn(self, geometry: _Geometry) -> tuple[dict[str, Array], list[Array]]:
        """The state, and each fold's scores."""

    @abstractmethod
    def scores(self, state: State, features: Tensor) -> Tensor:
        """Rows × classes. The highest is the preset's answer."""

    def fit(self, task: automed.Task) -> automed.Fitted:
        """Learn, and fit the factor."""
        return self.fit_to(_Geometry(task, self.most_rows))

    def fit_to(self, geometry: _Geometry) -> automed.Fitted:
        """As `fit`, with distances that other presets share."""
        state, by_fold = self.learn(geometry)
        task = geometry.task
        scores = np.concatenate(by_fold or [np.empty((0, task.classes))])
        sharpness = automed.fit_sharpness(scores, task.labels[task.scored])
        state |= geometry.scaling | {"sharpness": np.array([sharpness])}
        return automed.Fitted(state, out_of_fold=automed.softmax(sharpness * scores))

    def forward(self, state: State, features: Tensor) -> Tensor:
        """The scores as probabilities."""
        return (float(state["sharpness"][0]) * self.scores(state, features)).softmax(dim=1)


class _Svm(_Preset):
    """One against one, on standardised features."""

    degree: ClassVar[int | None]
    c: pydantic.PositiveFloat = 1.0
    """The box constraint."""

    def learn(self, geometry: _Geometry) -> tuple[dict[str, Array], list[Array]]:
        import torch

        scale = geometry.kernel_scale if self.degree else geometry.rows.shape[1]
        if self.degree:
            kernel = numerics.polynomial_kernel(geometry.products, scale, self.degree)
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

    def _machines(self, kernel: Array, fit: Array, geometry: _Geometry) -> tuple[Array, Array]:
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
        rows, tensor = numerics.standardised(state, features), features.new_tensor
        support, scale = tensor(state["support"]), float(state["kernel_scale"][0])
        if self.degree:
            kernel = (1 + rows @ support.T / scale) ** self.degree
        else:
            kernel = (-numerics.squared_distances(rows, support) / scale).exp()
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


class _Knn(_Preset):
    """Scores from the squared distances to standardised training rows."""

    @abstractmethod
    def vote(self, distances: Tensor, members: Tensor) -> Tensor:
        """Rows × classes, from rows × training rows and the latter's one-hot labels."""

    def learn(self, geometry: _Geometry) -> tuple[dict[str, Array], list[Array]]:
        members = np.eye(geometry.task.classes, dtype=np.float32)[geometry.labels]
        state = {"rows": geometry.rows[geometry.sample], "members": members}
        return state, self.vote_in_folds(geometry.distances, members, geometry)

    def vote_in_folds(self, distances: Array, members: Array, geometry: _Geometry) -> list[Array]:
        """Each fold's scores, from the distances of all rows to the sample."""
        from torch import from_numpy

        return [
            self.vote(from_numpy(distances[score][:, fit]), from_numpy(members[fit])).numpy()
            for fit, score in geometry.folds
        ]

    def scores(self, state: State, features: Tensor) -> Tensor:
        rows, tensor = numerics.standardised(state, features), features.new_tensor
        distances = numerics.squared_distances(rows, tensor(state["rows"]))
        return self.vote(distances, tensor(state["members"]))


class FineKnn(_Knn):
    """The one nearest neighbour, on standardised features."""

    name = "fine_knn"

    def vote(self, distances: Tensor, members: Tensor) -> Tensor:
        """The nearer a class's nearest row, the higher its score."""
        import torch

        never = 2 * distances.amax(dim=1, keepdim=True) + 1
        each = [torch.where(member > 0, distances, never).amin(dim=1) for member in members.T]
        nearest = (torch.stack(each, dim=1) + 1e-9).sqrt()
        return -nearest / nearest.mean(dim=1, keepdim=True)


class WeightedKnn(_Knn):
    """The nearest neighbours, each weighted by 1 / d², on standardised features."""

    name = "weighted_knn"
    neighbours: pydantic.PositiveInt = 10
    """How many neighbours vote."""

    def vote(self, distances: Tensor, members: Tensor) -> Tensor:
        """Each class's share of the weight. A neighbour at no distance takes it all."""
        near, rows = distances.topk(min(self.neighbours, len(members)), dim=1, largest=False)
        weights = 1 / near.clamp(min=1e-12)
        return (members[rows] * weights[..., None]).sum(dim=1) / weights.sum(dim=1, keepdim=True)


class SubspaceKnn(_Knn):
    """One-neighbour learners, each on a random half of the features, which are not standardised."""

    name = "subspace_knn"
    learners: pydantic.PositiveInt = 30
    """How many learners vote."""

    def vote(self, distances: Tensor, members: Tensor) -> Tensor:
        """One learner's share of the vote."""
        return members[distances.argmin(dim=1)] / self.learners

    def learn(self, geometry: _Geometry) -> tuple[dict[str, Array], list[Array]]:
        """Draw the subspaces. Rows are centred, which keeps distances and their precision."""
        rows, rng = (
            geometry.task.features - geometry.scaling["mean"],
            np.random.default_rng(geometry.seed),
        )
        width, sample = rows.shape[1], rows[geometry.sample]
        subspaces = np.array(
            [rng.permutation(width)[: -(-width // 2)] for _ in range(self.learners)]
        )
        members = np.eye(geometry.task.classes, dtype=np.float32)[geometry.labels]
        votes = []
        for columns in subspaces:
            part = sample.take(columns, axis=1)
            distances = (part**2).sum(axis=1) - 2 * rows.take(columns, axis=1) @ part.T  # less |x|²
            votes.append(self.vote_in_folds(distances, members, geometry))
        state = {"rows": sample, "members": members, "subspaces": subspaces}
        return state, [np.sum(of_fold, axis=0) for of_fold in zip(*votes, strict=True)]

    def scores(self, state: State, features: Tensor) -> Tensor:
        """The learners' votes."""
        import torch

        tensor = features.new_tensor
        rows, sample = features - tensor(state["mean"]), tensor(state["rows"])
        squares, members, votes = sample * sample, tensor(state["members"]), []
        for columns in state["subspaces"]:
            mask = tensor(np.bincount(columns, minlength=sample.shape[1]))[None]
            votes.append(self.vote(mask @ squares.T - 2 * (rows * mask) @ sample.T, members))
        return torch.stack(votes).sum(dim=0)


PRESETS = (QuadraticSvm, CubicSvm, GaussianSvm, FineKnn, WeightedKnn, SubspaceKnn)


class Bank(automed.TensorClassifier):
    """Fit several classifiers on the same folds, and keep the most accurate."""

    name = "svm_knn_bank"
    members: tuple[automed.Classifier, ...] = pydantic.Field(
        default_factory=lambda: tuple(preset() for preset in PRESETS), min_length=1
    )
    """The classifiers: by default MATLAB's six presets. Of equals, the first wins."""

    _no_head = pydantic.field_validator("members")(numerics.without_head)

    def fit(self, task: automed.Task) -> automed.Fitted:
        """The winner's state, and a table of all members."""
        geometries: dict[int, _Geometry] = {}
        results, truth = [], task.labels[task.scored]
        for member in self.members:
            if isinstance(member, _Preset):
                if member.most_rows not in geometries:
                    geometries[member.most_rows] = _Geometry(task, member.most_rows)
                fitted = member.fit_to(geometries[member.most_rows])
                results.append((fitted, np.asarray(fitted.out_of_fold)))
            else:
                results.append(member.cross_fit(task))
        right = [np.sum(said.argmax(axis=1) == truth) for _, said in results]
        best = int(np.argmax(right))
        table = [
            {"classifier": member.name, **numerics.rates(truth, said), "chosen": number == best}
            for number, (member, (_, said)) in enumerate(zip(self.members, results, strict=True))
        ]
        fitted, out_of_fold = results[best]
        shown = [automed.Table("The bank, on development folds", table), *fitted.exhibits]
        state = numerics.nest(best, fitted.state) | {"winner": np.array([best])}
        return automed.Fitted(state, shown, out_of_fold)

    def predict(self, state: State, features: Array) -> Array:
        """The winner's probabilities."""
        [best] = state["winner"]
        return self.members[best].predict(numerics.unnest(best, state), features)

    def forward(self, state: State, features: Tensor) -> Tensor:
        """The winner's probabilities."""
        [best] = state["winner"]
        return numerics.in_torch(self.members[best]).forward(numerics.unnest(best, state), features)


@automed.hookimpl
def automed_classifiers() -> list[type[automed.Classifier]]:
    """The six presets and the bank."""
    return [*PRESETS, Bank]
