"""A model that outlines. Test cases, `predict` and `explain` share its one path."""

from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import numpy as np
import safetensors.torch
import torch
from torch import Tensor
from torch.nn import functional

from automed.arrays import Array
from automed.cache.decoding import or_error, shards
from automed.cache.keys import key
from automed.cache.workspace import Workspace
from automed.cohort.cases import Case
from automed.encoders.devices import Runtime, full_float32, threads
from automed.encoders.outliner import Outliner, patches_for, resized
from automed.errors import AutomedError, Refusal, UnreadableImage, failures_named
from automed.imaging.files import open_sample
from automed.imaging.grids import Geometry, image_on
from automed.imaging.stored import StoredImage
from automed.ingest.wording import counted
from automed.model.model import Answers, Model
from automed.plugin.component import Component
from automed.plugin.decoder import Decoder
from automed.process.machine import parallel_map
from automed.process.progress import progress
from automed.targets.segmentation import Postprocessing, Segmentation, with_background
from automed.targets.segmentation_scorer import UNITS, Agreement, agreement

Output = TypeVar("Output")
_VERSION = 2
_PICTURES_AT_ONCE = 16
_MOST_VOXELS = 100_000_000


@dataclass(frozen=True)
class Outline:
    """The outline that a model drew on one image."""

    geometry: Geometry
    labels: Array
    """On the image's own grid, as it is shown: each structure's place from 1, or else 0."""
    unlike: bool
    """Whether the image is unlike the training data."""
    features: Array
    """The features from which `unlike` was judged."""
    scores: Tensor
    """The scores on the decoder's grid."""


@dataclass(frozen=True)
class Segmenter(Model):
    """A model that outlines. It has no members, and an encoder only if its decoder uses patches."""

    target: Segmentation
    calibration: Postprocessing
    decoder: Decoder
    weights: Path
    channels: int
    runtime: Runtime

    @cached_property
    def network(self) -> Outliner:
        """The decoder's network, ready for forward passes."""
        network = Outliner(
            self.decoder,
            channels=self.channels,
            structures=len(self.target.classes),
            backbone=self.encoders[0].network if self.encoders else None,
            shares_a_scale=self.preprocess.shares_a_scale,
        )
        network.load_state_dict(safetensors.torch.load_file(self.weights))
        return self.runtime.place(network).eval()

    @property
    def components(self) -> list[Component]:
        return [*super().components, self.decoder]

    def on(self, runtime: Runtime) -> "Segmenter":
        encoders = [replace(each, runtime=runtime) for each in self.encoders]
        return replace(self, encoders=encoders, runtime=runtime)

    def in_float32(self, places: Container[int] | None = None) -> "Segmenter":
        return self.on(self.runtime.exact)

    def with_structures(self, names: tuple[str, ...]) -> "Segmenter":
        if len(names) != len(self.target.classes):
            raise AutomedError(
                f"The model outlines {', '.join(self.target.classes)}. Give preprocess.structures "
                "a name for each, in that order."
            )
        return replace(self, target=replace(self.target, structures=names))

    def test(self, work: Workspace, cases: Sequence[Case], codes: Tensor | None = None) -> Answers:
        def scored(outline: Outline) -> tuple[Array, bool, Array]:
            return self.measured(outline, self.truth(outline)), outline.unlike, outline.features

        networks = self.weights, [(each.backbone, each.weights) for each in self.encoders]
        own = self.decoder, self.preprocess, self.target.in_masks, self.calibration, self.runtime
        name = key(_VERSION, networks, own, vars(self.outliers), [case.digests for case in cases])
        with work.clock.step("outline"):
            measured = work.cache.value("outlines", name, lambda: self.outline_all(cases, scored))
        rows, unlike, features = map(np.array, zip(*measured, strict=True))
        outputs = rows.astype(float)
        return Answers(outputs, self.calibration.decide(outputs), unlike, features)

    def outline_all(self, cases: Sequence[Case], use: Callable[[Outline], Output]) -> list[Output]:
        """The results of `outline` for a study's cases. An unreadable image is an error."""
        results: list[Output] = []
        for each in self.outline([case.samples[0] for case in cases], use):
            if isinstance(each, UnreadableImage):
                raise each
            results.append(each)
        return results

    def outline(
        self, samples: Sequence[StoredImage], use: Callable[[Outline], Output]
    ) -> Iterator[Output | UnreadableImage]:
        """The result of `use` on each sample's outline, which is then let go. Threads call it."""

        def finish(each: tuple[Geometry, Array, Tensor]) -> Output:
            geometry, image, scores = each
            labels = self.labels_of(scores, geometry.shape)
            [unlike] = self.outliers.is_unlike(features := image_statistics(image))
            return use(Outline(geometry, labels, bool(unlike), features[0], scores))

        with progress("Outlining", len(samples)) as advance:
            for some in shards(samples, 1 if self.about["volumes"] else _PICTURES_AT_ONCE):
                read = parallel_map(lambda sample: or_error(self._read, sample), some)
                readable = [each for each in read if isinstance(each, tuple)]
                scores = self.scores([image for _, image in readable]) if readable else []
                jobs = [(*each, own) for each, own in zip(readable, scores, strict=True)]
                with threads(1):
                    made = iter(parallel_map(lambda job: or_error(finish, job), jobs))
                yield from (next(made) if isinstance(each, tuple) else each for each in read)
                advance(len(some))

    def scores(self, images: Sequence[Array]) -> list[Tensor]:
        """Structures × slices × rows × columns, for each image of bytes on the decoder's grid."""
        network, device = self.network, self.runtime.device
        if self.decoder.spacing:
            with torch.no_grad(), full_float32():
                volumes = (torch.from_numpy(each)[None].to(device) / 255 for each in images)
                return [network.scores(each, each[:, :0])[0].cpu() for each in volumes]
        backbone = self.encoders[0].network if self.encoders else None
        slices = [each for image in images for each in torch.from_numpy(image).unbind(1)]

        def forward(rows: Sequence[int]) -> list[Tensor]:
            batch = torch.stack([slices[row] for row in rows]).to(device) / 255
            return [network.scores(batch, patches_for(backbone, batch))]

        [scores] = self.runtime.infer(forward, len(slices), 1 if device == "cpu" else 8)
        return list(scores.transpose(0, 1).split([image.shape[1] for image in images], dim=1))

    def labels_of(self, scores: Tensor, shape: Sequence[int]) -> Array:
        """The outline that some scores make on a grid."""
        return self.calibration.cleaned(_labels(scores + self.calibration.bias, shape))

    def truth(self, outline: Outline) -> Array:
        """The image's own mask, numbered like the outline."""
        return outline.geometry.mask(self.preprocess, self.target.in_masks)

    def measured(self, outline: Outline, truth: Array | None = None) -> Array:
        """One case's outputs. Without a truth, they are just the sizes."""
        geometry, rows = outline.geometry, []
        for number in range(1, len(self.target.classes) + 1):
            drawn = geometry.squeezed(outline.labels == number)
            own = Agreement(np.count_nonzero(drawn) * float(np.prod(geometry.spacing)))
            if truth is not None:
                true, tolerance = geometry.squeezed(truth == number), self.calibration.tolerance
                own = agreement(drawn, true, spacing=geometry.spacing, tolerance=tolerance)
            rows.append([*own, UNITS.index(geometry.unit)])
        return np.array(rows)

    def _read(self, sample: StoredImage) -> tuple[Geometry, Array]:
        opened = open_sample(sample, self.preprocess.readers)
        geometry = Geometry.of(opened, self.preprocess)
        shape = self.decoder.grid.shape(geometry.shape, geometry.orientation.spacing)
        with failures_named(sample.path):
            if len(opened.volumes) != self.about["sequences"]:
                raise Refusal(
                    f"has {counted(len(opened.volumes), 'sequence')}, where the model takes "
                    f"{self.about['sequences']}. Give it the same ones, in the same order."
                )
            if self.decoder.spacing and geometry.is_flat:
                raise Refusal("is one slice, and the model outlines volumes. Give the whole scan.")
            if self.decoder.spacing and np.prod(shape) > _MOST_VOXELS:
                raise Refusal(
                    f"comes to over {_MOST_VOXELS:,} of the model's voxels. Check that its header "
                    "gives millimetres, or save a part of it."
                )
        return geometry, image_on(opened, self.preprocess, shape=shape, channels=self.channels)


