"""An encoder, which is a backbone with weights, and the cached steps that give the weights."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import ClassVar
from weakref import WeakValueDictionary

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from automed.cache.keys import key
from automed.cache.workspace import Workspace
from automed.cohort.cases import Case
from automed.encoders.devices import Runtime, seeded
from automed.files.storage import read_json, write_json
from automed.plugin.backbone import Backbone
from automed.plugin.exhibits import Exhibit
from automed.plugin.network import Network

_loaded: WeakValueDictionary[str, Network] = WeakValueDictionary()
"""Networks in use, so that the models of several folds share a frozen one."""
WEIGHTS = "weights.safetensors"
_VERSION = 1
_UNUSED_HEAD = 2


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


def build_network(
    backbone: Backbone, outputs: int, seed: int, weights: Path | None = None
) -> Network:
    """The backbone's network: with its own first weights, or with saved ones."""
    with seeded(seed):
        network = Network(backbone.build(outputs, weights is None), backbone.size, outputs)
    if weights:
        network.load_state_dict(safetensors.torch.load_file(weights))
    return network.eval()


def weights_of(module: nn.Module) -> dict[str, Tensor]:
    """A copy of a module's weights, fit to be saved."""
    return {name: copy_of(tensor) for name, tensor in module.state_dict().items()}


def copy_of(tensor: Tensor) -> Tensor:
    """A copy of a tensor, fit to be saved."""
    return tensor.detach().cpu().clone(memory_format=torch.contiguous_format)


def write_weights(file: Path, weights: dict[str, Tensor]) -> None:
    """Save weights as safetensors."""
    file.write_bytes(safetensors.torch.save(weights))


class WeightsStep(ABC):
    """A cached step whose result is a network's weights."""

    step: ClassVar[str]
    earlier: Sequence["WeightsStep"] = ()
    """The steps that this one goes on from, in order."""
    cases: Sequence[Case] = ()
    """The cases that it learns from and is validated on."""

    def __init__(self, work: Workspace, backbone: Backbone, outputs: int, name: str) -> None:
        self.work, self.backbone, self.outputs, self.key = work, backbone, outputs, name

    @abstractmethod
    def _build(self, draft: Path) -> None:
        """Write the weights, and whatever else the entry holds."""

    @property
    def is_cached(self) -> bool:
        """Whether the cache holds the weights."""
        return self.work.cache.has(self.step, self.key)

    @cached_property
    def file(self) -> Path:
        """The weights, made if need be."""
        return self.work.cache.entry(self.step, self.key, self._build) / WEIGHTS

    def encoder(self, runtime: Runtime, flips: bool = False) -> Encoder:
        """The backbone with these weights."""
        return Encoder(self.backbone, self.outputs, self.file, runtime, flips)

    def exhibits(self) -> list[Exhibit]:
        """The step's exhibits for the report."""
        return []


class InitialWeights(WeightsStep):
    """The backbone as it builds itself. Later steps load this copy, and never its source."""

    step = "weights"

    def __init__(self, work: Workspace, backbone: Backbone, outputs: int, seed: int) -> None:
        name = key(_VERSION, backbone, list(backbone.weight_files()), outputs, seed)
        super().__init__(work, backbone, outputs, name)
        self.seed = seed

    def _build(self, draft: Path) -> None:
        network = build_network(self.backbone, self.outputs, self.seed)
        write_weights(draft / WEIGHTS, weights_of(network))
        write_json(draft / "pretrained.json", network.pretrained)


class FrozenWeights(InitialWeights):
    """Weights that will not learn. If they are pretrained, no seed or label bears on them."""

    def __init__(self, work: Workspace, backbone: Backbone, seed: int) -> None:
        super().__init__(work, backbone, _UNUSED_HEAD, seed)
        self._common = InitialWeights(work, backbone, _UNUSED_HEAD, 0)

    @property
    def is_cached(self) -> bool:
        return self._common.is_cached and (self._is_pretrained() or super().is_cached)

    @cached_property
    def file(self) -> Path:
        return self._common.file if self._is_pretrained() else super().file

    def _is_pretrained(self) -> bool:
        return read_json(self._common.file.with_name("pretrained.json"))
