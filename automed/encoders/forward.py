"""Forward passes: from pixels to features, whole or in two halves."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from automed.arrays import Array
from automed.cache.shards import Row
from automed.encoders.compiling import Compiled
from automed.encoders.devices import Runtime, laid_out
from automed.errors import Diverged
from automed.plugin.network import Network

Features = TypeVar("Features", Array, Tensor)


def embed(
    network: Network | Compiled, samples: Sequence[Array], runtime: Runtime, mirrored: bool = False
) -> list[Array]:
    """Each sample's features, slices × features, from its slices × H × W × channels of bytes."""
    views = [view[:, ::-1] if mirrored else view for sample in samples for view in sample]

    def forward(rows: Sequence[int]) -> list[Tensor]:
        return [network.features(runtime.images([views[row] for row in rows]))]

    [features] = runtime.infer(forward, len(views), runtime.batch_for(network.size))
    return _by_sample(features, [len(sample) for sample in samples])


def embed_with_patches(
    network: Network | Compiled, samples: Sequence[Array], runtime: Runtime
) -> tuple[list[Array], list[Array]]:
    """As `embed`, and each sample's patches: slices × side × side × channels of int8."""
    views, counts = [view for sample in samples for view in sample], list(map(len, samples))

    def forward(rows: Sequence[int]) -> list[Tensor]:
        features, patches = network.features_and_patches(runtime.images([views[r] for r in rows]))
        return [features, patches.to(torch.int8)]

    features, patches = runtime.infer(forward, len(views), runtime.batch_for(network.size))
    return _by_sample(features, counts), [each.numpy() for each in patches.split(counts)]


def over_sides(features_of: Callable[[bool], Features], flips: bool) -> Features:
    """The features of images as they are or, with `flips`, their mean with the mirrored ones'."""
    return (features_of(False) + features_of(True)) / 2 if flips else features_of(False)


def run_frozen(
    network: Network | Compiled, samples: Sequence[Array], stop: int, runtime: Runtime
) -> list[Row]:
    """For each sample, what the stages before `stop` give, as arrays that can be stored."""
    views = [view for sample in samples for view in sample]

    def forward(rows: Sequence[int]) -> Sequence[Tensor]:
        return network.frozen_forward(runtime.images([views[row] for row in rows]), stop)

    hidden, tapped = runtime.infer(forward, len(views), runtime.batch_for(network.size))
    if hidden.dtype == torch.bfloat16:  # which numpy lacks
        hidden = hidden.view(torch.int16)
    counts = [len(sample) for sample in samples]
    pairs = zip(hidden.split(counts), tapped.split(counts), strict=True)
    return [{"hidden": one.numpy(), "tapped": other.numpy()} for one, other in pairs]


def frozen_pass(
    network: Network | Compiled, images: Tensor, stop: int, runtime: Runtime
) -> tuple[Tensor, Tensor]:
    """The outputs of the stages before `stop` for a training batch, left on the device."""
    if isinstance(network, Compiled):
        hidden, tapped = runtime.infer(
            lambda rows: network.frozen_forward(images[rows], stop), len(images), batch=1
        )
        return laid_out(hidden), tapped
    with torch.no_grad(), runtime.autocast():  # few at a time, as in embedding
        pieces = images.split(runtime.batch_for(network.size))
        outputs = [network.frozen_forward(piece, stop) for piece in pieces]
    hidden, tapped = (torch.cat(each) for each in zip(*outputs, strict=True))
    return hidden, tapped


def restore_activations(rows: Sequence[Row], runtime: Runtime) -> tuple[Tensor, Tensor, list[int]]:
    """Rows from `run_frozen` as one batch on the device, and each one's count of views."""
    hidden, tapped = (
        torch.from_numpy(np.concatenate([row[name] for row in rows])).to(runtime.device)
        for name in ("hidden", "tapped")
    )
    if hidden.dtype == torch.int16:
        hidden = hidden.view(torch.bfloat16)
    return laid_out(hidden), tapped, [len(row["hidden"]) for row in rows]


def embed_activations(
    network: Network, rows: Sequence[Row], start: int, runtime: Runtime
) -> list[Array]:
    """As `embed`, from rows that `run_frozen` gave."""
    hidden, tapped, counts = restore_activations(rows, runtime)

    def forward(rows: Sequence[int]) -> list[Tensor]:
        return [network.trainable_forward(hidden[rows], tapped[rows], start)]

    [features] = runtime.infer(forward, len(hidden), runtime.batch_for(network.size))
    return _by_sample(features, counts)


def _by_sample(features: Tensor, counts: list[int]) -> list[Array]:
    if not features.isfinite().all():
        raise Diverged("The network's features are not numbers. Lower the learning rate.")
    return [each.numpy() for each in features.split(counts)]
