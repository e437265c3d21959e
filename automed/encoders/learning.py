"""One backbone's way through pretraining and fine-tuning, each a cached step."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import safetensors.torch
import torch
from torch import Tensor

from automed.arrays import Array
from automed.cache.decoding import Images, PixelStore
from automed.cache.keys import key
from automed.cache.workspace import Workspace
from automed.encoders import forward as embedding
from automed.encoders import objectives as training
from automed.encoders.devices import Runtime, seeded
from automed.encoders.embedding import Extractor, StoredFronts
from automed.encoders.epochs import Loop, weights_of, write_weights
from automed.pipeline.development import Development
from automed.plugin.backbone import Backbone
from automed.plugin.exhibits import Curve, Exhibit, pack, unpack
from automed.plugin.network import Network
from automed.recipe.schema import Recipe
from automed.storage import read_json, write_json

WEIGHTS = "weights.safetensors"


def build_network(
    backbone: Backbone, classes: int, seed: int, weights: Path | None = None
) -> Network:
    """The backbone's network: with its own first weights, or with saved ones."""
    with seeded(seed):
        network = Network(backbone.build(classes, weights is None), backbone.size, classes)
    if weights:
        network.load_state_dict(safetensors.torch.load_file(weights))
    return network.eval()


def title_of(backbone: Backbone) -> str:
    """What progress lines call a backbone."""
    return f"{backbone.name} at {backbone.size} px"


