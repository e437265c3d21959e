"""The steps from one backbone to the development cases' features, and which are still to do."""

from collections.abc import Iterator
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

from automed.cache.decoding import PixelStore
from automed.cache.keys import key
from automed.cache.workspace import Workspace
from automed.cohort.development import Development
from automed.encoders.activations import Activations
from automed.encoders.devices import Runtime
from automed.encoders.embedding import Bags, Embedder, images_of
from automed.encoders.encoder import Encoder, FrozenWeights, InitialWeights, WeightsStep
from automed.encoders.training import FineTunedWeights, PretrainedWeights
from automed.plugin.backbone import Backbone
from automed.plugin.exhibits import Exhibit
from automed.recipe.schema import Recipe


class Pending(NamedTuple):
    """A step that the cache does not hold."""

    step: str
    key: str
    images: int
    """How many images or volumes it has to get through."""


class EncoderPlan:
    """One backbone's way through pretraining, fine-tuning and embedding."""

    def __init__(self, work: Workspace, recipe: Recipe, backbone: Backbone, dev: Development):
        self.work, self.recipe, self.backbone, self.dev = work, recipe, backbone, dev
        self.runtime = Runtime.choose(recipe.compute).for_work(dev.workload, backbone.size)
        self.pixels = PixelStore(work.cache, backbone.size, recipe.preprocess)
        self.patches = recipe.uses_patches or (dev.keeps_patches and not recipe.trains)
        self.weights: WeightsStep = (
            InitialWeights(work, backbone, dev.target.objective.outputs, recipe.seed)
            if recipe.trains
            else FrozenWeights(work, backbone, recipe.seed)
        )
        if recipe.pretraining.epochs:
            self.weights = PretrainedWeights(self.weights, recipe, dev, self.runtime)
        if recipe.train.epochs:
            self.weights = FineTunedWeights(self.weights, recipe, dev, self.runtime)
        self.steps = [*self.weights.earlier, self.weights]

    @classmethod
    def for_recipe(cls, work: Workspace, recipe: Recipe, dev: Development) -> "list[EncoderPlan]":
        """A plan for each part of the recipe's backbone or, in an ensemble, of each member's."""
        members = dev.settled(recipe).members
        return [cls(work, each, part, dev) for each in members for part in each.backbone.parts()]

    @cached_property
    def encoder(self) -> Encoder:
        """The network after all its learning."""
        return self.weights.encoder(self.runtime, self.recipe.preprocess.flips)

    @property
    def name(self) -> str:
        """A key that is equal for plans that end in the same encoder."""
        return key(self.weights.key, self.recipe.preprocess.flips)

    def bags(self, trial: bool) -> Bags:
        """The development cases' features."""
        return self.embedder(trial).bags(self.dev.cases, self._keeps(trial))

    def _keeps(self, trial: bool) -> bool:
        """No other trial could share the features of one that is judged by its network's head."""
        return self.patches or not (trial and self.recipe.classifier.uses_head)

    def embedder(self, trial: bool) -> Embedder:
        """A trial remembers the digest of its weights, so that their features outlive them."""
        if trial and self.recipe.trains:
            cache = self.work.cache
            digest = cache.value("search", self._memo, lambda: self.encoder.identities[-1])
        else:
            digest = self.encoder.identities[-1]
        return Embedder(
            self.work,
            encoder=lambda: self.encoder,
            identity=digest,
            pixels=self.pixels,
            runtime=self.runtime,
            flips=self.recipe.preprocess.flips,
            patches=self.patches,
        )

    @property
    def _memo(self) -> str:
        return key("digest of", self.weights.key)

    def pending(self, trial: bool) -> Iterator[Pending]:
        """The work that `bags` would have to do. Asking builds no network."""
        images = images_of(self.dev.cases)
        known = self.weights.is_cached or (trial and self.work.cache.has("search", self._memo))
        lacking = 0
        for mirrored in (False, True)[: 1 + self.recipe.preprocess.flips]:
            name = key(self.weights.key, self.pixels.name, mirrored, self._keeps(trial))
            missing = self.embedder(trial).missing(images.digests, mirrored) if known else None
            if count := len(images.digests if missing is None else missing):
                yield Pending("features", name, count)
            lacking += count
        if lacking:
            yield Pending("pixels", self.pixels.name, len(self.pixels.missing(images.digests)))
        if lacking or not trial:
            for step in takewhile(lambda each: not each.is_cached, reversed(self.steps)):
                yield Pending(step.step, step.key, len(images_of(step.cases)))

    def checkpoints(self) -> set[str]:
        """The names of the cache's entries that its weights rest on."""
        names = {step.key for step in self.steps}
        if self.weights.earlier and (start := self.weights.earlier[-1]).is_cached:
            before = start.encoder(self.runtime)
            names |= {each.name for each in Activations.stored(self.work, before, self.pixels)}
        return names

    def exhibits(self) -> list[Exhibit]:
        """The loss curves, and whatever the pretraining shows."""
        return [each for step in self.steps for each in step.exhibits()]
