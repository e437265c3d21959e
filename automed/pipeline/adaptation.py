"""Adapting a saved model to a few labelled cases of another hospital, chosen by grouped folds."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self, get_args

import numpy as np
import torch

from automed.arrays import Array
from automed.cohort.stratification import make_folds
from automed.evaluation.fixed_ridge import as_numbers
from automed.model.linear import LinearModel, log_probabilities
from automed.model.model import Model
from automed.model.segmenter import Outline, Segmenter
from automed.model.shift import Profile, has_drifted
from automed.plugin.probabilities import balancing_offsets, fit_temperature
from automed.plugin.task import Fold
from automed.recipe.schema import Evaluation
from automed.targets.detection import LEAST_GROUPS
from automed.targets.predictions import Predictions

Way = Literal["unchanged", "recalibrated", "refitted"]
_FOLDS, _BLOCKS, _STREAM = 5, 20, 13
_PENALTY = 0.2
"""The ridge penalty, for features whose variances sum to 1."""
_TRUST = 1.0
"""The variance that the old model's answer may explain beforehand, beside the features' 1."""
_STEPS = (0.0, -0.7, 0.7, -1.5, 1.5, -3.0, 3.0)
"""The shifts that are tried on the log-odds of every structure."""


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

        The expected way is the most change if the images look different, and otherwise none.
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


@dataclass(frozen=True)
class HeadAdapter(Adapter):
    """Recalibrates the old answers, or first refits them together with the images' features."""

    raw: Array
    options: Evaluation

    def fitted(self, way: Way, cases: Array) -> Model:
        if way == "unchanged":
            return self.model
        objective, labels = self.model.target.objective, self.labels[cases]
        layer, scores = self._refitted(cases) if way == "refitted" else self._passed_on(cases)
        if not self._is_numeric:
            is_old = way != "refitted"  # a new layer is centred between the classes already
            sharpness, offsets = fit_temperature(scores, labels, offsets=is_old)
            offsets = offsets + balancing_offsets(labels, len(offsets)) * is_old
            scores = sharpness * scores + offsets
            layer = _scaled(layer, sharpness, offsets)
        raw = layer.answers(torch.from_numpy(scores), None).numpy()
        calibration = objective.calibrate(raw, labels, self.options, groups=self.groups[cases])
        if (rare := self._rare(cases)).any():  # which keep their answers and thresholds
            old, new = self.model.calibration.description(), calibration.description()
            both = {key: np.where(rare, old[key], new[key]).tolist() for key in new}
            calibration = objective.read_calibration(both)
            layer = _scaled(layer, ~rare, 0)
            layer = replace(layer, trust=layer.trust + rare)
        layers = (*self.model.local_layers, layer)
        return replace(self.model, local_layers=layers, calibration=calibration)

    def outputs(self, model: Model, cases: Array) -> Array:
        features, raw = torch.from_numpy(self.features[cases]), torch.from_numpy(self.raw[cases])
        for layer in model.local_layers[len(self.model.local_layers) :]:
            raw = layer.answers(layer.scores(features), raw)
        return model.calibration.forward(raw).numpy()

    @property
    def _is_numeric(self) -> bool:
        return self.model.target.objective.subtargets(self.labels, numeric=True)[0].numeric

    def _scores(self, cases: Array) -> Array:
        raw = self.raw[cases]
        return raw if self._is_numeric else log_probabilities(torch.from_numpy(raw)).numpy()

    def _layer(self, weights: Array, offsets: Array, trust: Array) -> LinearModel:
        none = np.empty((len(weights), 0))
        return LinearModel(none, np.empty(0), weights, offsets, trust, np.array([self._is_numeric]))

    def _passed_on(self, cases: Array) -> tuple[LinearModel, Array]:
        outputs = self.raw.shape[1]
        weights = np.zeros((self.features.shape[1], outputs))
        return self._layer(weights, np.zeros(outputs), np.ones(outputs)), self._scores(cases)

    def _refitted(self, cases: Array) -> tuple[LinearModel, Array]:
        """The layer of all the cases, and the scores that such layers gave out of fold."""
        features, old = self.features[cases].astype(float), self._scores(cases)
        numbers, spread = as_numbers(self.model.target, self.labels[cases]), features.std(axis=0)
        scale = (spread + 0.1 * spread.mean() + 1e-12) * np.sqrt(len(spread))
        if not self._is_numeric:  # so that each class has the same mean, and counts alike
            numbers = numbers / numbers.mean(axis=0).clip(1 / len(numbers))
        known = np.ma.masked_invalid(numbers)
        rows, mean = (features - features.mean(axis=0)) / scale, known.mean(axis=0).filled(0)
        kernel, targets = rows @ rows.T, (known - mean).filled(0)
        centred = old - old.mean(axis=0)

        def ridge(fit: Array) -> tuple[Array, Array]:
            square = kernel[np.ix_(fit, fit)] + _PENALTY * np.eye(len(fit))
            of_old, of_targets = np.hsplit(np.linalg.solve(square, np.c_[centred, targets][fit]), 2)
            explained = (centred[fit] * of_targets).sum(axis=0)
            doubt = centred.var(axis=0) / _TRUST + 1e-12
            trust = (explained / ((centred[fit] * of_old).sum(axis=0) + doubt)).clip(0)
            return of_targets - trust * of_old, trust

        scores = np.zeros(targets.shape) + mean
        for fit, score in self.folds(cases):
            duals, trust = ridge(fit)
            scores[score] += kernel[np.ix_(score, fit)] @ duals + trust * centred[score]
        duals, trust = ridge(np.arange(len(cases)))
        weights = rows.T @ duals / scale[:, None]
        offsets = mean - features.mean(axis=0) @ weights - trust * old.mean(axis=0)
        return self._layer(weights, offsets, trust), scores

    def _rare(self, cases: Array) -> Array:
        """Whether each output is one of several labels, with too few local cases on one side."""
        if not (self._is_numeric and self.raw.shape[1] > 1):
            return np.zeros(self.raw.shape[1], bool)
        numbers, groups = as_numbers(self.model.target, self.labels[cases]), self.groups[cases]
        counts = [[len(set(groups[own == side])) for side in (0, 1)] for own in numbers.T]
        return np.asarray(np.min(counts, axis=1) < LEAST_GROUPS)


