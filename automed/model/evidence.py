"""The evidence in each place of a case's images, for a model that pools patches."""

from collections.abc import Sequence

import torch
from torch import Tensor

from automed.arrays import Array
from automed.encoders.embedding import Bags
from automed.model.head import Head
from automed.model.model import Model
from automed.plugin.patch_layout import resampled
from automed.plugin.pooling import PatchPooling

_LEAST_STEP = 0.5


@torch.no_grad()
def evidence_of(model: Model, features: Sequence[Bags], *, codes: Tensor, answer: Array) -> Array:
    """Images × side × side: how far each place speaks for the answer, or below 0 against it.

    Args:
        model: At least one of its members pools patches. The others have no part in this.
        features: Each encoder's features of one case.
        codes: The case's variables.
        answer: The model's outputs for it.
    """
    parts = []
    for member in model.members:
        head, pooling = member.head, member.head.pooler.pooling
        if isinstance(pooling, PatchPooling):
            [patches] = Bags.joined([features[place] for place in member.networks]).patch_tensors()
            patches = head.pooler.marked(patches)
            row = head.pooler.pool(patches)
            direction = _direction(model, head, row, codes=codes, answer=answer)
            [own] = pooling.evidence(head.pooler.state, patches, direction)
            parts.append(member.weight * own[..., None] * own[0].numel())
    side = max(each.shape[1] for each in parts)
    total = torch.stack([resampled(each, side) for each in parts]).sum(dim=(0, 4))
    return (total / side**2).numpy()


def outline_of(model: Model, features: Sequence[Bags], row: int) -> Array | None:
    """Side × side: how likely each place of one image is lesion, if a member outlines it."""
    for member in model.members:
        if localiser := member.head.pooler.localiser:
            [patches] = Bags.joined([features[place] for place in member.networks]).patch_tensors()
            return localiser.chances(patches[:, row])[0, ..., 0].numpy()
    return None


def _direction(model: Model, head: Head, row: Tensor, *, codes: Tensor, answer: Array) -> Tensor:
    """The slope of the answer's evidence along each column of a pooled row.

    The steps are wide, so that a classifier of votes has a slope too. If it has none even so, the
    row stands in.
    """
    step = max(float(row.square().mean().sqrt()), _LEAST_STEP)
    steps = step * torch.eye(row.shape[1])
    probes = torch.cat([row + steps, row - steps])
    raw = head.forward(probes, sizes=None, codes=codes.expand(len(probes), -1), target=model.target)
    evidence = model.target.objective.evidence(model.calibration.forward(raw).numpy(), answer)
    higher, lower = torch.tensor(evidence, dtype=torch.float32).chunk(2)
    return (higher - lower) / (2 * step) if (higher != lower).any() else row[0]
