"""Checking the components that build networks, on random images."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from automed.encoders.devices import seeded
from automed.plugin.backbone import Backbone, Layers
from automed.plugin.decoder import Decoder, Survey
from automed.plugin.network import Network
from automed.plugin.pretraining import Pretraining
from automed.testing.contract import CLASSES, ContractError, require, same

_PICTURES = Survey(images=20, shape=(1, 32, 32), spacing=(1, 1, 1), structures=CLASSES, thickness=6)
_VOLUMES = Survey(images=20, shape=(9, 20, 20), spacing=(2, 1, 1), structures=CLASSES, thickness=6)
_PATCHES = (12, 4)


def _images(size: int) -> Tensor:
    return torch.rand(4, 3, size, size, generator=torch.Generator().manual_seed(0))


@torch.no_grad()
def _check_rebuilding(
    network: nn.Module, *, again: nn.Module, blank: nn.Module, scores: Callable[[nn.Module], Tensor]
) -> None:
    """`again` was built from the same seed as the network, and `blank` from another."""
    require(
        same(scores(network).numpy(), scores(again).numpy()),
        "The same seed gave another network. Draw only from torch's own generator.",
    )
    blank.load_state_dict(network.state_dict())
    require(
        same(scores(network.eval()).numpy(), scores(blank.eval()).numpy()),
        "It differs once saved and loaded. Hold every tensor as a parameter or a buffer.",
    )


def check_backbone(backbone: Backbone) -> None:
    for part in backbone.parts():
        _check_part(part)


def _check_part(part: Backbone) -> None:
    def built(seed: int, *, load_weights: bool = True) -> Network:
        with seeded(seed):
            return Network(part.build(CLASSES, load_weights), part.size, CLASSES).eval()

    part.download()
    network, images, blank = built(0), _images(part.size), built(1, load_weights=False)
    try:
        with torch.no_grad():
            features, scores = network.features(images), network(images)
    except RuntimeError as error:
        raise ContractError(f"Its stages, pool and head do not fit: {error}") from None
    require(features.ndim == 2, "Its pool must give images × features. Flatten it.")
    require(scores.shape == (4, CLASSES), "Its head must give a score for each class.")
    _check_rebuilding(network, again=built(0), blank=blank, scores=lambda each: each(images))


def check_pretraining(pretraining: Pretraining) -> None:
    if not pretraining.epochs:
        return

    def attempt() -> float:
        images, pool = _images(32), nn.Sequential(nn.AdaptiveAvgPool2d(2), nn.Flatten())
        with seeded(0):
            layers = Layers([nn.Conv2d(3, 4, 3)], pool, nn.Linear(16, CLASSES))
            network = Network(layers, 32, CLASSES)
            objective = pretraining.objective(network)
            loss = objective(images)
        require(network in objective.modules(), "Its objective must hold the network as a module.")
        require(loss.ndim == 0 and loss.isfinite(), "Its objective must give one finite number.")
        require(torch.equal(images, _images(32)), "It changes its images. Work on a copy.")
        if loss.requires_grad:
            loss.backward()
        first = next(network.parameters())
        require(first.grad is not None, "Its loss does not reach the network. Detach less.")
        return float(loss.detach())

    require(attempt() == attempt(), "The same seed gave another loss. Draw only from torch.")


def check_decoder(decoder: Decoder) -> None:
    for survey in (_PICTURES, _VOLUMES):
        planned = decoder.planned(survey)
        require(
            planned.steps and planned.batch and (planned.size or planned.spacing),
            "planned must fill in the steps, the batch and the grid. End it with super().planned.",
        )
        require(planned.planned(survey) == planned, "Planning it twice must change nothing more.")
        tile = planned.tile or (planned.size or 0,) * 2
        require(len(planned.strides) == len(tile), "It needs a stride for each axis of its grid.")
        sides = [n + -n % stride for n, stride in zip(tile, planned.strides, strict=True)]
        _check_decoders_network(planned, channels=2, sides=sides)
    if (planned := decoder.for_pooling()).uses_patches:
        _check_decoders_network(planned, channels=0, sides=[_PATCHES[1]] * 2)


def _check_decoders_network(decoder: Decoder, *, channels: int, sides: list[int]) -> None:
    width, side = _PATCHES if decoder.uses_patches else (0, 0)

    def built(seed: int) -> nn.Module:
        with seeded(seed):
            return decoder.build(channels=channels, structures=CLASSES, patches=(width, side))

    def scores(network: nn.Module, images: int = 3) -> Tensor:
        with seeded(0):
            pixels, patches = torch.randn(3, channels, *sides), torch.randn(3, width, side, side)
            return network(pixels[:images], patches[:images])

    network = built(0)
    try:
        trained = scores(network)
    except RuntimeError as error:
        given = " × ".join(map(str, (channels, *sides)))
        raise ContractError(f"Its network fails on pixels of {given}: {error}") from None
    require(
        trained.shape[:2] == (3, CLASSES) and trained.ndim == 2 + len(sides),
        "Its network must give images × structures × a grid, with no score for the background.",
    )
    require(trained.requires_grad and trained.isfinite().all(), "Its scores must be trainable.")
    _check_rebuilding(built(0), again=built(0), blank=built(1), scores=scores)
    with torch.no_grad():
        require(
            same(scores(network.eval())[:1].numpy(), scores(network, images=1).numpy()),
            "An image's scores depend on the others in its batch. Score each by itself.",
        )
