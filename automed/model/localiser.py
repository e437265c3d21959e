"""Outlining the lesion on the patches' own grid, for a pooling that uses it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn

from automed.arrays import Array
from automed.encoders.devices import seeded
from automed.encoders.outliner import resized
from automed.plugin.decoder import Decoder

SHAPE = "shape"
"""The entry of a state that holds the count of networks, and the patches' channels and side."""


@dataclass(frozen=True)
class Localiser:
    """A decoder's network for each development fold. A new case gets their mean."""

    decoder: Decoder
    state: Mapping[str, Array]

    @cached_property
    def networks(self) -> nn.ModuleList:
        """The folds' networks, ready for forward passes."""
        networks = new_networks(self.decoder, *self.state[SHAPE].tolist(), seed=0)
        networks.load_state_dict({n: torch.tensor(a) for n, a in self.state.items() if n != SHAPE})
        return networks.eval().requires_grad_(False)

    def probabilities(self, patches: Tensor, fold: int | None = None) -> Tensor:
        """The patches' shape with one channel: how likely each place is lesion."""
        networks = list(self.networks) if fold is None else [self.networks[fold]]
        images = patches.flatten(0, -4)
        scores = [resized(scores_of(each, images), images.shape[1:3]) for each in networks]
        return torch.stack(scores).sigmoid().mean(dim=0).reshape(*patches.shape[:-1], 1)

    def marked(self, patches: Tensor) -> Tensor:
        """The patches, with their `probabilities` as a last channel."""
        return torch.cat([patches, self.probabilities(patches)], dim=-1)


def new_networks(
    decoder: Decoder, count: int, channels: int, side: int, *, seed: int
) -> nn.ModuleList:
    """`count` untrained networks, for patches of some channels and side."""
    with seeded(seed):
        return nn.ModuleList(
            decoder.build(channels=0, structures=1, patches=(channels, side)) for _ in range(count)
        )


def scores_of(network: nn.Module, patches: Tensor) -> Tensor:
    """A decoder's scores, from images × side × side × channels. It is given no pixels."""
    patches = patches.permute(0, 3, 1, 2)
    return network(patches[:, :0], patches)
