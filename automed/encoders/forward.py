"""Forward passes: from pixels to features, whole or in two halves."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from automed.arrays import Array
from automed.cache.decoding import shards
from automed.cache.shards import Row
from automed.encoders.compiling import Compiled
from automed.encoders.devices import Runtime, laid_out
from automed.errors import Diverged
from automed.plugin.network import Network
from automed.process.clock import Clock
from automed.process.progress import progress

Result = TypeVar("Result")


def in_shards(
    run: Callable[[Sequence[str]], Sequence[Result]],
    digests: Sequence[str],
    *,
    size: int,
    title: str,
    clock: Clock,
) -> Iterator[dict[str, Result]]:
    """A pass over some images, under a progress bar. Yields each shard's results by digest."""
    with progress(title, len(digests)) as advance:
        for some in shards(digests, size):
            clock.check()
            with clock.step("embed"):
                results = run(some)
            yield dict(zip(some, results, strict=True))
            advance(len(some))


def embed(
    network: Network | Compiled, samples: Sequence[Array], runtime: Runtime, mirrored: bool = False
) -> list[Array]:
    """Each sample's features, slices × features, from its slices × H × W × channels of bytes."""
    samples = [each[:, :, ::-1] for each in samples] if mirrored else samples
    [features] = _over_slices(lambda images: [network.features(images)], samples, runtime)
    return _by_sample(_finite(features), samples)


def embed_with_patches(
    network: Network | Compiled, samples: Sequence[Array], runtime: Runtime
) -> tuple[list[Array], list[Array]]:
    """As `embed`, and each sample's patches: slices × side × side × channels of int8."""

    def forward(images: Tensor) -> list[Tensor]:
        features, patches = network.features_and_patches(images)
        return [features, patches.to(torch.int8)]

    features, patches = _over_slices(forward, samples, runtime)
    return _by_sample(_finite(features), samples), _by_sample(patches, samples)


def run_frozen(
    network: Network | Compiled, samples: Sequence[Array], stop: int, runtime: Runtime
) -> list[Row]:
    """For each sample, what the stages before `stop` give, as arrays that can be stored."""
    hidden, tapped = _over_slices(lambda x: network.frozen_forward(x, stop), samples, runtime)
    if hidden.dtype == torch.bfloat16:  # which numpy lacks
        hidden = hidden.view(torch.int16)
    pairs = zip(_by_sample(hidden, samples), _by_sample(tapped, samples), strict=True)
    return [{"hidden": one, "tapped": other} for one, other in pairs]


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
    """Rows from `run_frozen` as one batch on the device, and each one's count of slices."""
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
    hidden, tapped, _ = restore_activations(rows, runtime)

    def forward(batch: Sequence[int]) -> list[Tensor]:
        return [network.trainable_forward(hidden[batch], tapped[batch], start)]

    # On small maps, most of what a pass reads is weights, which a larger batch reads less often.
    is_small = hidden[0].numel() <= network.size**2
    batch = runtime.batch_for(network.size) * (4 if is_small else 1)
    [features] = runtime.infer(forward, len(hidden), batch)
    return _by_sample(_finite(features), [row["hidden"] for row in rows])


def _over_slices(
    forward: Callable[[Tensor], Sequence[Tensor]], samples: Sequence[Array], runtime: Runtime
) -> list[Tensor]:
    slices = [each for sample in samples for each in sample]
    return runtime.infer(
        lambda batch: forward(runtime.images([slices[at] for at in batch])),
        count=len(slices),
        batch=runtime.batch_for(len(slices[0])),
    )


def _by_sample(outputs: Tensor, samples: Sequence[Array]) -> list[Array]:
    return [each.numpy() for each in outputs.split([len(sample) for sample in samples])]


def _finite(features: Tensor) -> Tensor:
    if not features.isfinite().all():
        raise Diverged("The network's features are not numbers. Lower the learning rate.")
    return features
