"""Standardising features, in a way that a saved model can repeat."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from automed import Array

if TYPE_CHECKING:
    from torch import Tensor

_EVEN_CATEGORY = 0.5  # the deviation of a column of as many ones as zeros


def standardise(features: Array, floor: float = 0.0) -> tuple[Array, dict[str, Array]]:
    """The features with mean 0 and deviation 1, and their `scaling`."""
    state = scaling(features, floor)
    return scaled(state, features), state


def scaling(features: Array, floor: float = 0.0, variables: int = 0) -> dict[str, Array]:
    """The state that `scaled` and `standardised` go by.

    Args:
        features: Rows × features.
        floor: Added to each deviation, as a share of the median one. It keeps a feature that is
            nearly constant in training from swamping the others when a new image moves it.
        variables: How many of the last features are clinical variables. Together they get a
            variance of 1, of which a rare category has less than a common one.
    """
    mean, spread = features.mean(axis=0), features.std(axis=0)
    varies = spread > 1e-6 * np.abs(mean) + 1e-12
    of_image = np.arange(len(mean)) < len(mean) - variables
    typical = np.median(spread[varies & of_image]) if (varies & of_image).any() else 0.0
    unit = np.maximum(spread, _EVEN_CATEGORY)
    total = np.linalg.norm((spread / unit)[varies & ~of_image])
    scale = np.where(of_image, spread + floor * typical, unit * total)
    return {"mean": mean, "scale": np.where(varies, scale, np.inf).astype(features.dtype)}


def scaled(state: Mapping[str, Array], features: Array) -> Array:
    """`standardised`, on arrays."""
    rows = features - state["mean"]
    rows /= state["scale"]
    return rows


def standardised(state: Mapping[str, Array], features: Tensor) -> Tensor:
    """New rows, standardised as the training rows were."""
    return (features - features.new_tensor(state["mean"])) / features.new_tensor(state["scale"])


def moments(labels: Array) -> tuple[Array, Array]:
    """The mean and deviation of what is known in each column. The deviation is never 0."""
    known = np.ma.masked_invalid(labels.astype(float))
    spread = np.ma.filled(known.std(axis=0), 0)
    return np.ma.filled(known.mean(axis=0), 0), np.where(spread > 0, spread, 1)
