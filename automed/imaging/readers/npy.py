"""An image or a volume saved with numpy.save."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from automed.imaging.npz import array_header
from automed.imaging.readers.pictures import shade_frames
from automed.imaging.readers.views import Decoded, Refusal, Request
from automed.imaging.readers.volumes import AS_STORED, Voxels, hang, show_volume, slice_axis


def read_npy(file: Path, request: Request) -> Decoded:
    """The image, or the slices of the volume that are asked for."""
    frames = _frames(file)
    if frames.ndim == 4:
        views = shade_frames(map(np.array, frames), request.choose(*frames.shape[:3]))
        return Decoded(views, "NumPy", frames=len(frames))
    voxels = Voxels(map(np.array, frames), frames.shape, None)
    decoded = show_volume(voxels, "NumPy", hanging=hang(AS_STORED, 0), request=request)
    if len(frames) == 1 and not decoded.hounsfield:  # as the same pixels in a picture file
        return replace(decoded, views=shade_frames(map(np.array, frames), [0]))
    return decoded


def npy_voxels(file: Path) -> Voxels:
    """The file's values, with the slices first."""
    frames = _frames(file)
    return Voxels(frames, frames.shape[:3], None)


def _frames(file: Path) -> NDArray[Any]:
    """The file is mapped, never loaded."""
    with file.open("rb") as stream:
        stored, _, dtype = array_header(stream)
    shape = tuple(length for length in stored if length != 1)
    colour = len(shape) > 2 and shape[-1] == 3
    if dtype.kind not in "buif" or len(shape) - colour not in (2, 3):
        raise Refusal(
            f"holds {dtype} of shape {stored}, where numbers of shape H × W, H × W × 3, "
            "D × H × W or D × H × W × 3 are needed. Save one image or volume to a file."
        )
    values = np.load(file, mmap_mode="r", allow_pickle=False).reshape(shape)
    frames = values if len(shape) - colour == 3 else values[np.newaxis]
    return frames if colour else _slices_first(frames)


def _slices_first(voxels: NDArray[Any]) -> NDArray[Any]:
    """An array has no geometry, so only its shape can tell H × W × D from D × H × W."""
    first, second, third = voxels.shape
    last = first == second != third or slice_axis(voxels.shape, AS_STORED) == 2
    return np.moveaxis(voxels, 2, 0) if last else voxels
