"""The head of a model: everything between the images' features and a case's raw outputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from automed.arrays import Array
from automed.encoders.encoder import Encoder
from automed.errors import AutomedError
from automed.plugin.classifier import Classifier, TensorClassifier

_BLOCK = 512


def pooled(features: Tensor, sizes: Sequence[int] | None) -> Tensor:
    """The mean of each case's rows. Without `sizes`, each row is a case."""
    if sizes is None:
        return features
    if len(sizes) == 1:  # a graph's one case, of any size
        return features.mean(dim=0, keepdim=True)
    return torch.stack([each.mean(dim=0) for each in features.split(list(sizes))])


def classifier_inputs(
    features: Sequence[Tensor], classifier: Classifier, encoders: Sequence[Encoder]
) -> Tensor:
    """Several networks' features side by side, or the mean of their own heads' scores."""
    if not classifier.uses_head:
        return torch.cat(list(features), dim=1)
    scores = [
        encoder.network.head(each.to(encoder.runtime.device)).cpu()
        for encoder, each in zip(encoders, features, strict=True)
    ]
    return torch.stack(scores).mean(dim=0)


@dataclass(frozen=True)
class Head:
    """The selected columns, and the classifier with what it learned."""

    columns: Array
    classifier: Classifier
    state: Mapping[str, Array]

    def forward(self, inputs: Tensor, traced: bool = False) -> Tensor:
        """The raw outputs. If it is being `traced` for export, all of it runs in torch."""
        chosen = inputs[:, torch.tensor(self.columns)]
        if not traced:
            blocks = (block.numpy() for block in chosen.split(_BLOCK))
            raw = np.concatenate([self.classifier.predict(self.state, each) for each in blocks])
            return torch.tensor(raw, dtype=torch.float64)
        if not isinstance(self.classifier, TensorClassifier):
            raise AutomedError(f'"{self.classifier.name}" is no TensorClassifier, so has no graph.')
        return self.classifier.forward(self.state, chosen.double())
