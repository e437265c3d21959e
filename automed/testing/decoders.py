"""Checking a decoder on random pictures and volumes."""

import torch
from torch import Tensor, nn

from automed.encoders.devices import seeded
from automed.plugin.decoder import Decoder, Survey
from automed.testing.contract import CLASSES, ContractError, require, same

_PICTURES = Survey(images=20, shape=(1, 32, 32), spacing=(1, 1, 1), structures=CLASSES, thickness=6)
_VOLUMES = Survey(images=20, shape=(9, 20, 20), spacing=(2, 1, 1), structures=CLASSES, thickness=6)
_PATCHES = (12, 4)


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
        _check_network(planned, channels=2, sides=sides)
    if (planned := decoder.for_pooling()).uses_patches:
        _check_network(planned, channels=0, sides=[_PATCHES[1]] * 2)


def _check_network(decoder: Decoder, *, channels: int, sides: list[int]) -> None:
    width, side = _PATCHES if decoder.uses_patches else (0, 0)

    def built(seed: int) -> nn.Module:
        with seeded(seed):
            return decoder.build(channels=channels, structures=CLASSES, patches=(width, side))

    def scores(network: nn.Module, images: int = 3) -> Tensor:
        with seeded(0):
            pixels, patches = torch.randn(3, channels, *sides), torch.randn(3, width, side, side)
            return network(pixels[:images], patches[:images])

    network, blank = built(0), built(1).eval()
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
    require(
        same(trained.detach().numpy(), scores(built(0)).detach().numpy()),
        "The same seed gave another network. Draw only from torch's own generator.",
    )
    with torch.no_grad():
        own = scores(network.eval()).numpy()
        require(
            same(own[:1], scores(network, images=1).numpy()),
            "An image's scores depend on the others in its batch. Score each by itself.",
        )
        blank.load_state_dict(network.state_dict())
        require(
            same(own, scores(blank).numpy()),
            "It differs once saved and loaded. Hold every tensor as a parameter or a buffer.",
        )