def image_statistics(image: Array) -> Array:
    """One row of an image's greys, layout and texture, by which an unfamiliar one is told."""
    middle = torch.from_numpy(image[:, image.shape[1] // 2]) / 255
    grey = middle.mean(dim=0)
    rough = [(grey - grey.roll(step, axis)).abs().mean() for step in (1, 4) for axis in (0, 1)]
    parts = (
        functional.adaptive_avg_pool2d(grey[None], 4).flatten(),
        grey.quantile(torch.linspace(0.05, 0.95, 7)),
        middle.mean(dim=(1, 2)) - grey.mean(),
        (torch.stack(rough) + 1e-3).log() / 10,
    )
    return torch.cat(parts).numpy()[None]


def probabilities_of(scores: Tensor) -> Tensor:
    """N × the background and the structures × a grid, from a decoder's scores."""
    return with_background(scores).softmax(dim=1)


def _labels(scores: Tensor, shape: Sequence[int]) -> Array:
    """The likeliest structure of each voxel of an image's own grid, a slice at a time."""
    labels = np.zeros(shape, np.uint8)
    scores = resized(scores[None], (shape[0], *scores.shape[2:]))[0]
    if not scores.isfinite().all():
        raise AutomedError(
            "The model's outputs are not numbers. If it is a saved one, it is damaged."
        )
    for place in np.flatnonzero(scores.amax(dim=(0, 2, 3)) > 0):
        own = resized(scores[None, :, place], shape[1:])
        best = own[0, 0] > 0 if len(scores) == 1 else with_background(own)[0].max(0)[1]
        labels[place] = best.numpy()
    return labels
