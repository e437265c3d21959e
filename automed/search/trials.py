"""Running one trial, and its record."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from automed.arrays import Array
from automed.cache.keys import key
from automed.cache.workspace import Workspace
from automed.cohort.development import Development
from automed.encoders.devices import Runtime
from automed.errors import Diverged
from automed.pipeline import fit
from automed.plugin.space import Settings
from automed.process.clock import OutOfTime
from automed.recipe.data import Preprocess
from automed.recipe.schema import Evaluation, Recipe
from automed.search.workers import survives
from automed.targets.predictions import Predictions

_VERSION = 1
_BULKY = ("pretraining", "activations", "training", "classifier")


def trial_key(recipe: Recipe, dev: Development) -> str:
    """A digest of all that a trial's outcome depends on."""
    irrelevant = ("title", "quick", "plugins", "data", "evaluation", "report")
    tables = {name: table for name, table in recipe if name not in irrelevant}
    weights = [list(part.weight_files()) for part in recipe.backbone.parts()]
    return key(_VERSION, dev.content, tables, weights, Runtime.choose(recipe.compute))


def run_trial(
    work: Workspace, recipe: Recipe, dev: Development, seconds_to_learn: float = math.inf
) -> dict[str, Any]:
    """A trial's outcome, as plain values. A failure is an outcome too, unless the disk fails.

    A trial that was running when its process died first gets a process of its own to die in.
    Learning that would take longer than `seconds_to_learn` is hurried.
    """
    began = time.monotonic()
    was_killed = work.cache.was_killed("search", trial_key(recipe, dev))
    if was_killed and not survives(_outcome, work, recipe, dev, seconds_to_learn):
        error = "The system killed it, probably for lack of memory."
        return {"error": error, "seconds": time.monotonic() - began}
    return _outcome(work, recipe, dev, seconds_to_learn)


def _outcome(
    work: Workspace, recipe: Recipe, dev: Development, seconds_to_learn: float
) -> dict[str, Any]:
    began, before, hurries = time.monotonic(), len(work.cache.built), work.clock.hurries
    work.clock.time_to_learn = seconds_to_learn

    def run() -> dict[str, Any]:
        work.clock.check()
        try:
            fitted = fit.cross_validate(work, dev, recipe)
        except Diverged as error:  # it would again, so this failure is cached
            return {"error": str(error), "seconds": time.monotonic() - began}
        return {
            "rows": fitted.scored,
            "raw": fitted.raw,
            "features": len(fitted.head.columns),
            "head": fitted.key,
            "cut_short": work.clock.hurries > hurries,
            "seconds": time.monotonic() - began,
        }

    try:
        outcome = work.cache.value("search", trial_key(recipe, dev), run)
    except OSError:
        raise
    except Exception as error:
        outcome = {"error": f"{type(error).__name__}: {error}", "seconds": time.monotonic() - began}
        outcome["out_of_time"] = isinstance(error, OutOfTime)
    finally:
        work.clock.time_to_learn = math.inf
    built = [entry for entry in work.cache.built[before:] if entry.parent.name in _BULKY]
    return outcome | {"checkpoints": built}


def predictions_of(dev: Development, cases: Array, raw: Array, *, calibrated: bool) -> Predictions:
    """Trials are compared with no offsets, which would hide whether one balances the classes."""
    options = Evaluation(calibration="temperature" if calibrated else "none")
    labels, groups = dev.labels[cases], dev.groups[cases]
    calibration = dev.target.objective.calibrate(raw, labels, options, groups=groups)
    return calibration.predictions(raw, labels, groups)


@dataclass(eq=False)
class Record:
    """A trial that has ended."""

    settings: Settings
    stage: str
    recipe: Recipe | None
    """The trial's recipe, or None if the settings made no valid one."""
    dev: Development
    seconds: float = 0.0
    error: str | None = None
    out_of_time: bool = False
    cut_short: bool = False
    """Whether the trial learnt for fewer steps than its settings say, so as to end in time."""
    rows: Sequence[int] = ()
    """The development cases that it scored."""
    raw: Sequence[Sequence[float]] = ()
    features: int = 0
    head: str = ""
    """The name of the trial's fitted head in the cache."""
    checkpoints: Sequence[Path] = ()
    """The bulky entries that it added to the cache."""
    _scores: dict[tuple[bytes, str], tuple[float, float]] = field(default_factory=dict)

    @cached_property
    def out_of_fold(self) -> tuple[Array, Array]:
        """`rows` and `raw`, as arrays."""
        return np.array(self.rows), np.array(self.raw)

    @property
    def preprocess(self) -> Preprocess:
        """The trial's options for reading images, mirroring aside."""
        assert self.recipe
        return self.recipe.preprocess.model_copy(update={"flips": False})

    def predictions(self, rows: Array, calibrated: bool = False) -> Predictions:
        """The trial's predictions for some of the cases that it scored."""
        cases, raw = (each[np.isin(self.rows, rows)] for each in self.out_of_fold)
        return predictions_of(self.dev, cases, raw, calibrated=calibrated)

    def score(self, metric: str) -> float:
        """The metric, on all the cases that the trial scored."""
        return self._measured(np.sort(self.rows), metric)[0]

    def losses(self, rows: Array, metric: str) -> tuple[float, float]:
        """The metric as a loss, and the smooth loss that breaks its ties."""
        value, smooth = self._measured(rows, metric)
        return self.dev.target.scorer.as_loss(metric, value) / self.unit, smooth

    @cached_property
    def unit(self) -> float:
        """The unit of the trial's losses, so that a search goes alike in metres and millimetres."""
        return self.dev.target.scorer.unit(self.dev.labels)

    @property
    def complexity(self) -> tuple[int, ...]:
        """Training, then networks to run, then components, then features."""
        assert self.recipe
        passes = len(self.recipe.backbone.parts()) * (1 + self.recipe.preprocess.flips)
        pieces = sum(hasattr(each, "kind") for each in self.recipe.classifier.walk())
        return bool(self.recipe.train.epochs), passes, pieces, self.features

    def _measured(self, rows: Array, metric: str) -> tuple[float, float]:
        if (name := (rows.tobytes(), metric)) not in self._scores:
            target = self.dev.target
            smooth = target.scorer.smooth_loss(self.predictions(rows, calibrated=True), metric)
            self._scores[name] = target.scorer.values(self.predictions(rows))[metric], smooth
        return self._scores[name]
