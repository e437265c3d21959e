"""The two cached steps in which a network learns: pretraining and fine-tuning."""

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from automed.cache.decoding import PixelStore
from automed.cache.keys import key
from automed.cohort.cases import Case
from automed.cohort.development import Development
from automed.encoders import objectives
from automed.encoders.activations import Activations
from automed.encoders.devices import Runtime, seeded
from automed.encoders.embedding import images_of
from automed.encoders.encoder import Encoder, title_of
from automed.encoders.epochs import Loop
from automed.encoders.weights import WEIGHTS, WeightsStep, weights_of, write_weights
from automed.files.storage import read_json, write_json
from automed.plugin.exhibits import Curve, Exhibit, pack, unpack
from automed.plugin.network import Network
from automed.recipe.schema import Recipe

_VERSION = 2


class LearnedWeights(WeightsStep):
    """Weights that the development cases have shaped."""

    def __init__(
        self, start: WeightsStep, recipe: Recipe, dev: Development, runtime: Runtime
    ) -> None:
        self.recipe, self.dev, self.runtime = recipe, dev, runtime
        self.earlier = [*start.earlier, start]
        self.pixels = PixelStore(start.work.cache, start.backbone.size, recipe.preprocess)
        self.cases, options = self._inputs()
        images = [case.digests for case in self.cases]
        given = (recipe.seed, recipe.augment, self.pixels.name, runtime, images, dev.validation)
        name = key(_VERSION, self.step, start.key, given, options)
        super().__init__(start.work, start.backbone, start.outputs, name)

    @abstractmethod
    def _inputs(self) -> tuple[Sequence[Case], object]:
        """The step's cases, and the other settings that its result depends on."""

    def exhibits(self) -> list[Exhibit]:
        return unpack(read_json(self.file.with_name("exhibits.json")))

    def _begin(self) -> Encoder:
        with self.work.clock.step("read"):
            self.pixels.fill(images_of(self.cases))
        return Encoder(self.backbone, self.outputs, self.earlier[-1].file, self.runtime)

    def _store(
        self, draft: Path, network: Network, loop: Loop, exhibits: Sequence[Exhibit]
    ) -> None:
        write_weights(draft / WEIGHTS, weights_of(network))
        lines = dict(zip(("training", "validation"), zip(*loop.losses, strict=True), strict=True))
        curve = Curve(f"{loop.title}: {title_of(self.backbone)}", "epoch", "loss", lines)
        write_json(draft / "exhibits.json", pack([curve, *exhibits]))


class PretrainedWeights(LearnedWeights):
    """After learning from the images alone."""

    step = "pretraining"

    def _inputs(self) -> tuple[Sequence[Case], object]:
        folder = self.recipe.pretraining.unlabelled
        unlabelled = self.dev.unlabelled[folder] if folder else ()
        return [*self.dev.cases, *unlabelled], self.recipe.pretraining

    def _build(self, draft: Path) -> None:
        network, recipe, cases = self._begin().new_network(), self.recipe, self.cases
        validation = np.pad(self.dev.validation, (0, len(cases) - len(self.dev.cases)))
        with self.work.clock.step("pretrain"), seeded(recipe.seed, 1):
            objective = recipe.pretraining.objective(network)
            loop = objectives.pretraining_loop(
                objective,
                recipe,
                cases,
                validation=validation,
                pixels=self.pixels,
                runtime=self.runtime,
            )
            loop.run(recipe.seed, self.work.clock, draft / "resume")
            rows = loop.validation_rows[:: -(-len(loop.validation_rows) // 6)]
            samples = self.pixels.slices([cases[row].digests[0] for row in rows])
            examples = self.runtime.images([each[len(each) // 2] for each in samples])
            with torch.no_grad():
                exhibits = recipe.pretraining.exhibits(objective, examples)
        self._store(draft, network, loop, exhibits)


class FineTunedWeights(LearnedWeights):
    """After learning from the labels."""

    step = "training"

    def _inputs(self) -> tuple[Sequence[Case], object]:
        dev, pooling = self.dev, objectives.training_pooling(self.recipe, self.dev)
        return dev.cases, (self.recipe.train, pooling, dev.target.description(), dev.labels)

    def _build(self, draft: Path) -> None:
        before, recipe = self._begin(), self.recipe
        network = before.new_network()
        stored, stop = None, objectives.frozen_stages(network, recipe.train)
        # Where training images never change, the frozen stages need run only once.
        if stop and not (recipe.augment.active or recipe.train.components):
            activations = Activations(self.work, before, self.pixels, stop)
            stored = activations.rows if activations.fill(images_of(self.cases)) else None
        runtime = self.runtime.for_work(self.dev.workload * recipe.train.epochs, network.size)
        with self.work.clock.step("train"):
            loop = objectives.fine_tuning_loop(
                network, recipe, self.dev, pixels=self.pixels, runtime=runtime, stored=stored
            )
            loop.run(recipe.seed, self.work.clock, draft / "resume")
        self._store(draft, network, loop, ())
