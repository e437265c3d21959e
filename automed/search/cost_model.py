"""How long a recipe takes on this machine, from a few timed steps."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial

import numpy as np
from torch import Tensor

from automed.arrays import Array
from automed.cache.keys import key
from automed.cache.workspace import Workspace
from automed.data.preprocessing import prepare
from automed.data.readers import read_sample
from automed.encoders import forward as embedding
from automed.encoders import objectives as training
from automed.encoders.devices import Runtime, seeded
from automed.encoders.learning import Learner
from automed.errors import AutomedError
from automed.machine import cores
from automed.pipeline.development import Development
from automed.pipeline.fit import learners_for
from automed.plugin.classifier import Classifier
from automed.plugin.network import Network
from automed.plugin.optimizer import Cost
from automed.plugin.space import Space
from automed.recipe.data import Preprocess
from automed.recipe.loading import without_search
from automed.recipe.schema import Recipe

_TRAINING_ROWS = 8
_MARGIN = 1.1
_REPORT_SECONDS = 6.0
_SECONDS_TO_SAVE_A_NETWORK = 3.0


class CostModel:
    """Estimates seconds. Of the test rows it knows only how many there are."""

    def __init__(self, work: Workspace, dev: Development, test_rows: int) -> None:
        self.work, self.dev, self.test_rows = work, dev, test_rows
        self._rates: dict[str, float] = {}
        self._counted: set[str] = set()

    def cost(self, trial: Recipe, final: Recipe) -> Cost:
        """To try one recipe, and then to finish with another if it wins."""
        in_trial, in_final = self._steps(trial), self._steps(final)
        remaining = sum(seconds for name, seconds in in_final.items() if name not in in_trial)
        for learner in learners_for(self.work, final, self.dev):
            if learner.learns:  # a trial keeps no features for the saved model
                passes = len(self.dev.images) * (1 + final.preprocess.flips)
                remaining += passes * self._forward(learner, learner.runtime)
        trying = sum(in_trial.values()) + self._classifying(trial)
        return Cost(trying, remaining + self._testing(final) + _REPORT_SECONDS)

    def whole(self, recipe: Recipe) -> float:
        """The networks' share of a run, less what recipes asked about before will have done."""
        if not recipe.optimizer.searches:
            steps = self._steps(recipe)
            fresh = [seconds for name, seconds in steps.items() if name not in self._counted]
            self._counted.update(steps)
            return sum(fresh) + self._testing(recipe) if any(fresh) else 0.0
        options, space = recipe.optimizer, Space(recipe.optimizer.space)
        trials = options.most_trials()
        budget = 60 * (options.minutes or np.inf)
        if not trials:
            return budget
        rng, valid = np.random.default_rng(0), []
        for settings in (
            space.settings([0.5] * len(space)),
            *(space.sample(rng) for _ in range(20)),
        ):
            with suppress(AutomedError):  # settings that make no recipe take no time
                valid.append((without_search(recipe, settings, dict(options.trial)), settings))
        if not valid:
            return 0.0
        trial, typical = valid[0]
        steps, other = self._steps(trial), self._steps(valid[-1][0])
        shared = sum(seconds for name, seconds in steps.items() if name in other)
        each = sum(steps.values()) - shared + self._classifying(trial)
        final = self.cost(trial, without_search(recipe, typical)).finish
        return min(budget, shared + trials * each + final)

    def _steps(self, recipe: Recipe) -> dict[str, float]:
        """The seconds of each step that is not in the cache, by its key."""
        steps, store, images = {}, self.work.cache, self.dev.images
        for learner in learners_for(self.work, recipe, self.dev):
            lacking = {}
            if learner.learns:
                name = learner.training_key or learner.pretraining_key
                step = "training" if learner.training_key else "pretraining"
                if store.has(step, str(name)) or store.has("features", learner.trial_key):
                    continue
            for mirrored in (False, True)[: 1 + recipe.preprocess.flips]:
                if learner.learns:
                    lacking[key(learner.trial_key, mirrored)] = len(images)
                elif missing := (kept := learner.learned.store(mirrored)).missing(images.digests):
                    lacking[kept.name] = len(missing)
            for name, rows in lacking.items():
                steps[name] = rows * self._forward(learner, learner.runtime)
            if lacking and (unread := len(learner.pixels.missing(images.digests))):
                steps[learner.pixels.name] = unread * self._rate("read", self._time_reading)
            # A validation pass costs about a third of a training pass.
            passes = len(images) - 2 / 3 * self.dev.validation.sum()
            if learner.pretraining_key and not store.has("pretraining", learner.pretraining_key):
                extra = len(learner.pretraining_images) - len(images)
                rate = self._rate(learner.pretraining_key, partial(self._time_pretraining, learner))
                steps[learner.pretraining_key] = (passes + extra) * recipe.pretraining.epochs * rate
            if learner.training_key:
                name = key(learner.initial, recipe.train.stages, recipe.augment.active,
                           min(recipe.train.batch, _TRAINING_ROWS))  # fmt: skip
                rate = self._rate(name, partial(self._time_training, learner))
                steps[learner.training_key] = passes * recipe.train.epochs * rate
        return steps

    def _testing(self, recipe: Recipe) -> float:
        rows = self.test_rows * (1 + recipe.preprocess.flips) * _MARGIN
        return sum(
            rows * self._forward(learner, learner.runtime.exact) + _SECONDS_TO_SAVE_A_NETWORK
            for learner in learners_for(self.work, recipe, self.dev)
        )

    def _classifying(self, recipe: Recipe) -> float:
        """A rough allowance: a few kernel decompositions for each fold of each classifier."""
        fits = sum(isinstance(each, Classifier) for each in recipe.classifier.walk())
        fits *= recipe.split.folds ** (1 + recipe.selector.in_folds)
        operations = min(len(self.dev.labels), 5000) ** 3
        return fits * (0.1 + operations * _seconds_per_operation())

    def _rate(self, name: str, measure: Callable[[], float]) -> float:
        if name not in self._rates:
            with seeded(0):
                self._rates[name] = measure()
        return self._rates[name]

    def _forward(self, learner: Learner, runtime: Runtime) -> float:
        """Seconds for a sample. A backbone is timed at one size, and scaled by area to others."""
        area = learner.backbone.size**2

        def measure() -> float:
            network = _unloaded(learner)
            views = [np.full((1, network.size, network.size, 1), 128, np.uint8)]
            views *= runtime.batch_for(network.size) * cores()
            return _timed(lambda: embedding.embed(network, views, runtime)) / len(views) / area

        name = key(learner.backbone.table() | {"size": None}, runtime.precision)
        return self._rate(name, measure) * area * self.dev.views

    def _time_reading(self) -> float:
        samples = self.dev.images.samples[:: -(-len(self.dev.images) // 3)]
        seconds = _timed(
            lambda: [
                prepare(read_sample(s, Preprocess()).views, 224, Preprocess()) for s in samples
            ]
        )
        return (seconds / len(samples) + 0.002) / cores()

    def _examples(self, learner: Learner, batch: int) -> Array:
        rows = np.flatnonzero(~self.dev.validation)[: min(batch, _TRAINING_ROWS)]
        learner.pixels.fill(self.dev.images[rows])
        return rows

    def _time_pretraining(self, learner: Learner) -> float:
        recipe, dev = learner.recipe, self.dev
        rows = self._examples(learner, recipe.pretraining.batch)
        objective = recipe.pretraining.objective(_unloaded(learner))
        loop = training.pretraining_loop(
            objective, recipe, dev.images.digests, dev.validation, learner.pixels, learner.runtime
        )
        return _timed(lambda: loop.step(rows)) / len(rows)

    def _time_training(self, learner: Learner) -> float:
        options, network, runtime = learner.recipe.train, _unloaded(learner), learner.runtime
        rows, stop = (
            self._examples(learner, options.batch),
            training.frozen_stages(network, options),
        )
        samples = learner.pixels.views(self.dev.images[rows].digests)
        fronts = embedding.run_front(network, samples, stop, runtime)

        def stored(digests: Sequence[str]) -> tuple[Tensor, Tensor, list[int]]:
            return embedding.restore_front(fronts[: len(digests)], runtime)

        recipe = without_search(
            learner.recipe, {"train.components": 0, "train.learning_rate": 1e-9}
        )
        given = None if recipe.augment.active else stored
        loop = training.fine_tuning_loop(network, recipe, self.dev, learner.pixels, runtime, given)
        return _timed(lambda: loop.step(rows)) / len(rows)


def _unloaded(learner: Learner) -> Network:
    """The network without its weights, so that an estimate needs no download."""
    backbone, classes = learner.backbone, learner.dev.classes
    network = Network(backbone.build(classes, False), backbone.size, classes)
    return learner.runtime.place(network.eval())


def _timed(work: Callable[[], object]) -> float:
    work()  # the first pass sets up kernels
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


@cache
def _seconds_per_operation() -> float:
    matrix = np.ones((600, 600))
    return 3 * _timed(lambda: matrix @ matrix) / (2 * 600**3)
