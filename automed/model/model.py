"""A fitted model, in memory. Test cases, `predict`, heat maps and ONNX share its forward path."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from automed.arrays import Array
from automed.cache.workspace import Workspace
from automed.cohort.cases import Case
from automed.encoders.devices import Runtime, full_float32
from automed.encoders.embedding import Bags, Embedder, FeatureExtractor
from automed.errors import AutomedError
from automed.model.head import Head, own_scores
from automed.model.linear import LinearModel
from automed.model.outliers import OutlierDetector
from automed.model.pooling import Sizes
from automed.model.variables import Variable, codes_of
from automed.plugin.component import Component
from automed.plugin.patch_layout import side_by_side
from automed.recipe.schema import Evaluation
from automed.targets.base import Target
from automed.targets.objective import Calibration

OTHER_COLUMNS = ("path", "label", "unlike_training", "error")
"""The columns that may stand beside a target's own, in a table of answers."""


@dataclass(frozen=True)
class Answers:
    """A model's answers for some cases."""

    outputs: Array
    predicted: Array
    unlike: Array
    """Whether each is unlike the training data."""
    features: Array
    """The features from which `unlike` was judged."""

    def __getitem__(self, rows: Array) -> "Answers":
        return Answers(*(each[rows] for each in vars(self).values()))


@dataclass(frozen=True)
class Member:
    """One head of a model. An ensemble has several, which may share encoders."""

    head: Head
    networks: Sequence[int]
    """The places, among the model's encoders, of those whose features it takes."""
    weight: float = 1.0
    """The member's share in the mean of the members' raw outputs."""


