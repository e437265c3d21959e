"""The two cached steps in which a network learns: pretraining and fine-tuning."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from automed.arrays import Array
from automed.cache.decoding import PixelStore
from automed.cache.keys import key
from automed.cache.shards import Row
from automed.cohort.cases import Case
from automed.cohort.development import Development
from automed.encoders.activations import Activations
from automed.encoders.augmentation import PcaReconstruction, augment
from automed.encoders.compiling import fastest
from automed.encoders.devices import Runtime, seeded
from automed.encoders.embedding import images_of
from automed.encoders.encoder import (
    WEIGHTS,
    Encoder,
    WeightsStep,
    title_of,
    weights_of,
    write_weights,
)
from automed.encoders.epochs import Loop
from automed.encoders.forward import frozen_pass, restore_activations
from automed.files.storage import read_json, write_json
from automed.plugin.exhibits import Curve, Exhibit, pack, unpack
from automed.plugin.network import Network
from automed.plugin.pooling import Pooling
from automed.recipe.schema import Recipe, Train

_VERSION = 2
StoredActivations = Callable[[Sequence[str]], list[Row]]
"""From digests to what the frozen stages give for those samples."""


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

    def _starting_encoder(self) -> Encoder:
        with self.work.clock.step("read"):
            self.pixels.fill(images_of(self.cases))
        return self.earlier[-1].encoder(self.runtime)

    def _store(
        self, draft: Path, network: Network, loop: Loop, exhibits: Sequence[Exhibit]
    ) -> None:
        write_weights(draft / WEIGHTS, weights_of(network))
        lines = dict(zip(("training", "validation"), zip(*loop.losses, strict=True), strict=True))
        curve = Curve(f"{loop.title}: {title_of(self.backbone)}", "epoch", "loss", lines)
        write_json(draft / "exhibits.json", pack([curve, *exhibits]))


class PretrainedWeights(LearnedWeights):
    """The weights after learning from the images alone."""

    step = "pretraining"

    def _inputs(self) -> tuple[Sequence[Case], object]:
        folder = self.recipe.pretraining.unlabelled
        unlabelled = self.dev.unlabelled[folder] if folder else ()
        return [*self.dev.cases, *unlabelled], self.recipe.pretraining

    def _build(self, draft: Path) -> None:
        network, recipe, cases = self._starting_encoder().new_network(), self.recipe, self.cases
        validation = np.pad(self.dev.validation, (0, len(cases) - len(self.dev.cases)))
        with self.work.clock.step("pretrain"), seeded(recipe.seed, 1):
            objective = recipe.pretraining.objective(network)
            loop = pretraining_loop(
                objective,
                recipe,
                cases,
                validation=validation,
                pixels=self.pixels,
                runtime=self.runtime,
            )
            loop.run(recipe.seed, self.work.clock, draft / "resume")
            validated = [cases[row] for row in loop.validation_rows]
            examples = self.runtime.images(_middle_slices(validated, self.pixels, most=6))
            with torch.no_grad():
                exhibits = recipe.pretraining.exhibits(objective, examples)
        self._store(draft, network, loop, exhibits)


class FineTunedWeights(LearnedWeights):
    """The weights after learning from the labels."""

    step = "training"

    def _inputs(self) -> tuple[Sequence[Case], object]:
        dev, pooling = self.dev, training_pooling(self.recipe, self.dev)
        return dev.cases, (self.recipe.train, pooling, dev.target.description(), dev.labels)

    def _build(self, draft: Path) -> None:
        before, recipe = self._starting_encoder(), self.recipe
        network = before.new_network()
        stored, stop = None, frozen_stages(network, recipe.train)
        # Where training images never change, the frozen stages need run only once.
        if stop and not (recipe.augment.active or recipe.train.components):
            activations = Activations(self.work, before, self.pixels, stop)
            stored = activations.rows if activations.fill(images_of(self.cases)) else None
        runtime = self.runtime.for_work(self.dev.workload * recipe.train.epochs, network.size)
        with self.work.clock.step("train"):
            loop = fine_tuning_loop(
                network, recipe, self.dev, pixels=self.pixels, runtime=runtime, stored=stored
            )
            loop.run(recipe.seed, self.work.clock, draft / "resume")
        self._store(draft, network, loop, ())


def frozen_stages(network: Network, options: Train) -> int:
    """How many of the first stages do not train."""
    trained = options.stages
    if trained == "auto":
        trained = 1 if network.pretrained else "all"
    return 0 if trained == "all" else max(len(network.stages) - int(trained), 0)


def pretraining_loop(
    objective: nn.Module,
    recipe: Recipe,
    cases: Sequence[Case],
    *,
    validation: Array,
    pixels: PixelStore,
    runtime: Runtime,
) -> Loop:
    """The loop that minimises a pretraining objective. A case gives one slice at a time."""
    options = recipe.pretraining

    def loss(rows: Array, training: bool) -> Tensor:
        samples = pixels.slices([_any_of(cases[row].digests) for row in rows])
        images = runtime.images([_any_of(sample) for sample in samples])
        images = augment(images, recipe.augment) if training else images
        with runtime.autocast():
            return objective(images)

    runtime.place(objective).requires_grad_()
    return Loop(
        title="Pretraining",
        module=objective,
        optimizer=torch.optim.Adam(objective.parameters(), options.learning_rate, fused=True),
        loss=loss,
        set_training=objective.train,
        train_rows=np.flatnonzero(~validation),
        validation_rows=np.flatnonzero(validation),
        epochs=options.epochs,
        batch=options.batch,
        piece=options.batch,
    )


def fine_tuning_loop(
    network: Network,
    recipe: Recipe,
    dev: Development,
    *,
    pixels: PixelStore,
    runtime: Runtime,
    stored: StoredActivations | None,
) -> Loop:
    """The loop that fits the labels. With `stored`, the frozen stages do not run."""
    options, start = recipe.train, frozen_stages(network, recipe.train)
    train_rows, validation_rows = np.flatnonzero(~dev.validation), np.flatnonzero(dev.validation)
    labels = torch.tensor(dev.target.objective.numbers(dev.labels), device=runtime.device)
    weights = torch.tensor(_row_weights(dev, options.balance), device=runtime.device)
    rebuild = _reconstruction(dev, pixels, runtime, options.components)
    frozen = fastest(network, runtime, start) if start and not stored else network
    case_scores = _case_scores(network, recipe, dev)

    def loss(rows: Array, training: bool) -> Tensor:
        digests = [digest for row in rows for digest in dev.cases[row].digests]
        if stored:
            hidden, tapped, counts = restore_activations(stored(digests), runtime)
        else:
            samples = pixels.slices(digests)
            counts = [len(sample) for sample in samples]
            images = runtime.images([each for sample in samples for each in sample])
            images = augment(rebuild(images), recipe.augment) if training else images
            hidden, tapped = frozen_pass(frozen, images, start, runtime)
        with runtime.autocast():
            features = network.trainable_forward(hidden, tapped, start)
        slices = iter(counts)
        sizes = [sum(next(slices) for _ in dev.cases[row].digests) for row in rows]
        if len(features) == len(rows):
            scores = network.head(features)
        else:
            scores = torch.stack([case_scores(each) for each in features.split(sizes)])
        return (
            dev.target.objective.losses(scores, labels[rows], options.loss) * weights[rows]
        ).mean()

    def set_training() -> None:
        network.train()
        network.stages[:start].eval()
        if options.batch == 1 and network.pretrained:  # one image gives no batch statistics
            for layer in network.modules():
                if isinstance(layer, nn.BatchNorm2d):
                    layer.eval()

    network.requires_grad_().stages[:start].requires_grad_(False)
    if (runtime.device, runtime.precision) == ("cpu", "bfloat16"):
        _keep_depthwise_in_float32(network.stages[start:])
    return Loop(
        title="Fine-tuning",
        module=network,
        optimizer=_optimizer(network, options),
        loss=loss,
        set_training=set_training,
        train_rows=train_rows,
        validation_rows=validation_rows,
        epochs=options.epochs,
        batch=options.batch,
        piece=min(options.batch, _piece(options.batch, dev.slices_in_a_case(recipe.preprocess))),
        cosine=options.schedule == "cosine",
        keep_best=options.keep == "best",
    )


def training_pooling(recipe: Recipe, dev: Development) -> Pooling | None:
    """The pooling that fine-tuning goes through. None stands for the mean."""
    several = dev.slices_in_a_case(recipe.preprocess) > 1
    return (
        recipe.pooling if several and not (recipe.pooling.learns or recipe.uses_patches) else None
    )


def _case_scores(network: Network, recipe: Recipe, dev: Development) -> Callable[[Tensor], Tensor]:
    """From the features of a case's images to the head's scores for the case."""
    pooling = training_pooling(recipe, dev)
    positive = dev.target.objective.subtargets(dev.labels, numeric=True)[0].positive

    def scores(features: Tensor) -> Tensor:
        if pooling and pooling.of == "scores":
            each = network.head(features)
            return pooling.pool({}, each if positive is None else each - each[:, [1 - positive]])
        pooled = pooling.pool({}, features) if pooling else features.mean(dim=0)
        if pooled.shape != features.shape[1:]:  # which the head could not take
            pooled = features.mean(dim=0)
        return network.head(pooled[None])[0]

    return scores


def _keep_depthwise_in_float32(module: nn.Module) -> None:
    """In bfloat16, oneDNN's backward pass of a depthwise convolution is several times slower."""

    def forward(usual: Callable[[Tensor], Tensor], given: Tensor) -> Tensor:
        with torch.autocast("cpu", enabled=False):
            return usual(given.float()).to(given.dtype)

    for layer in module.modules():
        if isinstance(layer, nn.Conv2d) and 1 < layer.groups == layer.in_channels:
            layer.forward = partial(forward, layer.forward)  # type: ignore[method-assign]


