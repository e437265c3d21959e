"""Running a fixed network in OpenVINO, which is faster than torch on x86 processors."""

import threading
import warnings
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from automed.cache.keys import key
from automed.cache.workspace import Workspace
from automed.encoders.devices import Runtime, full_float32
from automed.encoders.encoder import Encoder
from automed.imaging.preprocessing import prepare
from automed.ingest.demo import draw_slice
from automed.plugin.network import Network
from automed.process.machine import cores
from automed.process.progress import note
from automed.process.telemetry import import_openvino
from automed.recipe.data import Preprocess

LEAST_COSINE = {"bfloat16": 0.998, "float32": 0.999999}
"""The least cosine similarity to torch's float32 features, on probe images. The promise for
bfloat16 on real images is 0.995."""
_PRECISIONS = {"bfloat16": ("bf16", torch.bfloat16), "float32": ("f32", torch.float32)}


class _Portion(nn.Module):
    def __init__(self, network: Network, stop: int | None, patches: bool) -> None:
        super().__init__()
        self.network, self.stop, self.patches = network, stop, patches

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        if self.patches:
            return self.network.features_and_patches(images)
        if self.stop is None:
            return (self.network.features(images),)
        return self.network.frozen_forward(images, self.stop)

    def graph(self, example: Tensor) -> object:
        """The portion in OpenVINO's own form, which serves any precision."""
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            program = torch.export.export(self.eval(), (example,))
            return import_openvino().convert_model(program, input=list(example.shape))


class Compiled:
    """Stands in for one of `Network`'s three passes: the one that its portion makes."""

    def __init__(self, graph: object, size: int, precision: str) -> None:
        self.graph, self.size = graph, size
        hint, self._type = _PRECISIONS[precision]
        options = {
            "NUM_STREAMS": cores(),
            "INFERENCE_NUM_THREADS": cores(),
            "INFERENCE_PRECISION_HINT": hint,
            "ENABLE_CPU_PINNING": False,  # or every process would take the same first cores
        }
        self._model = import_openvino().compile_model(graph, "CPU", options)
        self._local = threading.local()

    def features(self, images: Tensor) -> Tensor:
        return self.run(images)[0]

    def features_and_patches(self, images: Tensor) -> tuple[Tensor, Tensor]:
        features, patches = self.run(images)
        return features, patches

    def frozen_forward(self, images: Tensor, stop: int) -> tuple[Tensor, Tensor]:
        hidden, tapped = self.run(images)
        return hidden.to(self._type), tapped

    def run(self, images: Tensor) -> list[Tensor]:
        """All the portion's outputs."""
        if not hasattr(self._local, "request"):
            self._local.request = self._model.create_infer_request()
        results = [self._local.request.infer(each[None]) for each in images.contiguous().numpy()]
        outputs = zip(*(result.to_tuple() for result in results), strict=True)
        return [torch.from_numpy(np.concatenate(each)) for each in outputs]


def fastest(
    network: Network,
    runtime: Runtime,
    stop: int | None = None,
    *,
    patches: bool = False,
    graph: object = None,
) -> Network | Compiled:
    """The network in OpenVINO, if the runtime asks for that and it is faithful there.

    It gives the features, or with `patches` those too, or with `stop` the input to that stage.
    The `graph` of that pass in another precision saves converting it again.
    """
    if not runtime.openvino:
        return network
    drawn = [draw_slice(patient, 0).astype(np.float32) for patient in range(3)]
    probes = runtime.images(list(prepare(drawn, network.size, Preprocess())))
    with torch.no_grad(), full_float32():
        expected = _Portion(network, None, patches)(probes)
    try:
        graph = graph or _Portion(network, stop, patches).graph(probes[:1].contiguous())
        compiled = Compiled(graph, network.size, runtime.precision)
        with torch.no_grad(), full_float32():
            given = compiled.run(probes)
            if stop is not None:
                given = [network.trainable_forward(given[0].float(), given[1], stop)]
        cosine = min(map(_least_cosine, given, expected))
    except Exception as error:
        note(f"This network runs in torch: OpenVINO cannot take it ({type(error).__name__}).")
        return network
    if cosine >= LEAST_COSINE[runtime.precision]:
        return compiled
    note(f"This network runs in torch: OpenVINO is too inexact on it (cosine {cosine:.6f}).")
    return network


def fastest_in(
    work: Workspace, encoder: Encoder, *, stop: int | None = None, patches: bool = False
) -> Network | Compiled:
    """As `fastest`, but a run does not compile the same weights twice in a row."""
    if not encoder.runtime.openvino:
        return encoder.network
    portion = key(encoder.identities[-1 if stop is None else stop], stop, patches)
    name = portion, encoder.runtime.precision
    if name not in work.compiled:
        same = (each for (known, _), each in work.compiled.items() if known == portion)
        graph = next((each.graph for each in same if isinstance(each, Compiled)), None)
        work.compiled.clear()
        with work.clock.step("compile"):
            work.compiled[name] = fastest(
                encoder.network, encoder.runtime, stop, patches=patches, graph=graph
            )
    return cast(Network | Compiled, work.compiled[name])


def _least_cosine(given: Tensor, expected: Tensor) -> float:
    return float(torch.cosine_similarity(given.flatten(1).double(), expected.flatten(1)).min())
