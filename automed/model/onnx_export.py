"""A model as one ONNX graph, from preprocessed pixels to calibrated probabilities."""

import json
import logging
import warnings
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from automed.arrays import Array
from automed.data.demo import draw_slice
from automed.data.readers import Decoded
from automed.drafts import replacing
from automed.encoders.devices import Runtime
from automed.encoders.forward import over_sides
from automed.errors import AutomedError
from automed.model.model import Model
from automed.plugin.network import Network

TOLERANCE = 1e-3


class _Graph(nn.Module):
    """Takes, for each input size, N × 3 × size × size in [0, 1]: images, or one volume."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model
        self.networks = nn.ModuleList(encoder.network for encoder in model.encoders)
        self.sizes = sorted({encoder.backbone.size for encoder in model.encoders})

    def forward(self, pixels: list[Tensor]) -> Tensor:
        def features(network: Network) -> Tensor:
            images = pixels[self.sizes.index(network.size)]
            return over_sides(
                lambda mirrored: network.features(images.flip(3) if mirrored else images),
                self.model.preprocess.flips,
            )

        every = [features(encoder.network) for encoder in self.model.encoders]
        sizes = [every[0].shape[0]] if self.model.about["volumes"] else None
        return self.model.forward(every, sizes, traced=True).float()


def export_onnx(model: Model, file: Path) -> float:
    """Write the graph once ONNX Runtime agrees with the model. Returns their largest difference."""
    if not all(map(find_spec, ("onnx", "onnxruntime", "onnxscript"))):
        raise AutomedError('Export needs ONNX. Install the extra: pip install ".[onnx]"')
    if file.exists() or not file.parent.is_dir():
        raise AutomedError(f"{file} must be a new file in a folder that exists.")
    import onnxruntime

    model = model.on(runtime := Runtime("cpu"))
    whole, sizes = _Graph(model).eval(), [encoder.backbone.size for encoder in model.encoders]
    names = ["pixels"] if len(whole.sizes) == 1 else [f"pixels_{size}" for size in whole.sizes]
    views = [draw_slice(patient, 0).astype(np.float32) for patient in range(5)]
    views[-1] = np.dstack(views[-3:])
    samples = [views[:3]] if model.about["volumes"] else [[view] for view in views]
    pixels = [model.pixels(Decoded(each, "PNG")) for each in samples]
    inputs = {
        name: runtime.images([view for each in pixels for view in each[sizes.index(size)]])
        for name, size in zip(names, whole.sizes, strict=True)
    }
    with torch.no_grad():
        whole(list(inputs.values()))  # what has no graph says so here, and not inside the tracer
    arrays = {name: images.contiguous().numpy() for name, images in inputs.items()}
    graph = _traced(whole, names, [each[:2] for each in arrays.values()])
    session = onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"])
    [given] = session.run(None, arrays)
    difference = float(np.abs(given - model.predict(model.embed(pixels)).outputs).max())
    if not difference <= TOLERANCE:
        raise AutomedError(
            f"The graph's probabilities differ from the model's by {difference:.2g}, so it was not "
            "written. Use automed predict for this model."
        )
    with replacing(file) as draft:
        draft.write_bytes(graph)
    return difference


def _traced(whole: _Graph, names: Sequence[str], examples: Sequence[Array]) -> bytes:
    any_number = {0: torch.export.Dim("images")}
    logger, level = logging.getLogger("torch.onnx"), logging.getLogger("torch.onnx").level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                whole,
                ([torch.tensor(each) for each in examples],),
                input_names=list(names),
                output_names=["probabilities"],
                dynamic_shapes=([any_number for _ in names],),
                dynamo=True,
                verbose=False,
            )
    finally:
        logger.setLevel(level)
    assert program
    for name in ("classes", "preprocess", "calibration", "synthetic", "volumes"):
        program.model.metadata_props[name] = json.dumps(whole.model.about[name])
    for node in program.model.graph.all_nodes():  # their stack traces name this machine's files
        node.metadata_props.clear()
    return program.model_proto.SerializeToString()
