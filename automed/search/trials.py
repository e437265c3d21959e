"""Running one trial, and judging trials against each other."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from automed.arrays import Array
from automed.cache.keys import key
from automed.cache.workspace import Workspace
from automed.encoders.devices import Runtime
from automed.errors import Diverged
from automed.pipeline import fit as pipeline
from automed.pipeline.development import Development
from automed.plugin.optimizer import Metric
from automed.plugin.probabilities import class_weights
from automed.plugin.space import Settings
from automed.recipe.schema import Evaluation, Recipe
from automed.targets.base import Predictions
from automed.targets.classes import metrics
from automed.targets.classes.calibration import calibrate


def trial_key(recipe: Recipe, dev: Development) -> str:
    """A digest of all that a trial's outcome depends on."""
    beside_the_point = ("title", "quick", "plugins", "data", "evaluation", "report")
    tables = {name: table for name, table in recipe if name not in beside_the_point}
    return key(pipeline, dev.key, tables, Runtime.choose(recipe.compute))


def attempt(work: Workspace, recipe: Recipe, dev: Development) -> dict[str, Any]:
    """A trial's outcome, as plain values. A failure is an outcome too, unless the disk fails."""
    began, before = time.monotonic(), len(work.cache.built)

    def run() -> dict[str, Any]:
        try:
            candidate = pipeline.develop(work, recipe, dev, trial=True)
        except Diverged as error:  # it would again, so this failure is cached
            return {"error": str(error), "seconds": time.monotonic() - began}
        return {
            "rows": candidate.scored,
            "probabilities": candidate.out_of_fold,
            "features": len(candidate.columns),
            "seconds": time.monotonic() - began,
        }

    try:
        outcome = work.cache.value("search", trial_key(recipe, dev), run)
    except OSError:
        raise
    except Exception as error:
        outcome = {"error": f"{type(error).__name__}: {error}", "seconds": time.monotonic() - began}
    bulky = ("pretraining", "activations", "training")
    built = [entry for entry in work.cache.built[before:] if entry.parent.name in bulky]
    return outcome | {"checkpoints": built}


@dataclass
class Record:
    """A trial that has ended."""

    settings: Settings
    stage: str
    recipe: Recipe | None
    """None if the settings made no valid recipe."""
    seconds: float = 0.0
    error: str | None = None
    rows: Sequence[int] = ()
    probabilities: Sequence[Sequence[float]] = ()
    features: int = 0
    checkpoints: Sequence[Path] = ()
    _scores: dict[bytes, dict[str, float]] = field(default_factory=dict)

    def scores(self, dev: Development, rows: Array) -> dict[str, float]:
        """Its metrics on some of the rows that it scored."""
        if rows.tobytes() not in self._scores:
            chosen = np.isin(self.rows, rows)
            raw, labels = np.array(self.probabilities)[chosen], dev.labels[self.rows][chosen]
            predictions = Predictions(labels, raw, raw.argmax(axis=1), labels)
            calibrated = (
                calibrate(raw, labels, Evaluation(), None).predictions(raw, labels, labels).outputs
            )
            losses = -np.log(calibrated[np.arange(len(labels)), labels].clip(1e-12))
            self._scores[rows.tobytes()] = metrics.values(predictions) | {
                "calibrated": losses.mean(),
                "balanced": np.average(losses, weights=class_weights(labels)),
            }
        return self._scores[rows.tobytes()]

    def losses(self, dev: Development, rows: Array, metric: Metric) -> tuple[float, float]:
        """The metric as a loss, and the calibrated cross-entropy, which breaks ties."""
        scores = self.scores(dev, rows)
        loss = scores[metric] if metric == "log_loss" else 1 - scores[metric]
        return loss, float(scores["balanced" if metric == "balanced_accuracy" else "calibrated"])

    @property
    def complexity(self) -> tuple[int, ...]:
        """Training, then networks to run, then components, then features."""
        assert self.recipe
        passes = len(self.recipe.backbone.parts()) * (1 + self.recipe.preprocess.flips)
        pieces = sum(hasattr(each, "kind") for each in self.recipe.classifier.walk())
        return bool(self.recipe.train.epochs), passes, pieces, self.features


def common_rows(records: Sequence[Record]) -> Array:
    """The rows that all sound trials scored: the validation rows, once any has fine-tuned."""
    return np.sort(min((each.rows for each in records if not each.error), key=len, default=[]))


def winner(records: Sequence[Record], dev: Development, recipe: Recipe) -> Record | None:
    """The best trial. Frozen ones first meet each other, on the many rows that they scored."""
    sound = [each for each in records if not each.error]
    leagues = ([r for r in sound if len(r.rows) == n] for n in {len(r.rows) for r in sound})
    finalists = [_best(each, dev, recipe) for each in leagues]
    if len(finalists) > 1 and recipe.optimizer.prefer_simple:
        # They meet on the few rows that chose the fine-tuned one's epoch, so it must win clearly.
        return min(_near_ties(finalists, dev, recipe, errors=2), key=lambda tie: tie[0].complexity)[
            0
        ]
    return _best(finalists, dev, recipe) if finalists else None


def _best(records: Sequence[Record], dev: Development, recipe: Recipe) -> Record:
    if not recipe.optimizer.prefer_simple:
        rows = common_rows(records)
        return min(records, key=lambda each: each.losses(dev, rows, recipe.optimizer.metric))
    near = _near_ties(records, dev, recipe, errors=0.5)
    least = min(log_loss for _, log_loss in near)
    close = [(record, log_loss) for record, log_loss in near if log_loss <= 1.03 * least]
    return min(close, key=lambda tie: (tie[0].complexity, tie[1]))[0]


def _near_ties(
    records: Sequence[Record], dev: Development, recipe: Recipe, errors: float
) -> list[tuple[Record, float]]:
    """Those within so many standard errors, or one row, of the best, with their cross-entropy."""
    rows, metric = common_rows(records), recipe.optimizer.metric
    losses = [each.losses(dev, rows, metric) for each in records]
    best, counts = min(losses)[0], np.unique(dev.labels[rows], return_counts=True)[1]
    size = len(counts) ** 2 / (1 / counts).sum() if metric == "balanced_accuracy" else len(rows)
    band = max(errors * math.sqrt(max(best * (1 - best), 1 / size) / size), 1.001 / size)
    return [(r, its[1]) for r, its in zip(records, losses, strict=True) if its[0] <= best + band]