def _scaled(layer: LinearModel, factor: float | Array, shift: float | Array) -> LinearModel:
    """The layer whose scores are this one's times a factor, plus a shift."""
    weights, offsets = factor * layer.weights, factor * layer.offsets + shift
    return replace(layer, weights=weights, offsets=offsets, trust=factor * layer.trust)


@dataclass(frozen=True)
class OutlineAdapter(Adapter):
    """Adapts a model by drawing every outline wider, or narrower."""

    model: Segmenter
    measured: Array
    """Cases × steps of the outputs."""

    @classmethod
    def of(cls, model: Segmenter, profile: Profile, *, labels: Array, groups: Array) -> Self:
        """The network runs once on each case, and its scores are cut at each step."""

        def measure(outline: Outline) -> list[Array]:
            truth, shape = model.truth(outline), outline.geometry.shape
            drawn = (model.labels_of(outline.scores + step, shape) for step in _STEPS)
            return [model.measured(replace(outline, labels=each), truth) for each in drawn]

        measured = model.outline_all(profile.cases, measure)
        ways: tuple[Way, ...] = ("unchanged", "recalibrated")
        return cls(model, labels, groups, profile.features, np.array(measured), ways=ways)

    def fitted(self, way: Way, cases: Array) -> Model:
        scorer, calibration = self.model.target.scorer, self.model.calibration
        labels, groups = self.labels[cases], self.groups[cases]

        def loss(place: int) -> float:
            outputs = self.measured[cases, place]
            predictions = Predictions(labels, outputs, calibration.decide(outputs), groups)
            return scorer.smooth_loss(predictions, scorer.search_metrics[0])

        step = 0 if way == "unchanged" else _STEPS[min(range(len(_STEPS)), key=loss)]
        return replace(self.model, calibration=replace(calibration, bias=calibration.bias + step))

    def outputs(self, model: Model, cases: Array) -> Array:
        assert isinstance(model, Segmenter)
        step = model.calibration.bias - self.model.calibration.bias
        return np.asarray(self.measured[cases, np.abs(np.subtract(_STEPS, step)).argmin()])
