"""MATLAB's three nearest-neighbour presets."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING

import numpy as np
import pydantic

import automed
from automed import Array
from automed_plugins.classifiers.members import State
from automed_plugins.classifiers.preset import Geometry, Preset
from automed_plugins.kernels import squared_distances
from automed_plugins.standardisation import standardised

if TYPE_CHECKING:
    from torch import Tensor


class _Knn(Preset):
    """Scores from the squared distances to standardised training rows."""

    @abstractmethod
    def vote(self, distances: Tensor, one_hot: Tensor) -> Tensor:
        """Rows × classes, from rows × training rows and the latter's one-hot labels."""

    def learn(self, geometry: Geometry) -> tuple[dict[str, Array], list[Array]]:
        state = {"rows": geometry.rows[geometry.sample], "members": geometry.one_hot}
        return state, self.vote_in_folds(geometry.distances, geometry)

    def vote_in_folds(self, distances: Array, geometry: Geometry) -> list[Array]:
        """Each fold's scores, from the distances of all rows to the sample."""
        from torch import from_numpy

        pairs = ((distances[score][:, fit], geometry.one_hot[fit]) for fit, score in geometry.folds)
        return [self.vote(from_numpy(own), from_numpy(one_hot)).numpy() for own, one_hot in pairs]

    def scores(self, state: State, features: Tensor) -> Tensor:
        rows, tensor = standardised(state, features), features.new_tensor
        distances = squared_distances(rows, tensor(state["rows"]))
        return self.vote(distances, tensor(state["members"]))


class FineKnn(_Knn):
    """The one nearest neighbour, on standardised features."""

    name = "fine_knn"

    def vote(self, distances: Tensor, one_hot: Tensor) -> Tensor:
        """The nearer a class's nearest row, the higher its score."""
        import torch

        never = 2 * distances.amax(dim=1, keepdim=True) + 1
        each = [torch.where(of_class > 0, distances, never).amin(dim=1) for of_class in one_hot.T]
        nearest = (torch.stack(each, dim=1) + 1e-9).sqrt()
        return -nearest / nearest.mean(dim=1, keepdim=True)

    def in_prose(self) -> automed.Prose:
        return automed.Prose("a nearest-neighbour classifier")


class WeightedKnn(_Knn):
    """The nearest neighbours, each weighted by 1 / d², on standardised features."""

    name = "weighted_knn"
    neighbours: pydantic.PositiveInt = 10
    """How many neighbours vote."""

    def vote(self, distances: Tensor, one_hot: Tensor) -> Tensor:
        """Each class's share of the weight. A neighbour at no distance takes it all."""
        near, rows = distances.topk(min(self.neighbours, len(one_hot)), dim=1, largest=False)
        weights = 1 / near.clamp(min=1e-12)
        return (one_hot[rows] * weights[..., None]).sum(dim=1) / weights.sum(dim=1, keepdim=True)

    def in_prose(self) -> automed.Prose:
        return automed.Prose(f"a distance-weighted vote of {self.neighbours} nearest neighbours")


class SubspaceKnn(_Knn):
    """One-neighbour learners, each on a random half of the features, which are not standardised."""

    name = "subspace_knn"
    learners: pydantic.PositiveInt = 30
    """How many learners vote."""

    def vote(self, distances: Tensor, one_hot: Tensor) -> Tensor:
        """One learner's share of the vote."""
        return one_hot[distances.argmin(dim=1)] / self.learners

    def learn(self, geometry: Geometry) -> tuple[dict[str, Array], list[Array]]:
        """Draw the subspaces. Rows are centred, which keeps distances and their precision."""
        rows = geometry.task.features - geometry.scaling["mean"]
        rng, width = np.random.default_rng(geometry.seed), rows.shape[1]
        sample, half = rows[geometry.sample], -(-width // 2)
        subspaces = np.array([rng.permutation(width)[:half] for _ in range(self.learners)])
        votes = []
        for columns in subspaces:
            part = rows.take(columns, axis=1)
            lengths = (part**2).sum(axis=1)[geometry.sample]
            distances = lengths - 2 * geometry.with_sample(part)  # less |x|²
            votes.append(self.vote_in_folds(distances, geometry))
        state = {"rows": sample, "members": geometry.one_hot, "subspaces": subspaces}
        return state, [np.sum(of_fold, axis=0) for of_fold in zip(*votes, strict=True)]

    def scores(self, state: State, features: Tensor) -> Tensor:
        import torch

        tensor = features.new_tensor
        rows, sample = features - tensor(state["mean"]), tensor(state["rows"])
        squares, one_hot, votes = sample * sample, tensor(state["members"]), []
        for columns in state["subspaces"]:
            mask = tensor(np.bincount(columns, minlength=sample.shape[1]))[None]
            votes.append(self.vote(mask @ squares.T - 2 * (rows * mask) @ sample.T, one_hot))
        return torch.stack(votes).sum(dim=0)

    def in_prose(self) -> automed.Prose:
        return automed.Prose(
            f"a vote of {self.learners} nearest-neighbour classifiers on random halves of the "
            "features"
        )
