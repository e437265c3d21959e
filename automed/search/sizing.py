"""Sizing a decoder's training to the time that is left, by timing its parts on this machine."""

import tempfile
from collections.abc import Callable
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

import numpy as np

from automed.cache.keys import key
from automed.cache.workspace import Workspace
from automed.cohort.development import Development
from automed.encoders.decoder_training import STEPS_TO_A_ROUND, DecoderTraining
from automed.encoders.devices import Runtime, full_float32, seeded
from automed.encoders.encoder import weights_of, write_weights
from automed.errors import TooShort
from automed.model.segmenter import Outline
from automed.pipeline.segmentation import planned, segmenter_of
from automed.plugin.backbone import Backbone
from automed.process.machine import cores
from automed.recipe.schema import Recipe
from automed.search.rates import timed, untrained_network
from automed.search.trials import trial_key

_BACKBONE_SHARE = 0.4
"""The share of the time that the backbone may take."""
_SECONDS_FOR_A_PICTURE = 0.075
"""The backbone's limit, so that ten a second can also be read, outlined and written."""
_MOST_AUGMENTATIONS, _LEAST_SLICES = 24, 16
_MOST_PASSES = 2000
"""The most passes over all the training pixels. Past that, a small study is learnt by heart."""
_LEAST_STEPS = 20
_REPORT_SECONDS, _EXAMPLES = 7.0, 8
_SCORING = 1.2
"""A trained model takes longer, since it has an outline to enlarge and to clean."""
_SECONDS_OF_TIMING = 2.0
_MARGIN = 0.96


def sized(
    work: Workspace, recipe: Recipe, dev: Development, *, ends_at: float, tests: int
) -> tuple[Recipe, float]:
    """The planned recipe that fills the time, and the seconds that its training may take.

    The choices are cached, so that a run which is started again goes on with the same plan.

    Args:
        work: The cache and the clock.
        recipe: A recipe with `optimizer.minutes`.
        dev: The cases to learn from.
        ends_at: The clock's `elapsed` by which the model must be tested and reported.
        tests: How many images will test it.
    """
    clock, minutes, name = work.clock, recipe.optimizer.minutes or 0, trial_key(recipe, dev)

    def chosen(what: str, choose: Callable[[], object]) -> float:
        return float(work.cache.value("search", key(name, tests, what), choose))

    given, seconds = recipe.decoder, chosen("seconds", lambda: ends_at - clock.elapsed)
    if planned(recipe, dev, seconds).decoder.uses_patches:
        backbones = [recipe.backbone, *recipe.optimizer.for_outlines]
        place = chosen("backbone", lambda: _count_fast_backbones(recipe, dev, seconds))
        recipe = recipe.model_copy(update={"backbone": backbones[int(place)]})
    recipe = planned(recipe, dev, seconds)
    models = max(round((60 * minutes - clock.elapsed) / max(seconds, 1)), 1)  # that share the time
    training = DecoderTraining(work, recipe, dev)
    per_image = chosen("testing", lambda: _test_seconds(training))
    ends_at -= _REPORT_SECONDS + (tests + _EXAMPLES) * per_image

    def augmented_slices() -> int:
        assert training.augmented and training.encoder
        own, network = training.augmented, training.encoder.network
        some = own.first(cores() * training.runtime.batch_for(network.size))
        each = timed(lambda: own.patches(some, network), _SECONDS_OF_TIMING) / len(some)
        most = _MOST_AUGMENTATIONS * len(training.tiles.items)
        return int(np.clip(_BACKBONE_SHARE * (ends_at - clock.elapsed) / each, _LEAST_SLICES, most))

    def steps() -> int:
        loop = training.loop()
        with seeded(0), full_float32():
            each = timed(lambda: loop.step(np.arange(loop.batch)), _SECONDS_OF_TIMING)
        count = _MARGIN * (ends_at - clock.elapsed) / each
        if count < _LEAST_STEPS:
            raise TooShort(minutes, minutes + models * (5 * _LEAST_STEPS - count) * each / 60)
        count = min(count, _MOST_PASSES * _tiles_in_all(training) / loop.batch)
        return int(count // STEPS_TO_A_ROUND * STEPS_TO_A_ROUND or count)

    if recipe.decoder.uses_patches and not given.views:
        training.decoder = training.decoder.changed(views=int(chosen("views", augmented_slices)))
    if training.augmented:  # before the time for learning is counted
        training.augmented.fill(training.augmented.first(training.decoder.views or 0))
    decoder = training.decoder.changed(steps=given.steps or int(chosen("steps", steps)))
    return recipe.model_copy(update={"decoder": decoder}), ends_at - clock.elapsed


def _count_fast_backbones(recipe: Recipe, dev: Development, seconds: float) -> int:
    """How many of the richer backbones are fast enough, also to see every slice in their time."""
    runtime = Runtime.choose(recipe.compute).exact
    most = min(_SECONDS_FOR_A_PICTURE, _BACKBONE_SHARE * seconds / dev.depths.sum())

    def is_fast(backbone: Backbone) -> bool:
        network = untrained_network(backbone, runtime)
        image = runtime.images([np.zeros((backbone.size, backbone.size, 1), np.uint8)])
        count, forward = 4 * cores(), lambda _: [network.features(image)]
        return timed(lambda: runtime.infer(forward, count, 1)) / count <= most

    with seeded(0):
        return len(list(takewhile(is_fast, recipe.optimizer.for_outlines)))


def _test_seconds(training: DecoderTraining) -> float:
    """The seconds for one image, from an untrained model on development cases of the usual size."""
    with tempfile.TemporaryDirectory() as folder:
        write_weights(weights := Path(folder, "weights"), weights_of(training.new_network()))
        model = segmenter_of(training, weights).in_float32()
        count = 1 if model.about["volumes"] else 2 * cores()
        by_size = np.argsort([np.prod(each.shape) for each in training.dev.masks], stable=True)
        samples = [training.dev.cases[at].samples[0] for at in by_size[len(by_size) // 2 :][:count]]

        def score(outline: Outline) -> object:
            return model.measured(replace(outline, labels=(truth := model.truth(outline))), truth)

        return _SCORING * timed(lambda: list(model.outline(samples, score))) / len(samples)


def _tiles_in_all(training: DecoderTraining) -> float:
    items, tile = training.tiles.items, training.decoder.tile
    shape = training.tiles.read(items[0].digest)[0].shape
    return len(items) * (max(np.prod(shape[-len(tile) :]) / np.prod(tile), 1) if tile else 1)
