"""The cases that fitting and choosing may see."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from automed.arrays import Array
from automed.data.cases import Case
from automed.data.stratification import make_folds
from automed.plugin.task import Fold
from automed.targets.base import Target


@dataclass(frozen=True)
class Development:
    """The train and validation cases. Every step that fits or chooses takes this, and no more."""

    cases: Sequence[Case]
    target: Target
    labels: Array
    """As the target encodes them."""
    groups: Array
    validation: Array
    """Whether each case is a validation case."""
    slices: float = 1.0
    """The mean number of slices in an image or volume, which sizes the work."""
    workload: float = 0.0
    """The slices in the whole cohort, so that all folds choose one way to run a network."""
    unlabelled: Mapping[Path, Sequence[Case]] = field(default_factory=dict)
    """Extra images for pretraining by folder, already cleared of copies of test images."""

    @property
    def content(self) -> object:
        """All that a result can depend on, for the cache's keys."""
        images = [
            [case.digests for case in each] for each in (self.cases, *self.unlabelled.values())
        ]
        return images, self.target.outputs, self.labels, self.groups, self.validation

    def folds(self, rows: Array, *, scorable: Array, count: int, seed: int) -> list[Fold]:
        """Folds among some of the cases, as places in `rows`, that score the `scorable` ones."""
        if not scorable[rows].any():
            return []
        strata, rng = self.target.strata(self.labels)[rows], np.random.default_rng([seed, 3])
        folds = make_folds(strata, self.groups[rows], scorable[rows], count, rng)
        return [fold for fold in folds if len(fold.fit)]
