"""A model as one ONNX graph, from preprocessed pixels to calibrated outputs."""

import json
import logging
import warnings
from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from automed.arrays import Array
from automed.cache.decoding import shards
from automed.cohort.cases import Case
from automed.drafts import replacing
from automed.encoders.devices import Runtime
from automed.encoders.forward import over_sides
from automed.errors import AutomedError
from automed.imaging.rendering import Rendered
from automed.ingest.demo import draw_slice
from automed.model.model import Model
from automed.plugin.patches import STEP

TOLERANCE = 1e-3
_METADATA = ("preprocess", "calibration", "synthetic", "volumes", "views")


class _Graph(nn.Module):
    """Takes N × 3 × size × size in [0, 1] for each view and input size, then any variables.

    For a model of volumes or of cases with several images, all that is one case.
    """

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model
        self.networks = nn.ModuleList(encoder.network for encoder in model.encoders)
        self.sizes = sorted({encoder.backbone.size for encoder in model.encoders})
        self.views = model.about["views"] or [""]
        self.is_of_one_case = model.about["pools"] or model.about["volumes"]

    def names(self) -> list[str]:
        """The names of the graph's inputs."""
        sizes = [str(size) * (len(self.sizes) > 1) for size in self.sizes]
        pixels = ["_".join(filter(None, ("pixels", v, s))) for v in self.views for s in sizes]
        return pixels + ["variables"] * bool(self.model.variables)

    def forward(self, inputs: list[Tensor]) -> Tensor:
        patches = {}

        def features(place: int) -> Tensor:
            encoder = self.model.encoders[place]
            network = encoder.network
            start, step = self.sizes.index(network.size), len(self.sizes)
            images = torch.cat(inputs[start : step * len(self.views) : step])
            if place in self.model.with_patches:
                own, grids = network.features_and_patches(images)
                patches[place] = [STEP * grids.unsqueeze(0 if self.is_of_one_case else 1)]
            else:
                own = network.features(images)
            return over_sides(
                lambda mirrored: network.features(images.flip(3)) if mirrored else own,
                encoder.flips,
            )

        every = list(map(features, range(len(self.model.encoders))))
        counts = [inputs[view * len(self.sizes)].shape[0] for view in range(len(self.views))]
        sizes = [counts] if self.is_of_one_case else None
        return self.model.forward(
            every, patches.__getitem__, sizes=sizes, codes=inputs[-1], traced=True
        ).float()


def export_onnx(model: Model, file: Path) -> float:
    """Write the graph once ONNX Runtime agrees with the model. Returns their largest difference."""
    if not all(map(find_spec, ("onnx", "onnxruntime", "onnxscript"))):
        raise AutomedError('Export needs ONNX. Install the extra: pip install ".[onnx]"')
    if file.exists() or not file.parent.is_dir():
        raise AutomedError(f"{file} must be a new file in a folder that exists.")
    import onnxruntime

    whole = _Graph(model.on(Runtime("cpu"))).eval()
    examples, _ = _probe(whole, images=5)
    with torch.no_grad():
        whole(examples)  # what has no graph says so here, and not inside the tracer
    graph, difference = _traced(whole, examples), 0.0
    session = onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"])
    for images, lacking in [(1, 0), (4, 0), *[(2, 1)] * (len(whole.views) > 1)]:
        inputs, expected = _probe(whole, images, lacking)
        [given] = session.run(
            None, dict(zip(whole.names(), map(Tensor.numpy, inputs), strict=True))
        )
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


def _probe(whole: _Graph, images: int, lacking: int = 0) -> tuple[list[Tensor], Array]:
    """Inputs with so many drawn images in each view, and what the model itself makes of them.

    The first `lacking` views have none.
    """
    model, views = whole.model, len(whole.views) - lacking
    drawn = [draw_slice(patient, 0).astype(np.float32) for patient in range(images * views)]
    drawn[-1] = np.dstack([drawn[-1], drawn[-1] ** 2, drawn[0]])
    pixels = [model.pixels(Rendered([view])) for view in drawn]
    one = Case("", (), (), (), (0,) * lacking + (images,) * views)
    cases = [one] if whole.is_of_one_case else [replace(one, views=(1,))] * images
    sizes = [encoder.backbone.size for encoder in model.encoders]
    inputs = [
        Runtime("cpu").images([each[sizes.index(size)][0] for each in some]).contiguous()
        for some in shards(pixels, images)
        for size in whole.sizes
    ]
    inputs[:0] = [each[:0] for each in inputs[: len(whole.sizes)]] * lacking
    usual = [0.0 if each.categories else each.median for each in model.variables]
    codes = torch.tensor([usual] * len(cases))
    codes[1:, :1] = torch.nan
    expected = model.outputs(model.embed(pixels, cases), codes)
    return inputs + [codes] * bool(model.variables), expected


def _traced(whole: _Graph, examples: Sequence[Tensor]) -> bytes:
    counts = [
        torch.export.Dim(f"images_{view}" if view else "images") for view in range(len(whole.views))
    ]
    shapes: list[Any] = [{0: count} for count in counts for _ in whole.sizes]
    if whole.model.variables:
        shapes.append({} if whole.is_of_one_case else shapes[0])
    logger, level = logging.getLogger("torch.onnx"), logging.getLogger("torch.onnx").level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                whole,
                (list(examples),),
                input_names=whole.names(),
                output_names=[whole.model.target.objective.output_name],
                dynamic_shapes=(shapes,),
                dynamo=True,
                verbose=False,
            )
    finally:
        logger.setLevel(level)
    assert program
    about = whole.model.about
    metadata = {name: about[name] for name in _METADATA} | whole.model.target.description()
    for name, value in (metadata | {"variables": about["head"]["variables"]}).items():
        program.model.metadata_props[name] = json.dumps(value)
    for node in program.model.graph.all_nodes():  # their stack traces name this machine's files
        node.metadata_props.clear()
    return program.model_proto.SerializeToString()
