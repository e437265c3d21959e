"""Setting the loop to work: on a pretraining objective, or on the labels."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from automed.arrays import Array
from automed.cache.decoding import PixelStore
from automed.cache.shards import Row
from automed.cohort.cases import Case
from automed.cohort.development import Development
from automed.encoders.augmentation import PcaReconstruction, augment
from automed.encoders.compiling import fastest
from automed.encoders.devices import Runtime
from automed.encoders.epochs import Loop
from automed.encoders.forward import frozen_pass, restore_activations
from automed.plugin.network import Network
from automed.plugin.pooling import Pooling
from automed.recipe.schema import Recipe, Train

StoredActivations = Callable[[Sequence[str]], list[Row]]
"""From digests to what the frozen stages give for those samples."""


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
        "Pretraining",
        objective,
        torch.optim.Adam(objective.parameters(), options.learning_rate, fused=True),
        loss,
        objective.train,
        np.flatnonzero(~validation),
        np.flatnonzero(validation),
        options.epochs,
        options.batch,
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
        "Fine-tuning",
        network,
        _optimizer(network, options),
        loss,
        set_training,
        train_rows,
        validation_rows,
        options.epochs,
        options.batch,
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
    positive = dev.target.objective.problems(dev.labels, numeric=True)[0].positive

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
    rows = np.flatnonzero(~dev.validation)
    spread = rows[:: -(-len(rows) // PcaReconstruction.MOST_EXAMPLES)]
    samples = pixels.slices([dev.cases[row].digests[0] for row in spread])
    return PcaReconstruction(
        runtime.images([sample[len(sample) // 2] for sample in samples]), components
    )
