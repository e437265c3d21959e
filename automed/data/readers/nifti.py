"""NIfTI volumes, as axial slices from foot to head, hung as radiologists hang them."""

import gzip
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from nibabel import orientations

from automed.data.readers.formats import GZIP
from automed.data.readers.views import Decoded, Extent, Refusal, Request, shade

# NIfTI names no modality. Fat and air lie below this, and MRI hardly ever does.
_FAT = -50
_LEAST_SHARE_OF_FAT_AND_AIR = 0.005
_AIR, _DENSEST = -1024, 3071


def read_nifti(file: Path, request: Request) -> Decoded:
    """Evenly spaced slices, on one scale. The rest of the volume only streams past."""
    with file.open("rb") as raw:
        packed = raw.read(2) == GZIP
    with gzip.open(file) if packed else file.open("rb") as stream:
        second = stream.read(8)[4:] == b"n+2\0"
        stream.seek(0)
        image = (nibabel.Nifti2Image if second else nibabel.Nifti1Image).from_stream(stream)
        decoded = _slices(image, request)
        stream.read(1)  # gzip checks its sum at the end
    return decoded


def _slices(image: Any, request: Request) -> Decoded:
    if (volumes := int(np.prod(image.shape[3:]))) > 1:
        raise Refusal(f"holds {volumes} volumes, such as times or contrasts. Save one to a file.")
    if image.get_data_dtype().kind not in "uif":
        raise Refusal("holds colour or complex voxels. Save it with one real value to a voxel.")
    shape = (*image.shape, 1, 1)[:3]
    turn = orientations.ornt_transform(
        orientations.io_orientation(image.affine), orientations.axcodes2ornt("LPS")
    )
    upward = int(turn[:, 0].argmax())
    # A single slice stays in its own plane.
    axis = shape.index(1) if 1 in shape and shape[upward] > 1 else upward
    chosen = request.choose(shape[axis], *(shape[:axis] + shape[axis + 1 :]))
    if turn[axis, 1] < 0:
        chosen = sorted(shape[axis] - 1 - index for index in chosen)

    voxels = image.dataobj.reshape(shape)
    extent, kept, fat_and_air = Extent(), [], 0
    for index in range(shape[2]):
        plane = voxels[:, :, index]
        extent.add(plane)
        fat_and_air += int(np.count_nonzero(plane < _FAT))
        if axis < 2:
            kept.append(plane.take(chosen, axis))
        elif index in chosen:
            kept.append(plane)
    slices = orientations.apply_orientation(np.stack(kept, axis=2), turn).T
    if axis != upward:
        slices = slices[::-1].reshape(1, len(slices), -1)

    black, white = extent.full()
    ct = fat_and_air >= _LEAST_SHARE_OF_FAT_AND_AIR * np.prod(shape)
    if ct and black < _AIR < white:  # padding and metal would otherwise set the scale
        black, white = _AIR, min(white, _DENSEST)
    window = request.window if ct else None
    views = [shade(values, *(window or (black, white))) for values in slices]
    return Decoded(views, "NIfTI", windowed=window is not None, hounsfield=bool(ct))
