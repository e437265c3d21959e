"""The rows that fitting and choosing may see, and the tools that they work with."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from automed.arrays import Array
from automed.cache.decoding import Images
from automed.cache.keys import key
from automed.data.stratification import make_folds
from automed.plugin.task import Fold
from automed.recipe.schema import Recipe


@dataclass(frozen=True)
class Development:
    """The train and validation rows. Every step that fits or chooses takes this, and no more."""

    images: Images
    labels: Array
    groups: Array
    validation: Array
    """Whether each row is a validation row."""
    classes: int
    views: float = 1.0
    """The mean number of views in a sample."""
    unlabelled: Mapping[Path, Images] = field(default_factory=dict)
    """Extra images for pretraining by folder, already cleared of copies of test images."""

    @property
    def key(self) -> str:
        """A digest of all of it."""
        extra = [images.digests for images in self.unlabelled.values()]
        return key(self.images.digests, self.labels, self.groups, self.validation, extra)

    def folds(self, recipe: Recipe) -> list[Fold]:
        """The folds. They never score a row whose label the network trains on."""
        scorable = self.validation if recipe.train.epochs else np.ones(len(self.labels), bool)
        rng = np.random.default_rng([recipe.seed, 3])
        return make_folds(self.labels, self.groups, scorable, recipe.split.folds, rng)
