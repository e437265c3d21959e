"""The plainest component of each kind: what a method has to beat."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np
import pydantic

import automed
from automed_plugins.numerics import fisher_scores

if TYPE_CHECKING:
    from torch import Tensor, nn


class NoPretraining(automed.Pretraining):
    """Leave the network as the backbone gives it."""

    name = "none"
    epochs: Literal[0] = 0
    """There are none."""

    def objective(self, network: automed.Network) -> nn.Module:
        """With no epochs, the engine never asks."""
        raise TypeError('The pretraining "none" has no objective.')


class AllFeatures(automed.Selector):
    """Keep every feature."""

    name = "none"
    keeps_all: ClassVar[bool] = True

    def select(self, task: automed.Task) -> automed.Selection:
        """Every column."""
        return automed.Selection(np.arange(task.features.shape[1]))


class TopK(automed.Selector):
    """Keep the features that best part the classes one at a time, by Fisher score (ANOVA's F)."""

    name = "top_k"
    in_folds: ClassVar[bool] = True
    keep: pydantic.PositiveInt = 200
    """How many features to keep."""

    def select(self, task: automed.Task) -> automed.Selection:
        """The columns with the highest scores."""
        order = np.argsort(-fisher_scores(task.features, task.labels), kind="stable")
        return automed.Selection(order[: self.keep])


class Softmax(automed.TensorClassifier):
    """The network's own trained head."""

    name = "softmax"
    uses_head: ClassVar[bool] = True

    def fit(self, task: automed.Task) -> automed.Fitted:
        """Fine-tuning has done all the fitting."""
        return automed.Fitted({})

    def forward(self, state: Mapping[str, automed.Array], features: Tensor) -> Tensor:
        """The head's scores as probabilities."""
        return features.softmax(dim=1)


class NoSearch(automed.Optimizer):
    """Run the recipe as it is written."""

    name = "none"
    searches: ClassVar[bool] = False

    def propose(self, search: automed.Search) -> None:
        """Nothing."""


class RandomSearch(automed.Optimizer):
    """Draw settings evenly from the space."""

    name = "random"

    def propose(self, search: automed.Search) -> automed.Settings | None:
        """Settings not tried yet, unless a small space has run out of them."""
        draws = (search.space.sample(search.rng) for _ in range(1000))
        return next((settings for settings in draws if not search.has_tried(settings)), None)


@automed.hookimpl
def automed_pretraining() -> list[type[automed.Pretraining]]:
    """No pretraining."""
    return [NoPretraining]


@automed.hookimpl
def automed_selectors() -> list[type[automed.Selector]]:
    """All features, and the top k."""
    return [AllFeatures, TopK]


@automed.hookimpl
def automed_classifiers() -> list[type[automed.Classifier]]:
    """The network's head."""
    return [Softmax]


@automed.hookimpl
def automed_optimizers() -> list[type[automed.Optimizer]]:
    """No search, and random search."""
    return [NoSearch, RandomSearch]
