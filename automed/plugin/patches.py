"""Patches: a grid of features for each image. They are large, so a case is read when needed."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from automed.arrays import Array

STEP = 1 / 32
"""Patches are kept as bytes, in steps of this size. Their values have a size of about 1."""


@dataclass(frozen=True)
class Patches(Sequence[Array]):
    """For each case, images × side × side × channels of float32.

    The first half of the channels is from an inner stage, and the second from the last.
    """

    read: Callable[[Any], Array]
    """From one of `cases` to its patches."""
    cases: Sequence[Any]

    @classmethod
    def of_bytes(cls, read: Callable[[Any], Array], cases: Sequence[Sequence[Any]]) -> "Patches":
        """From each case's images, and what reads the bytes of one of those."""

        def of_a_case(images: Sequence[Any]) -> Array:
            patches = np.concatenate(list(map(read, images)), dtype=np.float32)
            return np.multiply(patches, STEP, out=patches)

        return cls(of_a_case, cases)

    def __len__(self) -> int:
        return len(self.cases)

    def __getitem__(self, case: Any) -> Any:
        if isinstance(case, slice):
            return Patches(self.read, self.cases[case])
        return self.read(self.cases[case])

    def take(self, cases: Iterable[int]) -> "Patches":
        """The patches of some of the cases, still unread."""
        return Patches(self.read, [self.cases[case] for case in cases])
