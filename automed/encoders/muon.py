"""Muon (Jordan and others, 2024), which reaches a given loss in fewer steps than Adam.

torch's own takes no convolutions, and works in bfloat16, which most processors only emulate.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_MOMENTUM, _NEWTON_SCHULZ, _ITERATIONS = 0.9, (3.4445, -4.7750, 2.0315), 5
_LIKE_ADAM = 0.2
"""The root mean square of Adam's usual update, so that both can share a learning rate."""
_LEAST_SIDE = 8


class Muon(torch.optim.AdamW):
    """Matrices and kernels take orthogonalised momentum. All else is left to AdamW."""

    def __init__(self, parameters: Iterable[Tensor], rate: float, decay: float) -> None:
        super().__init__(parameters, rate, (0.9, 0.98), weight_decay=0)
        self.decay = decay

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        [group] = self.param_groups
        for weights in filter(_is_a_matrix, group["params"]):
            state: dict[str, Any] = self.state[weights]
            if not state:
                state |= {"step": torch.tensor(0.0), "momentum": torch.zeros_like(weights)}
            state["momentum"].lerp_(weights.grad, 1 - _MOMENTUM)
            update = _orthogonalised(weights.grad.lerp(state["momentum"], _MOMENTUM).flatten(1))
            size = group["lr"] * _LIKE_ADAM * max(update.shape) ** 0.5
            weights.mul_(1 - group["lr"] * self.decay)
            weights.sub_(update.reshape(weights.shape), alpha=size)
            weights.grad = None
        super().step()


def _is_a_matrix(weights: Tensor) -> bool:
    is_wide = weights.ndim > 1 and min(len(weights), weights[0].numel()) >= _LEAST_SIDE
    return is_wide and weights.grad is not None


def _orthogonalised(matrix: Tensor) -> Tensor:
    """The matrix with its singular values near 1. It iterates on the small Gram matrix."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-12)
    gram, (a, b, c) = matrix @ matrix.T, _NEWTON_SCHULZ
    product = identity = torch.eye(len(gram), device=gram.device)
    for _ in range(_ITERATIONS):
        factor = a * identity + b * gram + c * gram @ gram
        product, gram = factor @ product, factor @ gram @ factor
    return product @ matrix
