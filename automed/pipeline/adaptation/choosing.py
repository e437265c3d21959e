"""Choosing how to adapt a model, by grouped folds of the local cases."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, get_args

import numpy as np

from automed.arrays import Array
from automed.cohort.stratification import make_folds
from automed.model.model import Model
from automed.model.shift import has_drifted
from automed.plugin.task import Fold
from automed.targets.predictions import Predictions

Way = Literal["unchanged", "recalibrated", "refitted"]
_FOLDS, _BLOCKS, _STREAM = 5, 20, 13


@dataclass(frozen=True)
class Adapter(ABC):
    """A model, with what it makes of the local cases."""

    ways: Sequence[Way] = field(default=get_args(Way), kw_only=True)
    """The ways of adapting, from the least change to the most."""
    model: Model
    labels: Array
    groups: Array
    features: Array
    """Each case's mean, which the model's outlier detector goes by."""

    @abstractmethod
    def fitted(self, way: Way, cases: Array) -> Model:
        """The model, adapted to some of the cases."""

    @abstractmethod
    def outputs(self, model: Model, cases: Array) -> Array:
        """An adapted model's outputs for some cases."""

    def folds(self, cases: Array) -> list[Fold]:
        """Grouped folds of some cases, as places among them."""
        strata, rng = self.model.target.strata(self.labels[cases]), np.random.default_rng(_STREAM)
        return make_folds(strata, self.groups[cases], np.ones(len(cases), bool), _FOLDS, rng)

    def choose(self, cases: Array) -> Way:
        """The way with the least loss out of fold, unless the expected one is about as good.

        That is the most change if the images look different, and otherwise none.
        """
        folds = [Fold(cases[fit], cases[score]) for fit, score in self.folds(cases) if len(fit)]
        if not folds:
            return self.ways[0]
        losses = {way: self._jackknife(self._out_of_fold(way, folds)) for way in self.ways}
        best = min(losses, key=lambda way: losses[way].mean())
        expected = self.ways[-1 if has_drifted(self.model, self.features[cases]) else 0]
        gains = losses[expected] - losses[best]
        return best if gains.mean() > gains.std() * np.sqrt(len(gains) - 1) else expected

    def _out_of_fold(self, way: Way, folds: Sequence[Fold]) -> Predictions:
        models = [self.fitted(way, fold.fit) for fold in folds]
        outputs = [self.outputs(m, fold.score) for m, fold in zip(models, folds, strict=True)]
        calls = [m.calibration.decide(own) for m, own in zip(models, outputs, strict=True)]
        cases = np.concatenate([fold.score for fold in folds])
        return Predictions(
            self.labels[cases], np.concatenate(outputs), np.concatenate(calls), self.groups[cases]
        )

    def _jackknife(self, predictions: Predictions) -> Array:
        """The loss without each block of groups in turn."""
        scorer = self.model.target.scorer
        blocks = np.unique(predictions.groups, return_inverse=True)[1] % _BLOCKS
        rests = (predictions[blocks != block] for block in np.unique(blocks))
        return np.array([scorer.smooth_loss(rest, scorer.search_metrics[0]) for rest in rests])
