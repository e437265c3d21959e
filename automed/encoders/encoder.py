"""An encoder: a backbone with the weights that it ended up with."""

import hashlib
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from weakref import WeakValueDictionary

import safetensors
import torch

from automed.cache.keys import key
from automed.encoders.devices import Runtime
from automed.encoders.weights import build_network
from automed.plugin.backbone import Backbone
from automed.plugin.network import Network

_loaded: WeakValueDictionary[str, Network] = WeakValueDictionary()
"""Networks in use, so that the models of several folds share a frozen one."""


@dataclass(frozen=True)
class Encoder:
    """A backbone with its weights. The network is built only when a result is not in the cache."""

    backbone: Backbone
    outputs: int
    """The width of the network's head."""
    weights: Path
    runtime: Runtime
    flips: bool = False
    """Whether an image's features are averaged with those of its mirror image."""

    @cached_property
    def network(self) -> Network:
        """The network, ready for forward passes. It is shared, so it must not be trained."""
        name = key(self.backbone, self.weights, self.runtime.device)
        if (network := _loaded.get(name)) is None:
            network = _loaded[name] = self.new_network()
        return network

    def new_network(self) -> Network:
        """A copy of the network, to train."""
        return self.runtime.place(build_network(self.backbone, self.outputs, 0, self.weights))

    @cached_property
    def identities(self) -> list[str]:
        """For each stage, a digest of the code and weights before it. The last is the features'."""
        digests = _stage_digests(self.weights, self.weights.stat().st_ctime_ns)
        code = key(self.backbone)
        return [key(code, digest) for digest in digests]


def title_of(backbone: Backbone) -> str:
    """A backbone's name in progress lines."""
    return f"{backbone.name} at {backbone.size} px"


@lru_cache(256)
def _stage_digests(file: Path, changed_at: int) -> list[str]:
    """For each stage, a digest of the weights before it. Last, one of all but the head's."""
    with safetensors.safe_open(file, "pt") as saved:
        names = [name for name in saved.keys() if not name.startswith("head.")]  # noqa: SIM118
        stages = {n: int(n.split(".")[1]) for n in names if n.startswith(("stages.", "taps."))}
        last = max(stages.values(), default=0) + 1
        place = {name: stages.get(name, last if "." in name else -1) for name in names}
        running, digests = hashlib.sha256(), []
        for stage in range(-1, last + 1):
            for name in sorted(name for name in names if place[name] == stage):
                running.update(saved.get_tensor(name).reshape(-1).view(torch.uint8).numpy())
            digests.append(running.hexdigest())
    return digests
