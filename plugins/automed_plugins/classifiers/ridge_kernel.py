"""Gaussian kernels on images' features and on clinical variables, and their product or sum."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from automed import Array
from automed_plugins.kernels import squared_distances

if TYPE_CHECKING:
    from torch import Tensor

_LANDMARKS = 256


class Distances:
    """Rows × others of squared distances: per feature of the images, and in the variables."""

    def __init__(self, rows: Array, others: Array, variables: int) -> None:
        width = rows.shape[1] - variables
        self.images = _squared_distances(rows[:, :width], others[:, :width])
        self.images /= max(width, 1)
        if variables:
            self.variables = _squared_distances(rows[:, width:], others[:, width:])


class Kernel(NamedTuple):
    """exp(−gamma · images − times · variables) + exp(−plus · variables), of `Distances`.

    Where `plus` is 0, there is no second term.
    """

    gamma: float
    times: float = 0.0
    plus: float = 0.0

    def of(self, distances: Distances) -> Array:
        """Rows × others."""
        exponents = distances.images * np.float32(-self.gamma)
        if self.times:
            exponents -= distances.variables * np.float32(self.times)
        matrix = _exp(exponents)
        if self.plus:
            matrix += _exp(distances.variables * np.float32(-self.plus))
        return matrix

    def state(self, features: int, variables: int) -> dict[str, Array]:
        """The arrays that `kernel_from_state` needs besides the landmarks."""
        state = {"gamma": np.array([self.gamma / max(features - variables, 1)])}
        if variables:
            state["variables"] = np.array([variables, self.times, self.plus], float)
        return state


def kernel_from_state(state: Mapping[str, Array], rows: Tensor) -> Tensor:
    """The kernel of standardised rows and the stored landmarks, in torch.

    Landmarks are widened to float64 a few at a time, which is several times quicker for few rows.
    """
    import torch

    stored = state["rows"]
    some = (stored[at : at + _LANDMARKS] for at in range(0, len(stored), _LANDMARKS))
    return torch.cat([_kernel(state, rows, rows.new_tensor(each)) for each in some], dim=1)


def _kernel(state: Mapping[str, Array], rows: Tensor, landmarks: Tensor) -> Tensor:
    gamma = float(state["gamma"][0])
    if "variables" not in state:
        return (-gamma * squared_distances(rows, landmarks)).exp()
    count, times, plus = state["variables"].tolist()
    width = landmarks.shape[1] - int(count)
    variables = squared_distances(rows[:, width:], landmarks[:, width:])
    images = squared_distances(rows[:, :width], landmarks[:, :width]) if width else 0
    kernel = (-times * variables - gamma * images).exp()
    return kernel + (-plus * variables).exp() if plus else kernel


def _squared_distances(rows: Array, others: Array) -> Array:
    """Made in place, to spare memory."""
    distances = rows @ others.T
    distances *= -2
    distances += np.einsum("ij,ij->i", rows, rows)[:, None]
    distances += np.einsum("ij,ij->i", others, others)
    return distances.clip(0, out=distances)


def _exp(exponents: Array) -> Array:
    """Values too small to matter are raised, because subnormal numbers slow the solvers badly."""
    return np.asarray(np.exp(exponents.clip(-25, out=exponents), out=exponents))
