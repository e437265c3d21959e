"""The cases that fitting and choosing may see."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from automed.arrays import Array
from automed.cohort.cases import Case
from automed.cohort.stratification import make_folds
from automed.cohort.variables import cells_of
from automed.imaging.mask_summaries import MaskSummary
from automed.imaging.scales import CT, Levels, Range, around_structures, with_scales
from automed.ingest.tables.column_reader import ColumnReader
from automed.plugin.task import Fold
from automed.recipe.data import Preprocess
from automed.recipe.schema import Recipe
from automed.targets.base import Target


@dataclass(frozen=True)
class Development:
    """The train and validation cases. Every step that fits or chooses takes this, and no more."""

    cases: Sequence[Case]
    target: Target
    labels: Array
    """The cases' labels, as the target encodes them."""
    groups: Array
    validation: Array
    """Whether each case is a validation case."""
    views: Sequence[str] = ()
    """The names of the cases' views, if they have any."""
    variables: Sequence[ColumnReader] = ()
    """The readers of the columns that the model may use."""
    uses_images: bool = True
    """False only for the variant that shows what the variables can do alone."""
    depths: Array = field(default_factory=lambda: np.ones(1))
    """How many slices each of the cases' images has, which sizes the work."""
    workload: float = 0.0
    """The slices in the whole cohort, so that all folds choose one way to run a network."""
    keeps_patches: bool = False
    """Whether any recipe of the run pools patches, so that one pass can serve them all."""
    unlabelled: Mapping[Path, Sequence[Case]] = field(default_factory=dict)
    """Extra images for pretraining by folder, already cleared of copies of test images."""
    levels: Sequence[tuple[str, Sequence[Levels]]] = ()
    """The view and the range of values of each image that could share a scale of greys."""
    masks: Sequence[MaskSummary] = ()
    """A summary of each case's mask, where the masks are the answer."""
    sites: Array = field(default_factory=lambda: np.empty(0, str))
    """Each case's hospital, which is empty where it is unknown."""
    _scales: dict[str, dict[str, Range]] = field(default_factory=dict, init=False, compare=False)

    def settled(self, recipe: Recipe) -> Recipe:
        """The recipe with the scales of grey that these cases give, and their task's classifier."""
        recipe = recipe.for_survival() if self.target.is_censored else recipe
        options = recipe.preprocess
        if not self.levels:
            return recipe
        if (name := repr((options.scale, options.window))) not in self._scales:
            unscaled = options.model_copy(update={"scales": {}})
            self._scales[name] = with_scales(unscaled, self.levels).scales
            marked = [each.hounsfield for each in self.masks if each.hounsfield]
            if marked and CT in self._scales[name]:
                self._scales[name][CT] = around_structures(marked)
        options = options.model_copy(update={"scales": self._scales[name] | options.scales})
        return recipe.model_copy(update={"preprocess": options})

    @property
    def with_masks(self) -> int:
        """How many of the cases have a mask."""
        return sum(any(sample.masks for sample in case.samples) for case in self.cases)

    @property
    def content(self) -> object:
        """The data that a result can depend on, for the cache's keys."""
        cases = [*self.cases, *(case for each in self.unlabelled.values() for case in each)]
        images = [(case.digests, case.views) for case in cases]
        columns = [cells_of(each.name, [case]) for each in self.variables for case in self.cases]
        patients = [case.patient for case in self.cases if self.variables]
        target, sites = self.target.description(), self.sites.tolist()
        encoded = target, self.labels, self.groups, self.validation, sites
        return images, encoded, self.variables, columns, patients, self.uses_images

    def slices(self, options: Preprocess) -> float:
        """The mean number of slices that are read of an image or volume."""
        most = np.inf if options.slices == "all" else options.slices
        planes = np.where(self.depths > 1, 3 if options.planes == "three" else 1, 1)
        return float((planes * np.minimum(self.depths, most)).mean())

    def slices_in_a_case(self, options: Preprocess) -> float:
        """The mean number of slices that are read of all a case's images together."""
        return self.slices(options) * len(self.depths) / max(len(self.cases), 1)

    def folds(
        self, recipe: Recipe, rows: Array | None = None, *, validation_only: bool = False
    ) -> list[Fold]:
        """Folds among all the cases, or among some, as places in `rows`.

        With `validation_only`, they score only the validation cases.
        """
        rows = np.arange(len(self.labels)) if rows is None else rows
        scorable = self.validation if validation_only else np.ones_like(self.validation)
        if not scorable[rows].any():
            return []
        strata, rng = self.target.strata(self.labels)[rows], np.random.default_rng([recipe.seed, 3])
        folds = make_folds(strata, self.groups[rows], scorable[rows], recipe.split.folds, rng)
        return [fold for fold in folds if len(fold.fit)]
