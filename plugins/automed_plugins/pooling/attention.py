"""Gated attention pooling (Ilse, Tomczak and Welling, 2018)."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pydantic

import automed
from automed import Array
from automed_plugins.standardisation import moments, scaled, scaling

if TYPE_CHECKING:
    from torch import Tensor

ILSE_2018 = (
    "Ilse M, Tomczak JM, Welling M. Attention-based deep multiple instance learning. ICML 2018."
)
_MOST_ROWS_FOR_AXES = 2000
_LEARNING_RATE = 0.03


class Attention(automed.Pooling):
    """A weighted mean of the features, with each image's weight learned from the cases' labels.

    An image h gets a weight in proportion to exp(w · (tanh(V h) ⊙ sigmoid(U h))). So that a few
    dozen cases suffice, h is its leading principal components, and several such networks are
    trained apart and their weights averaged.
    """

    name = "attention"
    learns: ClassVar[bool] = True
    components: pydantic.PositiveInt = 64
    """How many principal components the attention sees."""
    hidden: pydantic.PositiveInt = 4
    """The gated units of each network."""
    networks: pydantic.PositiveInt = 4
    """How many networks are averaged."""
    steps: pydantic.PositiveInt = 100
    """Steps of Adam, each on all cases."""
    penalty: pydantic.NonNegativeFloat = 1.0
    """The L2 penalty, against the sum of the cases' squared errors. More draws it to the mean."""

    def fit(self, task: automed.PoolingTask) -> Mapping[str, Array]:
        """Find the components, and train the networks on them."""
        mean, axes = _principal_axes(task, self.components)
        rows = np.concatenate([(bag - mean) @ axes for bag in task.bags])
        return {"mean": mean, "axes": axes} | self._train(rows, task)

    def pool(self, state: Mapping[str, Array], rows: Tensor) -> Tensor:
        """The rows' weighted mean."""
        weights = {name: rows.new_tensor(array) for name, array in state.items()}
        scores = _scores(weights, (rows - weights["mean"]) @ weights["axes"])
        return (scores.softmax(dim=0).mean(dim=1, keepdim=True) * rows).sum(dim=0)

    def in_prose(self) -> automed.Prose:
        return automed.Prose(
            "gated attention",
            f"The attention saw up to {self.components} principal components, and was the mean "
            f"of {self.networks} networks of {self.hidden} units, trained anew in each fold.",
            references=[ILSE_2018],
        )

    def _train(self, rows: Array, task: automed.PoolingTask) -> dict[str, Array]:
        """Each network learns with a linear head of its own, which is then dropped."""
        import torch

        def tensor(array: Array) -> Tensor:
            return torch.tensor(array, dtype=torch.float32)

        def drawn(*shape: int) -> Tensor:
            return tensor(task.rng.normal(0, 0.1, shape)).requires_grad_()

        mean, spread = moments(task.targets)
        targets = tensor(np.nan_to_num((task.targets - mean) / spread))[:, None]
        known = np.isfinite(task.targets)
        case_weights = tensor(known * task.weights[:, None] / task.weights.mean())
        cases, outputs = task.targets.shape
        case = torch.tensor(np.repeat(np.arange(cases), [len(bag) for bag in task.bags]))
        images, width, units = tensor(rows), rows.shape[1], self.networks * self.hidden
        weights = {"v": drawn(width, units), "u": drawn(width, units)}
        weights["w"] = drawn(self.networks, self.hidden)
        head, bias = drawn(width, self.networks * outputs), drawn(self.networks, outputs)
        optimizer = torch.optim.Adam([bias], _LEARNING_RATE)
        penalised = {"params": [*weights.values(), head], "weight_decay": 2 * self.penalty}
        optimizer.add_param_group(penalised)

        def by_case(values: Tensor) -> Tensor:
            return values.new_zeros(cases, *values.shape[1:]).index_add(0, case, values)

        for _ in range(self.steps):
            raised = _scores(weights, images).clamp(-30, 30).exp()[..., None]
            votes = (images @ head).unflatten(1, (self.networks, outputs))
            errors = by_case(raised * votes) / by_case(raised) + bias - targets
            optimizer.zero_grad()
            torch.autograd.backward((case_weights[:, None] * errors**2).sum() / outputs)
            optimizer.step()
        return {name: each.detach().numpy() for name, each in weights.items()}


def _scores(weights: Mapping[str, Tensor], images: Tensor) -> Tensor:
    """Images × networks, before the softmax."""
    gated = (images @ weights["v"]).tanh() * (images @ weights["u"]).sigmoid()
    return (gated.reshape(-1, *weights["w"].shape) * weights["w"]).sum(dim=2)


def _principal_axes(task: automed.PoolingTask, count: int) -> tuple[Array, Array]:
    """The images' mean, and features × axes that give components with a mean variance of 1."""
    from sklearn.utils.extmath import randomized_svd

    each = max(_MOST_ROWS_FOR_AXES // len(task.bags), 1)
    sample = np.concatenate([bag[task.rng.permutation(len(bag))[:each]] for bag in task.bags])
    state, seed = scaling(sample, floor=0.1), int(task.rng.integers(2**31))
    _, sizes, axes = randomized_svd(scaled(state, sample), count, n_iter=2, random_state=seed)
    spread = float(np.sqrt(np.mean(sizes**2) / len(sample))) or 1.0
    return state["mean"], axes.T / (spread * state["scale"][:, None])


@automed.hookimpl
def automed_pooling() -> list[type[automed.Pooling]]:
    return [Attention]
