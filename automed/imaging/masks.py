"""Segmentation masks: which voxels of a file are marked."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from automed.imaging.failures import checked_format
from automed.imaging.readers.npy import npy_voxels
from automed.imaging.readers.pictures import stored_frames
from automed.imaging.readers.views import Refusal, Request
from automed.imaging.readers.volumes import Voxels

# Lossy compression leaves ripples of up to this share of a mark's brightness, and faint specks.
_RIPPLES, _SPECKS = 0.25, 8


@dataclass(frozen=True)
class Marks:
    """Where a mask is marked."""

    along: tuple[NDArray[np.bool_], ...]
    """For each of the stored planes, rows and columns, whether it holds a marked voxel."""
    steps: NDArray[Any] | None
    format: str
    centre: NDArray[Any] | None

    @property
    def shape(self) -> tuple[int, ...]:
        """The mask's planes, rows and columns."""
        return tuple(map(len, self.along))

    def transposed(self, axes: tuple[int, ...]) -> "Marks":
        """With the axes in another order, and no orientation."""
        return replace(self, along=tuple(self.along[axis] for axis in axes), steps=None)


def read_mask(file: Path) -> Marks:
    """The marks in a file of any format, or a DICOM series' folder. Its planes only stream past."""
    kind = "DICOM" if file.is_dir() else checked_format(file)
    with _open(file, kind) as voxels:
        Request().choose(*voxels.shape)
        planes, rows, columns = (np.zeros(length, bool) for length in voxels.shape)
        for index, plane in enumerate(voxels.planes):
            marked: Any = np.atleast_3d((plane > 0) | (plane < 0)).any(axis=2)
            planes[index] = marked.any()
            rows |= marked.any(axis=1)
            columns |= marked.any(axis=0)
    return Marks((planes, rows, columns), voxels.steps, kind, voxels.centre)


def _open(file: Path, kind: str) -> AbstractContextManager[Voxels]:
    match kind:
        case "DICOM":
            from automed.imaging.readers.dicom import dicom_voxels
            from automed.imaging.readers.dicom_series import series_in, series_voxels

            is_series = file.is_dir()
            return nullcontext(series_voxels(series_in(file)) if is_series else dicom_voxels(file))
        case "NIfTI":
            from automed.imaging.readers.nifti import open_nifti

            return open_nifti(file)
        case "NRRD" | "MetaImage":
            from automed.imaging.readers.itk import open_itk

            return open_itk(file, kind, Request())
        case "NumPy":
            return nullcontext(npy_voxels(file))
    planes = list(_marked_frames(file, kind))
    if not planes:
        raise Refusal("holds no pixels. Export it again.")
    return nullcontext(Voxels(planes, (len(planes), *planes[0].shape), None))


def _marked_frames(file: Path, kind: str) -> Iterator[NDArray[Any]]:
    for frame in stored_frames(file, kind):
        values = np.atleast_3d(frame)
        if values.shape[2] in (2, 4):
            values, seen = values[..., :-1], values[..., -1] > 0
            if seen.any() and not seen.all():  # drawn on a clear layer, perhaps in black
                coloured = seen & values.any(axis=2)
                yield coloured if coloured.any() else seen
                continue
        lossy = kind == "JPEG" or (kind == "WebP" and values.max() > 2 * _SPECKS)
        yield _unlike_background(values, lossy=bool(lossy))


def _unlike_background(values: NDArray[Any], *, lossy: bool) -> NDArray[Any]:
    """The background is black, or else the one colour that runs all the way round the marks."""
    tolerance = 0.0
    if lossy:
        from scipy.ndimage import median_filter

        values = median_filter(values, (3, 3, 1)).astype(np.int16)
        if values.max() > 2 * _SPECKS:
            tolerance = _RIPPLES * float(np.ptp(values, axis=(0, 1)).max())
        tolerance = max(tolerance, _SPECKS)

    def unlike(colour: NDArray[Any] | int) -> Any:
        differs = np.abs(values - colour) > tolerance if lossy else values != colour
        return differs.any(axis=2)

    values = np.nan_to_num(values) if values.dtype.kind == "f" else values
    marked = unlike(values[0, 0])
    framed = not (marked[[0, -1]].any() or marked[:, [0, -1]].any())
    return marked if framed and marked.any() else unlike(0)
