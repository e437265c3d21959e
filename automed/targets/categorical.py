"""The base that the targets of classes and of grades share."""

from collections.abc import Sequence

import numpy as np

from automed.arrays import Array
from automed.targets.base import Target


class Categorical(Target):
    """A target with one of `classes` to a case, encoded as its place among them."""

    def encode(self, labels: Sequence[str]) -> Array:
        number = {name: place for place, name in enumerate(self.classes)}
        return np.array([number[label] for label in labels], int)

    def decode(self, labels: Array) -> list[str]:
        return [self.classes[label] for label in labels]

    def strata(self, labels: Array) -> Array:
        return labels
