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
from automed.errors import AutomedError
from automed.model.model import Model
from automed.plugin.classifier import TensorClassifier
from automed.recipe.schema import Compute
from automed.targets.classes.calibration import FLOOR

TOLERANCE = 1e-3


class _Whole(nn.Module):
    """Takes, for each input size, N × 3 × size × size in [0, 1]: images, or one volume."""

    def __init__(self, model: Model, classifier: TensorClassifier) -> None:
        super().__init__()
        self.model, self.classifier = model, classifier
        self.networks = nn.ModuleList(model.networks)
        self.sizes = sorted({backbone.size for backbone in model.backbones})

    def forward(self, pixels: list[Tensor]) -> Tensor:
        model, outputs = self.model, []
        for network in model.networks:
            images = pixels[self.sizes.index(network.size)]
            features = network.features(images)
            if model.preprocess.flips:
                features = (features + network.features(images.flip(3))) / 2
            if model.description["volumes"]:
                features = features.mean(dim=0, keepdim=True)
            outputs.append(network.head(features) if self.classifier.uses_head else features)
        uses_head = self.classifier.uses_head
        inputs = torch.stack(outputs).mean(dim=0) if uses_head else torch.cat(outputs, dim=1)
        raw = self.classifier.forward(model.state, inputs[:, torch.tensor(model.columns)].double())
        logs = model.calibration.sharpness * raw.clamp(min=FLOOR).log()
        return (logs + raw.new_tensor(model.calibration.offsets)).softmax(dim=1).float()


def export_onnx(model: Model, file: Path) -> float:
    """Write the graph once ONNX Runtime agrees with the model. Returns their largest difference."""
    if not all(map(find_spec, ("onnx", "onnxruntime", "onnxscript"))):
        raise AutomedError('Export needs ONNX. Install the extra: pip install ".[onnx]"')
    model = Model(model.folder, model.plugins, Compute(device="cpu"))
    if not isinstance(model.classifier, TensorClassifier):
        raise AutomedError(f'"{model.classifier.name}" is no TensorClassifier, so it has no graph.')
    if file.exists() or not file.parent.is_dir():
        raise AutomedError(f"{file} must be a new file in a folder that exists.")
    import onnxruntime

    whole = _Whole(model, model.classifier).eval()
    names = ["pixels"] if len(whole.sizes) == 1 else [f"pixels_{size}" for size in whole.sizes]
    views = [draw_slice(patient, 0).astype(np.float32) for patient in range(5)]
    views[-1] = np.dstack(views[-3:])
    samples = [views[:3]] if model.description["volumes"] else [[view] for view in views]
    pixels = [model.pixels(Decoded(each, "PNG")) for each in samples]
    inputs = {}
    for name, size in zip(names, whole.sizes, strict=True):
        part = [backbone.size for backbone in model.backbones].index(size)
        images = model.runtime.images([view for each in pixels for view in each[part]])
        inputs[name] = images.contiguous().numpy()
    graph = _traced(whole, names, [each[:2] for each in inputs.values()])
    [given] = onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"]).run(
        None, inputs
    )
    difference = float(np.abs(given - model.judge(model.features(pixels)).probabilities).max())
    if not difference <= TOLERANCE:
        raise AutomedError(
            f"The graph's probabilities differ from the model's by {difference:.2g}, so it was not "
            "written. Use automed predict for this model."
        )
    file.write_bytes(graph)
    return difference


def _traced(whole: _Whole, names: Sequence[str], examples: Sequence[Array]) -> bytes:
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
        program.model.metadata_props[name] = json.dumps(whole.model.description[name])
    for node in program.model.graph.all_nodes():  # their stack traces name this machine's files
        node.metadata_props.clear()
    return program.model_proto.SerializeToString()