def _piece(batch: int, slices: float) -> int:
    """The cases in one pass: about a batch of slices, and at least two for batch norm."""
    return max(round(batch / slices), 1 if slices > 1 else 2)


def _any_of(items: Any) -> Any:
    return items[int(torch.randint(len(items), ()))] if len(items) > 1 else items[0]


def _row_weights(dev: Development, balance: bool) -> Array:
    """Weights with a mean of 1, in the training rows and in the validation rows."""
    weights = np.ones(len(dev.labels), np.float32)
    for side in (dev.validation, ~dev.validation) if balance else ():
        weights[side] = dev.target.objective.weights(dev.labels[side])
    return weights


def _optimizer(network: Network, options: Train) -> torch.optim.Optimizer:
    trained = [parameter for parameter in network.parameters() if parameter.requires_grad]
    groups: list[dict[str, Any]] = [
        {"params": [p for p in trained if p.ndim > 1], "weight_decay": options.weight_decay},
        {"params": [p for p in trained if p.ndim <= 1]},
    ]
    if options.optimizer == "sgd":
        return torch.optim.SGD(groups, options.learning_rate, options.momentum)
    return torch.optim.Adam(groups, options.learning_rate, fused=True)


def _reconstruction(
    dev: Development, pixels: PixelStore, runtime: Runtime, components: int
) -> Callable[[Tensor], Tensor]:
    if not components:
        return lambda images: images
    trained = [dev.cases[row] for row in np.flatnonzero(~dev.validation).tolist()]
    examples = _middle_slices(trained, pixels, most=PcaReconstruction.MOST_EXAMPLES)
    return PcaReconstruction(runtime.images(examples), components)


def _middle_slices(cases: Sequence[Case], pixels: PixelStore, *, most: int) -> list[Array]:
    """The middle slices of at most so many of the cases, evenly spread."""
    spread = cases[:: -(-len(cases) // most)]
    return [each[len(each) // 2] for each in pixels.slices([case.digests[0] for case in spread])]
