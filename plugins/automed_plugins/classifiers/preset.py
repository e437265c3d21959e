"""The code that MATLAB's SVM and nearest-neighbour presets share."""

from __future__ import annotations

from abc import abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pydantic

import automed
from automed import Array
from automed_plugins.classifiers.members import State
from automed_plugins.kernels import folds_within, kernel_scale
from automed_plugins.standardisation import standardise

if TYPE_CHECKING:
    from torch import Tensor


class Geometry:
    """A task's standardised rows, and their products with a sample of them: shared by presets."""

    def __init__(self, task: automed.Task, most_rows: int) -> None:
        self.task = task
        self.sample, self.folds = folds_within(task, most_rows)
        self.rows, self.scaling = standardise(task.features)
        self.labels = task.labels[self.sample]
        self.one_hot = np.eye(task.classes, dtype=np.float32)[self.labels]
        self.kernel_scale = kernel_scale(self.rows, task.labels, task.rng)
        self.seed = int(task.rng.integers(2**31))

    def with_sample(self, rows: Array) -> Array:
        """The rows' products with the sample's. NumPy halves the work for one array with itself."""
        return rows @ (rows if len(self.sample) == len(rows) else rows[self.sample]).T

    @cached_property
    def products(self) -> Array:
        return self.with_sample(self.rows)

    @cached_property
    def distances(self) -> Array:
        lengths = (self.rows**2).sum(axis=1)
        return (lengths[:, None] + lengths[self.sample] - 2 * self.products).clip(0)


class Preset(automed.TensorClassifier):
    """Gives class scores. One factor, fitted out of fold, makes probabilities of them."""

    most_rows: pydantic.PositiveInt = 5000
    """Past this many rows, it learns from a sample, taken from the large classes."""

    @abstractmethod
    def learn(self, geometry: Geometry) -> tuple[dict[str, Array], list[Array]]:
        """The state, and each fold's scores."""

    @abstractmethod
    def scores(self, state: State, features: Tensor) -> Tensor:
        """Rows × classes. The highest is the preset's answer."""

    def fit(self, task: automed.Task) -> automed.Fitted:
        return self.fit_to(Geometry(task, self.most_rows))

    def fit_to(self, geometry: Geometry) -> automed.Fitted:
        """As `fit`, with distances that other presets share."""
        state, by_fold = self.learn(geometry)
        task = geometry.task
        scores = np.concatenate(by_fold or [np.empty((0, task.classes))])
        sharpness = automed.fit_sharpness(scores, task.labels[task.scored])
        state |= geometry.scaling | {"sharpness": np.array([sharpness])}
        counts = {"rows": len(task.labels), "rows in the sample": len(geometry.sample)}
        title = f"{self.name} learned from a sample, as most_rows sets"
        shown = [automed.Table(title, [counts])] if len(geometry.sample) < len(task.labels) else []
        return automed.Fitted(state, shown, automed.softmax(sharpness * scores))

    def forward(self, state: State, features: Tensor) -> Tensor:
        """The scores as probabilities."""
        return (float(state["sharpness"][0]) * self.scores(state, features)).softmax(dim=1)
