"""A model as one ONNX graph, from preprocessed pixels to calibrated outputs."""

import json
import logging
import warnings
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from automed.encoders.devices import Runtime
from automed.errors import AutomedError
from automed.files.drafts import replacing
from automed.model.model import Model
from automed.model.onnx_graphs import CaseGraph, OutlineGraph
from automed.model.segmenter import Segmenter

TOLERANCE = 1e-3
_METADATA = ("preprocess", "calibration", "synthetic", "volumes", "views")


def export_onnx(model: Model, file: Path) -> float:
    """Write the graph once ONNX Runtime agrees with the model. Returns their largest difference."""
    if not all(map(find_spec, ("onnx", "onnxruntime", "onnxscript"))):
        raise AutomedError('Export needs ONNX. Install the extra: pip install ".[onnx]"')
    if file.exists() or not file.parent.is_dir():
        raise AutomedError(f"{file} must be a new file in a folder that exists.")
    import onnxruntime

    model = model.on(Runtime("cpu"))
    whole = (OutlineGraph(model) if isinstance(model, Segmenter) else CaseGraph(model)).eval()
    (examples, _), *probes = whole.probes()
    with torch.no_grad():
        whole(examples)  # what has no graph says so here, and not inside the tracer
    graph, difference = _traced(whole, examples), 0.0
    session = onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"])
    for inputs, expected in probes:
        feed = {name: each.numpy() for name, each in zip(whole.names(), inputs, strict=True)}
        [given] = session.run(None, feed)
        gaps = np.abs(given - expected) / np.maximum(np.abs(expected), 1)
        difference = float(np.max([difference, np.where(given == expected, 0, gaps).max()]))
    if not difference <= TOLERANCE:
        raise AutomedError(
            f"The graph's outputs differ from the model's by {difference:.2g}, so it was not "
            "written. Use automed predict for this model."
        )
    with replacing(file) as draft:
        draft.write_bytes(graph)
    return difference


def _traced(whole: CaseGraph | OutlineGraph, examples: Sequence[Tensor]) -> bytes:
    logger, level = logging.getLogger("torch.onnx"), logging.getLogger("torch.onnx").level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                whole,
                (list(examples),),
                input_names=whole.names(),
                output_names=[whole.model.target.objective.output_name],
                dynamic_shapes=(whole.shapes(),),
                dynamo=True,
                verbose=False,
            )
    finally:
        logger.setLevel(level)
    assert program
    about = whole.model.about
    metadata = {name: about[name] for name in _METADATA} | whole.model.target.description()
    for name, value in (metadata | whole.metadata()).items():
        program.model.metadata_props[name] = json.dumps(value)
    for node in program.model.graph.all_nodes():  # their stack traces name this machine's files
        node.metadata_props.clear()
    return program.model_proto.SerializeToString()
