"""One fixed, small network describes each thumbnail, so that look-alikes are found by content."""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from automed import imaging
from automed.arrays import Array
from automed.cache.decoding import Watch, shards
from automed.cache.features import FeatureStore
from automed.cache.keys import key
from automed.cache.workspace import Workspace
from automed.cohort.neighbours import blocks
from automed.imaging.rendering import evenly_spaced
from automed.imaging.thumbnails import VERSION as THUMBNAILS_VERSION
from automed.imaging.thumbnails import Thumbnails
from automed.ingest.manifest import Finding
from automed.process.machine import parallel_map
from automed.process.progress import progress
from automed.recipe.data import Preprocess

MODEL = "vit_small_patch14_dinov2.lvd142m"
REVISION = "4610ca143709d58a633b6397a74412c2c3842454"
LEFT_OUT = Finding(
    "no_likeness_network",
    "The network that finds look-alikes could not be downloaded, so they were sought by pixels "
    "alone. That misses many cropped copies and second pictures of one patient, and the score may "
    "be optimistic. Run once with access to the model hub, or supply the patients' ids.",
)

_VERSION = 1
"""Part of the cache's keys. Raise it when an image comes to get other features."""
_PLACE = f"timm/{MODEL}", "model.safetensors"
_SIZE = 70
_BLOCKS = (2, 5)
_MOST_SLICES = 3
_BATCH = 16
_SECONDS_TO_ANSWER = 5


class NoWeights(Exception):
    """The network's weights are not on this machine, and cannot be fetched."""


def with_features(
    work: Workspace, thumbnails: Thumbnails, options: Preprocess, *, watch: Watch | None = None
) -> Thumbnails:
    """The thumbnails with the network's features, which are cached for each image."""
    name = key(_VERSION, MODEL, REVISION, THUMBNAILS_VERSION, imaging.VERSION, options.plain)
    store = FeatureStore(work.cache, "survey", name)
    digests = thumbnails.digests.tolist()
    if todo := store.missing(digests):
        with work.clock.step("download"):
            weights = fetch_weights()
        describe, row_of = _network(weights), {digest: row for row, digest in enumerate(digests)}
        began, done = time.monotonic(), 0
        with progress("Comparing images", len(todo)) as advance:
            for shard in shards(todo):
                features = describe(thumbnails[np.array([row_of[digest] for digest in shard])])
                store.add(dict(zip(shard, features[:, None], strict=True)))
                advance(len(shard))
                done += len(shard)
                if watch:
                    watch((time.monotonic() - began) * (len(todo) / done - 1), len(digests))
    return replace(thumbnails, features=store.read(digests))


def weights_at_hand() -> Path | None:
    """The network's weights, if they are on this machine."""
    import huggingface_hub as hub

    found = hub.try_to_load_from_cache(*_PLACE, revision=REVISION)
    return Path(found) if isinstance(found, str) else None


def fetch_weights() -> Path:
    """The network's weights, which are downloaded only the first time."""
    import huggingface_hub as hub

    if found := weights_at_hand():
        return found
    try:
        # One quick question first: with no network, a download would retry for a long time.
        url = hub.hf_hub_url(*_PLACE, revision=REVISION)
        hub.get_hf_file_metadata(url, timeout=_SECONDS_TO_ANSWER)
        return Path(hub.hf_hub_download(*_PLACE, revision=REVISION))
    except Exception as error:  # their types differ between the hub's versions
        raise NoWeights from error


def _network(weights: Path) -> Callable[[Thumbnails], Array]:
    """The first half of the network, as a function from thumbnails to their features."""
    import timm
    import torch
    from safetensors.torch import load_file
    from timm.models.vision_transformer import checkpoint_filter_fn
    from torch.nn.functional import interpolate

    with torch.random.fork_rng(devices=[]):  # the caller's generator is left as it was
        network: Any = timm.create_model(MODEL, img_size=_SIZE, depth=_BLOCKS[-1] + 1).eval()
    published = checkpoint_filter_fn(load_file(weights), network)
    network.load_state_dict({name: published[name] for name in network.state_dict()}, assign=True)
    mean, spread = (torch.tensor(network.pretrained_cfg[n])[:, None, None] for n in ("mean", "std"))

    @torch.inference_mode()
    def describe(some: Thumbnails) -> Array:
        slices = [each[evenly_spaced(len(each), _MOST_SLICES)] for each in some.slices]
        counts = [len(each) for each in slices]
        grey = torch.from_numpy(np.concatenate(slices))[:, None] / 255
        tints = np.repeat(some.tints, counts, axis=0) / np.float32(255)
        colour = torch.from_numpy(tints - tints.mean(axis=3, keepdims=True)).permute(0, 3, 1, 2)
        pixels = sum(interpolate(each, _SIZE, mode="bicubic") for each in (grey, colour))
        depths = network.forward_intermediates(
            (pixels - mean) / spread,
            list(_BLOCKS),
            return_prefix_tokens=True,
            norm=True,
            intermediates_only=True,
        )
        features = torch.cat([*(maps.mean((2, 3)) for maps, _ in depths), depths[-1][1][:, 0]], 1)
        return torch.stack([each.mean(0) for each in features.split(counts)]).half().numpy()

    def describe_on_all_cores(some: Thumbnails) -> Array:
        before = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            batches = blocks(np.arange(len(some)), _BATCH)
            return np.concatenate(parallel_map(describe, (some[rows] for rows in batches)))
        finally:
            torch.set_num_threads(before)

    return describe_on_all_cores
