"""Siemens' and UIH's mosaics, whose one frame is a grid of a volume's slices."""

import math
import warnings
from collections.abc import Iterator

import numpy as np
from pydicom import Dataset

from automed import Array, Refusal, Slice

_UIH_SLICES = (0x0065, 0x51, "Image Private Header")


def is_mosaic(header: Dataset) -> bool:
    """Whether the file says that it is one."""
    return not {"MOSAIC", "VFRAME", "GRID"}.isdisjoint(header.get("ImageType") or ())


def tile_slices(header: Dataset, whole: Slice) -> tuple[list[Slice], tuple[int, int]]:
    """Where each tile lies, and a tile's rows and columns."""
    is_siemens = "MOSAIC" in header.ImageType
    try:
        positions = _siemens_positions(header) if is_siemens else _uih_positions(header)
    except Exception:  # whatever a damaged private header makes its parser raise
        positions = []
    across = math.ceil(math.sqrt(len(positions)))
    down = across if is_siemens or not across else math.ceil(len(positions) / across)
    if not positions or header.Rows % down or header.Columns % across:
        raise Refusal(
            "is a mosaic of slices whose private header, which says where they lie, is missing or "
            "damaged. Export it with its private attributes, or as separate slices."
        )
    slices = [whole._replace(position=tuple(map(float, each))) for each in positions]
    return slices, (header.Rows // down, header.Columns // across)


def tiles(frame: Array, shape: tuple[int, ...]) -> Iterator[Array]:
    """A mosaic's tiles, row by row. `shape` is their count, and each one's rows and columns."""
    count, rows, columns = shape
    for top, left in (divmod(number, frame.shape[1] // columns) for number in range(count)):
        yield frame[top * rows : (top + 1) * rows, left * columns : (left + 1) * columns]


def _siemens_positions(header: Dataset) -> list[Array]:
    with warnings.catch_warnings(action="ignore"):  # that nibabel's DICOM readers may change
        from nibabel.nicom.dicomwrappers import MosaicWrapper

    mosaic = MosaicWrapper(header)
    step = mosaic.slice_normal * mosaic.voxel_sizes[2]
    return list(mosaic.image_position + np.outer(range(mosaic.n_mosaic), step))


def _uih_positions(header: Dataset) -> list[Array]:
    return [each.ImagePositionPatient for each in header.get_private_item(*_UIH_SLICES).value]
