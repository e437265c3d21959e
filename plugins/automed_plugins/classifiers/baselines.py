"""The plainest classifier: what a method has to beat."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

import numpy as np

import automed

if TYPE_CHECKING:
    from torch import Tensor


class Softmax(automed.TensorClassifier):
    """The network's own trained head."""

    name = "softmax"
    uses_head: ClassVar[bool] = True
    regresses: ClassVar[bool] = True

    def fit(self, task: automed.Task) -> automed.Fitted:
        """Fine-tuning has done all the fitting."""
        return automed.Fitted({"numeric": np.ones(1)} if task.numeric else {})

    def forward(self, state: Mapping[str, automed.Array], features: Tensor) -> Tensor:
        """The head's scores as probabilities or, for numbers, as they are."""
        return features if "numeric" in state else features.softmax(dim=1)

    def in_prose(self) -> automed.Prose:
        return automed.Prose("the network's own trained output layer")


@automed.hookimpl
def automed_classifiers() -> list[type[automed.Classifier]]:
    return [Softmax]