@dataclass(frozen=True)
class Model(FeatureExtractor):
    """A fitted model: its encoders, heads, calibration and outlier detector."""

    target: Target
    members: Sequence[Member]
    calibration: Calibration
    outliers: OutlierDetector
    about: Mapping[str, Any]
    """The record of how the model was made, for its card and model.json."""
    local_layers: Sequence[LinearModel] = field(default=(), kw_only=True)
    """Each adaptation's layer, which changes the raw outputs by them and a case's mean features."""

    @property
    def variables(self) -> Sequence[Variable]:
        """The clinical variables, which all members share."""
        return self.members[0].head.variables if self.members else ()

    @property
    def components(self) -> list[Component]:
        """The model's backbones, then its members' decoders, poolings and classifiers."""
        heads = [member.head for member in self.members]
        poolings = [head.pooler.pooling for head in heads if head.pooler.pooling]
        decoders = [head.pooler.localiser.decoder for head in heads if head.pooler.localiser]
        backbones = [encoder.backbone for encoder in self.encoders]
        return [*backbones, *decoders, *poolings, *(head.classifier for head in heads)]

    @property
    def with_patches(self) -> Container[int]:
        return {at for each in self.members if each.head.pooler.of_patches for at in each.networks}

    def on(self, runtime: Runtime) -> "Model":
        """The same model, on another device or in another precision."""
        return replace(self, encoders=[replace(each, runtime=runtime) for each in self.encoders])

    def in_float32(self, places: Container[int] | None = None) -> "Model":
        """The same model with all its encoders, or some, in the precision that predictions use."""
        encoders = [
            replace(each, runtime=each.runtime.exact)
            if each.runtime != each.runtime.exact and (places is None or place in places)
            else each
            for place, each in enumerate(self.encoders)
        ]
        return replace(self, encoders=encoders)

    def with_structures(self, names: tuple[str, ...]) -> "Model":
        """The same model, for masks that have other names for its structures."""
        return replace(self, preprocess=self.preprocess.model_copy(update={"structures": names}))

    def reporting(self, options: Evaluation, labels: Array | None = None) -> "Model":
        """The same model, with the outputs that the options ask for and any new labels allow."""
        target = self.target.settled(options, labels)
        calibration = target.objective.read_calibration(self.calibration.description())
        return replace(self, target=target, calibration=calibration)

    def cached_features(self, work: Workspace, cases: Sequence[Case]) -> list[Bags]:
        """Each encoder's features of a study's cases, through the cache."""
        return [
            Embedder.of(work, each, self.preprocess, place in self.with_patches).bags(cases)
            for place, each in enumerate(self.encoders)
        ]

    def test(self, work: Workspace, cases: Sequence[Case], codes: Tensor | None = None) -> Answers:
        """The answers for a study's cases, through the cache."""
        return self.predict(self.cached_features(work, cases), cases, codes)

    def forward(
        self,
        features: Sequence[Tensor],
        patches: Callable[[int], Iterable[Tensor]],
        *,
        sizes: Sizes | None,
        codes: Tensor,
        traced: bool = False,
        calibrated: bool = True,
    ) -> Tensor:
        """Calibrated outputs for cases.

        Args:
            features: Each encoder's features, with a row for each image or slice.
            patches: For an encoder's place, its patches of the cases, in batches.
            sizes: How many rows each view of each case has. Without them, each row is a case.
            codes: The cases' variables.
            traced: Whether it is being traced for export.
            calibrated: False gives the raw outputs.
        """

        def raw(member: Member) -> Tensor:
            head, own = member.head, [features[place] for place in member.networks]
            counts: Sizes | None
            if head.pooler.of_patches:
                batches = zip(*map(patches, member.networks), strict=True)
                rows, counts = head.pooler.patch_rows(map(side_by_side, batches)), None
            elif head.classifier.uses_head:  # a network's own head knows nothing of views
                counts = sizes and [[sum(case)] for case in sizes]
                encoders = [self.encoders[place] for place in member.networks]
                scores = own_scores(encoders, [each.shape[1] for each in own])
                rows = scores(head.pooler.rows(torch.cat(own, dim=1), counts))
            else:
                rows, counts = head.pooler.rows(torch.cat(own, dim=1), sizes), sizes
            return head.forward(rows, sizes=counts, codes=codes, target=self.target, traced=traced)

        weighted = [member.weight * raw(member) for member in self.members]
        outputs = torch.stack(weighted).sum(dim=0)
        for layer in self.local_layers:
            outputs = layer.answers(layer.scores(_means(torch.cat([*features], 1), sizes)), outputs)
        return self.calibration.forward(outputs) if calibrated else outputs

    def outputs(self, features: Sequence[Bags], codes: Tensor, *, calibrated: bool = True) -> Array:
        """`forward`, on arrays."""
        tensors = [torch.from_numpy(each.features) for each in features]
        with torch.no_grad(), full_float32():
            outputs = self.forward(
                tensors,
                lambda place: features[place].patch_tensors(),
                sizes=features[0].sizes.tolist(),
                codes=codes,
                calibrated=calibrated,
            ).numpy()
        if np.isnan(outputs).any():
            raise AutomedError(
                "The model's outputs are not numbers, so it predicts nothing. If it is a saved "
                "one, it is damaged: copy it again."
            )
        return outputs

    def predict(
        self, features: Sequence[Bags], cases: Sequence[Case], codes: Tensor | None = None
    ) -> Answers:
        """The answers for some cases, from each encoder's features of them.

        `codes` are their variables, if those were read with the rest of a table's.
        """
        codes = codes_of(self.variables, cases) if codes is None else codes
        outputs = self.outputs(features, codes)
        means = mean_features(features)
        calls, unlike = self.calibration.decide(outputs), self.outliers.is_unlike(means)
        return Answers(outputs, calls, unlike, means)


def _means(rows: Tensor, sizes: Sizes | None) -> Tensor:
    if sizes is None:
        return rows
    pieces = [rows] if len(sizes) == 1 else rows.split([sum(case) for case in sizes])
    return torch.stack([piece.mean(dim=0) for piece in pieces])


def mean_features(features: Sequence[Bags]) -> Array:
    """Cases × all the encoders' features, which the outlier detector goes by."""
    counts = features[0].sizes.sum(axis=1)
    sums = [np.add.reduceat(each.features, np.cumsum(counts) - counts) for each in features]
    return np.hstack(sums) / counts[:, None].astype(np.float32)
