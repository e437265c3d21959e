"""A lesion's size, shape and intensity: what radiomics measures first."""

import math
from typing import NamedTuple

import numpy as np

from automed.arrays import Array, bounding_box, surface
from automed.imaging.files import Opened
from automed.imaging.grids import Geometry
from automed.imaging.preprocessing import grey
from automed.recipe.data import Preprocess

_RIM = 4
"""The width of a lesion's surroundings, in voxels."""
_MOST_VOXELS = 1_000_000
"""A larger lesion is measured on a coarser grid."""


class Measurements(NamedTuple):
    """The measurements of the whole region that a mask marks. An empty mask has just a size."""

    log_size: float = math.nan
    log_elongation: float = math.nan
    sphericity: float = math.nan
    solidity: float = math.nan
    """The region's share of its convex hull."""
    mean: float = math.nan
    deviation: float = math.nan
    skewness: float = math.nan
    contrast: float = math.nan
    """The region's mean, less that of its surroundings."""


def measure(opened: Opened, mask: Array, options: Preprocess) -> Measurements:
    """From a mask along the stored axes. Values with no unit count from black, 0, to white, 1."""
    from scipy import ndimage

    if not mask.any():
        return Measurements(log_size=0)
    geometry, levels = Geometry.of(opened, options), opened.levels(options)[0]
    mask, values = map(geometry.orientation.turn, (mask, opened.volumes[0].values))
    box = tuple(slice(max(each.start - _RIM, 0), each.stop + _RIM) for each in bounding_box(mask))
    step = math.ceil((mask[box].size / _MOST_VOXELS) ** (1 / len(geometry.spacing)))
    step = step if mask[box][::step, ::step, ::step].any() else 1
    coarser = (slice(None, None, step),) * 3
    values = np.stack([grey(each.astype(np.float32)) for each in values[box][coarser]])
    if not levels.kind:
        values = (values - levels.black) / (levels.white - levels.black or 1)
    mask, values = geometry.squeezed(mask[box][coarser]), np.nan_to_num(geometry.squeezed(values))
    inside, rim = values[mask], values[ndimage.binary_dilation(mask, iterations=_RIM) & ~mask]
    mean, deviation = float(inside.mean()), float(inside.std())
    return Measurements(
        *_size_and_shape(mask, step * np.array(geometry.spacing)),
        mean=mean,
        deviation=deviation,
        skewness=float(np.mean(((inside - mean) / (deviation or 1)) ** 3)),
        contrast=mean - float(rim.mean()) if len(rim) else math.nan,
    )


def _size_and_shape(mask: Array, spacing: Array) -> tuple[float, float, float, float]:
    from scipy import ndimage
    from scipy.spatial import ConvexHull

    axes, voxel = mask.ndim, float(spacing.prod())
    places = np.argwhere(mask) * spacing
    size, spread = len(places) * voxel, np.cov(places.T, bias=True) + np.diag(spacing**2 / 12)
    variances = np.linalg.eigvalsh(spread)
    # The slope of a blurred mask adds up to its border, where counting faces would overstate it.
    blurred = ndimage.gaussian_filter(np.pad(mask, _RIM).astype(np.float32), 1)
    border = np.linalg.norm(np.gradient(blurred, *spacing), axis=0).sum() * voxel
    unit_ball = math.pi ** (axes / 2) / math.gamma(axes / 2 + 1)
    least_border = axes * size * (unit_ball / size) ** (1 / axes)
    faces = np.argwhere(surface(mask))[:, None] + np.r_[np.eye(axes), -np.eye(axes)] / 2
    hull = ConvexHull(faces.reshape(-1, axes) * spacing).volume
    elongation = math.log(variances[-1] / variances[0]) / 2
    return math.log1p(size), elongation, min(least_border / border, 1), min(size / hull, 1)