class Learner:
    """Gives one backbone's learned network and its features, doing only what is not cached."""

    def __init__(self, work: Workspace, recipe: Recipe, backbone: Backbone, dev: Development):
        self.work, self.recipe, self.backbone, self.dev = work, recipe, backbone, dev
        views = len(dev.labels) * dev.views
        self.runtime = Runtime.choose(recipe.compute).for_work(views, backbone.size)
        self.pixels = PixelStore(work.cache, backbone.size, recipe.preprocess)
        self.initial = key(backbone, dev.classes, recipe.seed)
        shared = key(training, self.initial, recipe.augment, self.pixels.name, self.runtime)
        self.pretraining_key = recipe.pretraining.epochs and key(
            shared, recipe.pretraining, self.pretraining_images.digests, dev.validation
        )
        self.training_key = recipe.train.epochs and key(
            shared, self.pretraining_key, recipe.train, dev.images.digests, dev.labels,
            dev.validation,
        )  # fmt: skip

    @property
    def front_key(self) -> str:
        """The same for learners whose frozen stages give the same output."""
        return key(self.initial, self.pixels.name, self.pretraining_key, self.recipe.train.stages)

    @property
    def learns(self) -> bool:
        """Whether the network differs from the backbone's first one."""
        return bool(self.pretraining_key or self.training_key)

    @property
    def pretraining_images(self) -> Images:
        """The development images, then any extra ones."""
        folder = self.recipe.pretraining.unlabelled
        return self.dev.images + (self.dev.unlabelled[folder] if folder else Images())

    @cached_property
    def learned(self) -> Extractor:
        """The network after all its learning."""
        return self._extractor(self._trained or self._pretrained)

    @property
    def weights(self) -> Path:
        """The file of its weights. A model copies it, which spares building the network."""

        def build(draft: Path) -> None:
            write_weights(draft / WEIGHTS, weights_of(self.learned.network()))

        entry, name = self._trained or self._pretrained, key(training, self.initial)
        return (entry or self.work.cache.entry("weights", name, build)) / WEIGHTS

    def inputs(self, trial: bool) -> Array:
        """What the classifier is given for the development rows: features, or class scores.

        A trial keeps just this of what it learned, so that its checkpoints can go.
        """
        if not (trial and self.learns):
            return self._inputs(keep=True)

        def build(draft: Path) -> None:
            inputs = self._inputs(keep=False)
            column = pa.FixedSizeListArray.from_arrays(inputs.ravel(), inputs.shape[1])
            pq.write_table(pa.table({"features": column}), draft / "features.parquet")

        file = self.work.cache.entry("features", self.trial_key, build) / "features.parquet"
        values = pq.read_table(file)["features"].combine_chunks().flatten()
        return values.to_numpy().reshape(len(self.dev.labels), -1)

    @property
    def trial_key(self) -> str:
        """The key of what `inputs` keeps for a trial."""
        options = self.recipe.preprocess.flips, self.recipe.classifier.uses_head
        return key(embedding, self.pretraining_key, self.training_key, options)

    def features(self, keep: bool = True) -> Array:
        """The development rows' features."""
        images, flips = self.dev.images, self.recipe.preprocess.flips
        needed = not keep or self.learned.store(False).missing(images.digests)
        fronts = self._fronts if needed and self.training_key else None
        return self.learned.features(images, flips, fronts, keep)

    def exhibits(self) -> list[Exhibit]:
        """The loss curves, and whatever the pretraining shows."""
        entries = filter(None, (self._pretrained, self._trained))
        return [each for entry in entries for each in unpack(read_json(entry / "exhibits.json"))]

    def _inputs(self, keep: bool) -> Array:
        features = self.features(keep)
        if self.recipe.classifier.uses_head:
            return embedding.head_scores(self.learned.network(), features)
        return features

    def _load(self, entry: Path | None) -> Network:
        weights = entry / WEIGHTS if entry else None
        network = build_network(self.backbone, self.dev.classes, self.recipe.seed, weights)
        return self.runtime.place(network)

    def _extractor(self, entry: Path | None) -> Extractor:
        identity = key(self.initial, entry and self.work.cache.digest(entry))
        network: Callable[[], Network] = cache(lambda: self._load(entry))
        title = title_of(self.backbone)
        return Extractor(self.work, identity, network, self.pixels, self.runtime, title)

    @cached_property
    def _pretrained(self) -> Path | None:
        if not self.pretraining_key:
            return None
        return self.work.cache.entry("pretraining", self.pretraining_key, self._pretrain)

    @cached_property
    def _trained(self) -> Path | None:
        if not self.training_key:
            return None
        return self.work.cache.entry("training", self.training_key, self._train)

    @cached_property
    def _fronts(self) -> StoredFronts | None:
        """Where training images never change, the frozen stages need run only once."""
        if self.recipe.augment.active or self.recipe.train.components:
            return None
        before = self._extractor(self._pretrained)
        stop = training.frozen_stages(before.network(), self.recipe.train)
        return before.fronts(self.dev.images, stop) if stop else None

    def _pretrain(self, draft: Path) -> None:
        images, network = self.pretraining_images, self._load(None)
        with self.work.clock.step("read"):
            self.pixels.fill(images)
        validation = np.pad(self.dev.validation, (0, len(images) - len(self.dev.images)))
        with self.work.clock.step("pretrain"), seeded(self.recipe.seed, 1):
            objective = self.recipe.pretraining.objective(network)
            loop = training.pretraining_loop(
                objective, self.recipe, images.digests, validation, self.pixels, self.runtime
            )
            loop.run(self.recipe.seed, self.work.clock, draft / "resume")
            rows = loop.validation_rows[:: -(-len(loop.validation_rows) // 6)]
            examples = [views[len(views) // 2] for views in self.pixels.views(images[rows].digests)]
            with torch.no_grad():
                shown = self.recipe.pretraining.exhibits(objective, self.runtime.images(examples))
        self._store(draft, network, loop, shown)

    def _train(self, draft: Path) -> None:
        network, fronts = self._load(self._pretrained), self._fronts
        with self.work.clock.step("read"):
            self.pixels.fill(self.dev.images)

        def stored(digests: Sequence[str]) -> tuple[Tensor, Tensor, list[int]]:
            assert fronts
            return embedding.restore_front(fronts.read(digests, "hidden", "tapped"), self.runtime)

        with self.work.clock.step("train"):
            loop = training.fine_tuning_loop(
                network,
                self.recipe,
                self.dev,
                self.pixels,
                self.runtime,
                stored if fronts else None,
            )
            loop.run(self.recipe.seed, self.work.clock, draft / "resume")
        self._store(draft, network, loop, ())

    def _store(self, draft: Path, network: Network, loop: Loop, shown: Sequence[Exhibit]) -> None:
        write_weights(draft / WEIGHTS, weights_of(network))
        lines = dict(zip(("training", "validation"), zip(*loop.losses, strict=True), strict=True))
        curve = Curve(f"{loop.title}: {title_of(self.backbone)}", "epoch", "loss", lines)
        write_json(draft / "exhibits.json", pack([curve, *shown]))
