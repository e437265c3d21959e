"""The plainest classifier: what a method has to beat."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

import automed

if TYPE_CHECKING:
    from torch import Tensor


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


@automed.hookimpl
def automed_classifiers() -> list[type[automed.Classifier]]:
    """The network's head."""
    return [Softmax]
