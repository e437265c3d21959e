"""The outputs kept of a case's outline: its unit, and each structure's agreement with the truth."""

import numpy as np

from automed.arrays import Array
from automed.targets.segmentation.overlap import Agreement

UNITS = ("pixels", "voxels", "mm²", "mm³")
FIELDS = (*Agreement._fields, "unit")
"""Outputs are cases × structures × these. The unit is a place among `UNITS`."""


def field(outputs: Array, name: str) -> Array:
    """Cases × structures."""
    return outputs[..., FIELDS.index(name)]


def units_of(outputs: Array) -> list[str]:
    """The unit of each case's sizes."""
    return [UNITS[int(each)] for each in field(outputs, "unit")[:, 0]]


def drawn(outputs: Array) -> Array:
    """Cases × structures: whether the model drew any of it."""
    return (field(outputs, "size") > 0).astype(np.int8)
