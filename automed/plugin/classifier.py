"""Classifiers turn features into probabilities."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from automed.arrays import Array
from automed.plugin.component import Component
from automed.plugin.exhibits import Exhibit
from automed.plugin.task import Task

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Fitted:
    """A classifier's learned state."""

    state: Mapping[str, Array]
    """Numeric arrays: all that `predict` needs."""
    exhibits: Sequence[Exhibit] = ()
    out_of_fold: Array | None = None
    """Probabilities for `task.scored`, if fitting gave them anyway. It saves a refit per fold."""


class Classifier(Component):
    """Learns probabilities from features."""

    kind: ClassVar[str] = "classifier"
    uses_head: ClassVar[bool] = False
    """Whether its features are the class scores of the network's own trained head."""
    regresses: ClassVar[bool] = False
    """Whether it also takes `numeric` tasks, and then gives estimates in place of probabilities.
    Without that it serves several labels and grades through two-class tasks, but no measurement."""
    needs_follow_up: ClassVar[bool] = False
    """Whether it models hazards, and so serves only a task that has a `follow_up`."""
    weighs_variables: ClassVar[bool] = False
    """Whether it keeps `task.variables` from drowning among the other features. If not, the
    engine repeats their columns."""

    @abstractmethod
    def fit(self, task: Task) -> Fitted:
        """Learn from all of the task's rows."""

    @abstractmethod
    def predict(self, state: Mapping[str, Array], features: Array) -> Array:
        """Rows × classes of probabilities."""

    def for_survival(self) -> Classifier:
        """The classifier that replaces this one for a time to an event. By default, itself."""
        return self

    def cross_fit(self, task: Task) -> tuple[Fitted, Array]:
        """The fit to all rows, and probabilities for `task.scored` from fits that left them out."""
        fitted = self.fit(task)
        if fitted.out_of_fold is not None:
            return fitted, fitted.out_of_fold
        return fitted, task.out_of_fold(
            lambda fold: self.predict(self.fit(task.within(fold)).state, task.features[fold.score])
        )


class TensorClassifier(Classifier):
    """A classifier whose prediction is written in torch, so that it can be exported to ONNX."""

    @abstractmethod
    def forward(self, state: Mapping[str, Array], features: Tensor) -> Tensor:
        """Rows × classes of probabilities, from float64 features."""

    def predict(self, state: Mapping[str, Array], features: Array) -> Array:
        """`forward`, on arrays."""
        import torch

        return self.forward(state, torch.tensor(features, dtype=torch.float64)).numpy()
