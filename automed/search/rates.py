"""How fast this machine reads, embeds and trains, from a few timed steps."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from itertools import count

import numpy as np
import torch

from automed.arrays import Array
from automed.cache.keys import key
from automed.encoders import forward, training
from automed.encoders.devices import Runtime, seeded
from automed.encoders.embedding import images_of
from automed.encoders.plan import EncoderPlan
from automed.imaging.preprocessing import prepare
from automed.imaging.reading import read_sample
from automed.ingest.manifest import Sample
from automed.pipeline.patch_pooling import Examples, localiser_loop, pooling_task
from automed.plugin.backbone import Backbone
from automed.plugin.network import Network
from automed.plugin.patches import Patches
from automed.process.machine import cores
from automed.recipe.loading import without_search

_TRAINING_ROWS = 16
_TIMED_STEPS = 4
_MOST_READS = 400
_USUAL_PASSES = 10
"""The passes over the cases, for a pooling that gives no count of its steps."""


class _Measured(Exception):
    """Ends a pooling's fit as soon as its whole length can be told, in seconds."""


class Rates:
    """Seconds for one image or volume. Each is measured once, with no download."""

    def __init__(self) -> None:
        self._measured: dict[str, float] = {}

    def reading(self, plan: EncoderPlan) -> float:
        """The seconds to decode and resize an image."""
        images, options = images_of(plan.dev.cases), plan.recipe.preprocess

        def read(sample: Sample) -> Array:
            return prepare(read_sample(sample, options).slices, 160, options)

        def measure() -> float:
            samples = images.samples[:: -(-len(images) // 3)]
            return (timed(lambda: list(map(read, samples))) / len(samples) + 0.002) / cores()

        return self._once(key("read", options.reading), measure)

    def embedding(self, plan: EncoderPlan, runtime: Runtime) -> float:
        """The seconds for the features of an image or volume."""

        def measure() -> float:
            network = _network(plan)
            slices = [np.full((1, network.size, network.size, 1), 128, np.uint8)]
            slices *= runtime.batch_for(network.size) * cores()
            embed = forward.embed_with_patches if plan.patches else forward.embed
            return timed(lambda: embed(network, slices, runtime)) / len(slices)

        seconds = self._by_area(plan, (runtime.precision, plan.patches), measure)
        return seconds * plan.dev.slices(plan.recipe.preprocess)

    def pretraining(self, plan: EncoderPlan) -> float:
        """The seconds of pretraining, for one epoch."""
        recipe, dev = plan.recipe, plan.dev

        def measure() -> float:
            rows = _examples(plan, recipe.pretraining.batch)
            loop = training.pretraining_loop(
                recipe.pretraining.objective(_network(plan)),
                recipe,
                dev.cases,
                validation=dev.validation,
                pixels=plan.pixels,
                runtime=plan.runtime,
            )
            return timed(lambda: loop.step(rows)) / len(images_of([dev.cases[r] for r in rows]))

        return self._once(key(plan.backbone, recipe.pretraining), measure)

    def fine_tuning(self, plan: EncoderPlan) -> float:
        """The seconds for one epoch, with the frozen stages' output at hand if it can be stored."""
        options, augments = plan.recipe.train, plan.recipe.augment.active

        def measure() -> float:
            network, rows = _network(plan), _examples(plan, options.batch)
            digests = images_of([plan.dev.cases[row] for row in rows]).digests
            stop = training.frozen_stages(network, options)
            frozen = forward.run_frozen(network, plan.pixels.slices(digests), stop, plan.runtime)
            stored = dict(zip(digests, frozen, strict=True))
            loop = training.fine_tuning_loop(
                network,
                without_search(plan.recipe, {"train.components": 0, "train.learning_rate": 1e-9}),
                plan.dev,
                pixels=plan.pixels,
                runtime=replace(plan.runtime, openvino=False),  # too slow to compile for a timing
                stored=None if augments else lambda wanted: [stored[each] for each in wanted],
            )
            return timed(lambda: loop.step(rows)) / len(digests)

        name = key(plan.backbone, options.stages, augments, min(options.batch, _TRAINING_ROWS))
        return self._once(name, measure)

    def pooling(self, plan: EncoderPlan) -> float:
        """The seconds to learn to pool all the development cases' patches, timed on random ones."""
        recipe, dev = plan.recipe, plan.dev

        def measure() -> float:
            layout, rng = _network(plan).patch_layout, np.random.default_rng(0)
            image = rng.integers(-50, 50, (1, *layout.shape), np.int8)
            bag, reads = [image] * round(dev.slices_in_a_case(recipe.preprocess)), count(1)
            everyone, began = np.arange(len(dev.cases)), time.perf_counter()

            def read(case: int) -> Array:
                if next(reads) > _MOST_READS:
                    passes = _USUAL_PASSES * len(everyone) / _MOST_READS
                    raise _Measured(passes * (time.perf_counter() - began))
                return Patches.of_bytes(np.copy, [bag])[0]

            def schedule(steps: int) -> Iterator[float]:
                yield 0.5
                times = [time.perf_counter()]
                for _ in range(_TIMED_STEPS):
                    yield 0.5
                    times.append(time.perf_counter())
                raise _Measured(steps * float(np.median(np.diff(times))))

            bags, folds = Patches(read, range(len(everyone))), dev.folds(recipe)
            task = pooling_task(plan.work, dev, bags, cases=everyone, seed=0, folds=folds)
            try:
                recipe.pooling.fit(replace(task, schedule=schedule))
            except _Measured as measured:
                return float(measured.args[0])
            return time.perf_counter() - began

        return self._by_area(plan, (recipe.pooling, recipe.preprocess.slices), measure)

    def localising(self, plan: EncoderPlan) -> float:
        """The seconds to teach a decoder the lesion in all folds and outline development cases."""
        decoder, folds = plan.recipe.decoder.for_pooling(), plan.recipe.split.folds
        assert decoder.steps and decoder.batch
        batch = decoder.batch

        def measure() -> float:
            shape = (batch, *_network(plan).patch_layout.shape)
            patches = torch.randint(-50, 50, shape, dtype=torch.int8)
            shares = torch.ones_like(patches[:, None, ..., 0])
            examples = Examples(patches, shares, np.ones((folds, batch), bool))
            loop = localiser_loop(decoder, examples, seed=0)
            return min(timed(lambda: loop.step(np.arange(batch))) for _ in range(2))

        slices = len(plan.dev.cases) * plan.dev.slices_in_a_case(plan.recipe.preprocess)
        steps = decoder.steps + slices / (folds * batch)
        return steps * self._by_area(plan, (decoder, folds), measure)

    def _by_area(self, plan: EncoderPlan, given: object, measure: Callable[[], float]) -> float:
        """A backbone is timed at one size, and scaled by area to others."""
        name, area = key(plan.backbone.table() | {"size": None}, given), plan.backbone.size**2
        return area * self._once(name, lambda: measure() / area)

    def _once(self, name: str, measure: Callable[[], float]) -> float:
        if name not in self._measured:
            with seeded(0):
                self._measured[name] = measure()
        return self._measured[name]


@cache
def seconds_per_operation() -> float:
    """The seconds for one operation in the arithmetic of classifiers."""
    matrix = np.ones((600, 600))
    return 3 * timed(lambda: matrix @ matrix) / (2 * 600**3)


def _examples(plan: EncoderPlan, batch: int) -> Array:
    wanted = min(batch, _TRAINING_ROWS) / plan.dev.slices_in_a_case(plan.recipe.preprocess)
    rows = np.flatnonzero(~plan.dev.validation)[: max(round(wanted), 2)]
    plan.pixels.fill(images_of([plan.dev.cases[row] for row in rows]))
    return rows


def _network(plan: EncoderPlan) -> Network:
    return untrained_network(plan.backbone, plan.runtime, plan.dev.target.objective.outputs)


def untrained_network(backbone: Backbone, runtime: Runtime, outputs: int = 1) -> Network:
    """The network without its weights, which is as fast and needs no download."""
    return runtime.place(Network(backbone.build(outputs, False), backbone.size, outputs).eval())


def timed(work: Callable[[], object], least: float = 0) -> float:
    """The mean seconds of a call, over at `least` so many seconds, after one that warms up."""
    work()
    began, calls = time.perf_counter(), 0
    while not calls or time.perf_counter() - began < least:
        work()
        calls += 1
    return (time.perf_counter() - began) / calls
