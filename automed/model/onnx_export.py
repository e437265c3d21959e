"""A model as one ONNX graph, from preprocessed pixels to calibrated outputs."""

import json
import logging
import warnings
from collections.abc import Iterator, Sequence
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
from automed.encoders.devices import Runtime
from automed.encoders.outliner import patches_for, resized
from automed.errors import AutomedError
from automed.files.drafts import replacing
from automed.imaging.rendering import Rendered
from automed.ingest.demo import draw_slice
from automed.model.model import Model
from automed.model.segmenter import Segmenter, probabilities_of
from automed.plugin.patches import STEP

Probe = tuple[list[Tensor], Array]
"""A graph's inputs, and what the model itself makes of them."""
TOLERANCE = 1e-3
_METADATA = ("preprocess", "calibration", "synthetic", "volumes", "views")


class CaseGraph(nn.Module):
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
            return (own + network.features(images.flip(3))) / 2 if encoder.flips else own

        every = list(map(features, range(len(self.model.encoders))))
        counts = [inputs[view * len(self.sizes)].shape[0] for view in range(len(self.views))]
        sizes = [counts] if self.is_of_one_case else None
        return self.model.forward(
            every, patches.__getitem__, sizes=sizes, codes=inputs[-1], traced=True
        ).float()

    def shapes(self) -> list[Any]:
        """The axes of each input that may have any length."""
        names = (f"images_{n}" if n else "images" for n in range(len(self.views)))
        counts = map(torch.export.Dim, names)
        shapes: list[Any] = [{0: count} for count in counts for _ in self.sizes]
        return shapes + [{} if self.is_of_one_case else shapes[0]] * bool(self.model.variables)

    def metadata(self) -> dict[str, Any]:
        """The metadata that the graph's user needs, beyond that of any model."""
        return {"variables": self.model.about["head"]["variables"]}

    def probes(self) -> Iterator[Probe]:
        """Probe inputs: the first is for tracing, and the others test the graph."""
        yield from map(self._probe, (5, 1, 4))
        if len(self.views) > 1:
            yield self._probe(2, lacking=1)

    def _probe(self, images: int, lacking: int = 0) -> Probe:
        """Inputs with so many drawn images in each view, and what the model itself makes of them.

        The first `lacking` views have none.
        """
        model, views = self.model, len(self.views) - lacking
        drawn = [draw_slice(patient, 0).astype(np.float32) for patient in range(images * views)]
        drawn[-1] = np.dstack([drawn[-1], drawn[-1] ** 2, drawn[0]])
        pixels = [model.pixels(Rendered([image])) for image in drawn]
        one = Case("", (), (), (), (0,) * lacking + (images,) * views)
        cases = [one] if self.is_of_one_case else [replace(one, views=(1,))] * images
        sizes = [encoder.backbone.size for encoder in model.encoders]
        inputs = [
            Runtime("cpu").images([each[sizes.index(size)][0] for each in some]).contiguous()
            for some in shards(pixels, images)
            for size in self.sizes
        ]
        inputs[:0] = [each[:0] for each in inputs[: len(self.sizes)]] * lacking
        usual = [0.0 if each.categories else each.median for each in model.variables]
        codes = torch.tensor([usual] * len(cases))
        codes[1:, :1] = torch.nan
        expected = model.outputs(model.embed(pixels, cases), codes)
        return inputs + [codes] * bool(model.variables), expected


class OutlineGraph(nn.Module):
    """From N × channels × the decoder's grid in [0, 1], to the probabilities of the background
    and of each structure in the channels' place."""

    def __init__(self, model: Segmenter) -> None:
        super().__init__()
        self.model, self.network = model, model.network
        self.backbone = model.encoders[0].network if model.encoders else None

    def names(self) -> list[str]:
        """The names of the graph's inputs."""
        return ["pixels"]

    def forward(self, inputs: list[Tensor]) -> Tensor:
        [images] = inputs
        network = self.network if self.model.decoder.spacing else self.network.scores
        scores = network(images, patches_for(self.backbone, images)) + self.model.calibration.bias
        return probabilities_of(resized(scores, images.shape[2:]))

    def shapes(self) -> list[Any]:
        """Any number of pictures, or one volume whose sides are multiples of the strides."""
        if not self.model.decoder.spacing:
            return [{0: torch.export.Dim("images")}]
        axes = enumerate(zip(("slices", "rows", "columns"), self.network.strides, strict=True), 2)
        return [{axis: stride * torch.export.Dim(name) for axis, (name, stride) in axes}]

    def metadata(self) -> dict[str, Any]:
        """The metadata that the graph's user needs, beyond that of any model."""
        return self.model.decoder.grid._asdict() | {"strides": self.network.strides}

    def probes(self) -> Iterator[Probe]:
        """Probe inputs: the first is for tracing, and the others test the graph."""
        model, side, strides = self.model, self.model.decoder.size, self.network.strides
        for count in (3, 1, 2):
            lengths = np.multiply(strides, count + np.arange(len(strides)))
            shape = (count, side, side) if side else lengths.tolist()
            drawn = torch.tensor(np.stack([draw_slice(n, 0) for n in range(3)]))[None, None]
            image = (255 * resized(drawn, shape)[0].expand(model.channels, -1, -1, -1)).byte()
            [scores] = model.scores([image.numpy()])
            probabilities = probabilities_of(resized(scores[None] + model.calibration.bias, shape))
            pair = [image[None] / 255, probabilities]
            given, expected = (each[0].transpose(0, 1) if side else each for each in pair)
            yield [given.contiguous()], expected.numpy()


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
