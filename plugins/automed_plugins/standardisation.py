"""Standardising features, in a way that a saved model can repeat."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from automed import Array

if TYPE_CHECKING:
    from torch import Tensor


def standardise(features: Array, floor: float = 0.0) -> tuple[Array, dict[str, Array]]:
    """The features with mean 0 and deviation 1, and the state that `standardised` repeats it by.

    `floor` is added to each deviation, as a share of the median one. It keeps a feature that is
    nearly constant in training from swamping the others when a new image moves it.
    """
    mean, spread = features.mean(axis=0), features.std(axis=0)
    varies = spread > 1e-6 * np.abs(mean) + 1e-12
    typical = np.median(spread[varies]) if varies.any() else 0.0
    scale = np.where(varies, spread + floor * typical, np.inf).astype(features.dtype)
    return (features - mean) / scale, {"mean": mean, "scale": scale}


def standardised(state: Mapping[str, Array], features: Tensor) -> Tensor:
    """New rows, standardised as the training rows were."""
    return (features - features.new_tensor(state["mean"])) / features.new_tensor(state["scale"])
