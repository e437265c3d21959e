"""Taking each recipe of an experiment from development rows to a saved model and its test."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from automed.arrays import Array
from automed.cache.decoding import shards
from automed.cache.shards import SHARD
from automed.cache.workspace import Workspace
from automed.data.splitting import Split, numbered_labels
from automed.evaluation.scoring import HEADLINE
from automed.experiment.cohort import Cohort
from automed.model.model import Model, Verdicts, save_model
from automed.pipeline.development import Development
from automed.pipeline.fit import Candidate, develop, learners_for
from automed.plugin.exhibits import Exhibit
from automed.progress import note
from automed.recipe.schema import Recipe
from automed.search.cost_model import CostModel
from automed.search.searcher import Searched, Searcher
from automed.search.workers import Workers
from automed.targets.base import Predictions
from automed.targets.classes import metrics
from automed.targets.classes.calibration import calibrate


@dataclass(frozen=True)
class Job:
    """One recipe on one division."""

    name: str | None
    """The variant's name, or None for the recipe itself."""
    recipe: Recipe
    split: Split
    dev: Development
    fold: int | None = None

    @property
    def test_rows(self) -> Array:
        """The rows that it is tested on."""
        return self.split.rows("test")


@dataclass(frozen=True)
class Outcome:
    """What a job gave."""

    job: Job
    recipe: Recipe
    """The recipe that was fitted: after a search, the winner."""
    folder: Path
    searched: Searched | None
    development: dict[str, Any]
    exhibits: Sequence[Exhibit]
    verdicts: Verdicts | None
    """Of the job's test rows."""
    seconds: float

    def model(self) -> Model:
        """The saved model."""
        return Model(self.folder, self.recipe.plugins, self.recipe.compute)


def execute(
    work: Workspace,
    cohort: Cohort,
    jobs: Sequence[Job],
    positive: int | None,
    workers: Workers,
    scratch: Path,
) -> list[Outcome]:
    """Run the jobs. Workers only fill the cache, so results are those of a serial run."""
    if workers.client:
        _spread(work, jobs, workers)
    outcomes = []
    for number, job in enumerate(jobs):
        if len(jobs) > 1:
            fold = "" if job.fold is None else f", outer fold {job.fold + 1}"
            note(f"Running {'the recipe' if job.name is None else f'variant {job.name}'}{fold}")
        began, searched = work.clock.elapsed, None
        if job.recipe.optimizer.searches:
            to_come = sum(each.recipe.optimizer.searches for each in jobs[number:])
            ends_at = began + _seconds_left(work, job.recipe) / to_come
            searched = _search(work, job.recipe, job.dev, len(job.test_rows), ends_at, workers)
        candidate = develop(work, searched.best if searched else job.recipe, job.dev)
        outcome = _finish(work, cohort, job, candidate, positive, scratch / str(number))
        shown = [*outcome.exhibits, *(searched.exhibits if searched else ())]
        seconds = work.clock.elapsed - began
        outcomes.append(replace(outcome, searched=searched, exhibits=shown, seconds=seconds))
    return outcomes


def pooled(outcomes: Sequence[Outcome], cohort: Cohort) -> tuple[Array, Predictions]:
    """The test rows of one recipe's outcomes, in order, and what was said of them."""
    tested = [(each.job, each.verdicts) for each in outcomes if each.verdicts]
    rows = np.concatenate([job.test_rows for job, _ in tested])
    predictions = Predictions(
        numbered_labels(cohort.dataset)[rows],
        np.concatenate([verdicts.probabilities for _, verdicts in tested]),
        np.concatenate([verdicts.predicted for _, verdicts in tested]),
        tested[0][0].split.groups[rows],
    )
    return np.sort(rows), predictions[np.argsort(rows)]


def _seconds_left(work: Workspace, recipe: Recipe) -> float:
    return 60 * (recipe.optimizer.minutes or math.inf) - work.clock.elapsed


def _search(
    work: Workspace, recipe: Recipe, dev: Development, tests: int, ends_at: float, workers: Workers
) -> Searched:
    return Searcher(work, recipe, dev, CostModel(work, dev, tests), workers, ends_at).run()


def _finish(
    work: Workspace, cohort: Cohort, job: Job, candidate: Candidate, positive: int | None, to: Path
) -> Outcome:
    """Calibrate and save the model. Only then, and through the saved model, score the test rows."""
    recipe, dev, classes = candidate.recipe, job.dev, cohort.dataset.classes
    labels = dev.labels[candidate.scored]
    calibration = calibrate(candidate.out_of_fold, labels, recipe.evaluation, positive)
    probabilities = calibration.predictions(candidate.out_of_fold, labels, labels).outputs
    scores = metrics.values(
        Predictions(labels, probabilities, calibration.decide(probabilities), labels)
    )
    development = {
        "n": len(labels),
        "folds": candidate.folds,
        "features": candidate.width,
        "selected": len(candidate.columns),
        **{name: round(scores[name], 6) for name in (*HEADLINE, "log_loss")},
    }
    thumbnails = cohort.thumbnails[job.split.rows("train", "validation")]
    about = {
        "classes": classes,
        "positive": None if positive is None else classes[positive],
        "synthetic": cohort.dataset.synthetic,
        "volumes": bool(np.median(thumbnails.shapes[:, 3]) > 1),
        "trained_on": np.bincount(dev.labels).tolist(),
        "development": development,
    }
    save_model(to, candidate, calibration, dev, thumbnails, about)
    shown = [each for learner in candidate.learners for each in learner.exhibits()]
    outcome = Outcome(job, recipe, to, None, development, shown + candidate.exhibits, None, 0.0)
    if not len(job.test_rows):
        return outcome
    model = outcome.model()
    features = model.cached_features(work, cohort.images[job.test_rows])
    return replace(outcome, verdicts=model.judge(features))


def _spread(work: Workspace, jobs: Sequence[Job], workers: Workers) -> None:
    """Have the workers embed shards, then take whole jobs. A search spreads its trials later."""
    workers.check(work, [job.recipe for job in jobs], jobs[0].dev)
    plain = [job for job in jobs if not job.recipe.optimizer.searches]
    pieces = []
    claimed: set[tuple[str, str]] = set()
    for job in plain:
        for part, learner in enumerate(learners_for(work, job.recipe, job.dev)):
            if not learner.learns:
                store, digests = learner.learned.store(False), job.dev.images.digests
                wanted = {(store.name, each) for each in store.missing(digests)} - claimed
                claimed |= wanted
                rows = [row for row, each in enumerate(digests) if (store.name, each) in wanted]
                few = (replace(job.dev, images=job.dev.images[s]) for s in shards(rows, SHARD))
                pieces += [(job.recipe, dev, part) for dev in few]
    workers.map(_embed_shard, work, pieces)
    workers.map(_develop, work, [(job.recipe, job.dev) for job in plain])


def _embed_shard(work: Workspace, recipe: Recipe, dev: Development, part: int) -> None:
    learners_for(work, recipe, dev)[part].features()


def _develop(work: Workspace, recipe: Recipe, dev: Development) -> None:
    develop(work, recipe, dev)
