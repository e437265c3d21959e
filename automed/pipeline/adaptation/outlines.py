"""Adapting a model that outlines, by moving the threshold of its scores."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from automed.arrays import Array
from automed.model.model import Model
from automed.model.segmenter import Outline, Segmenter
from automed.model.shift import Profile
from automed.pipeline.adaptation.choosing import Adapter, Way
from automed.targets.predictions import Predictions

_STEPS = (0.0, -0.7, 0.7, -1.5, 1.5, -3.0, 3.0)
"""The shifts that are tried on the log-odds of every structure."""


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
