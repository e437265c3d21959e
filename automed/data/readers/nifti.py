"""NIfTI volumes."""

import gzip
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from numpy.typing import NDArray

from automed.data.readers.formats import GZIP
from automed.data.readers.views import Decoded, Refusal, Request, check_one_volume
from automed.data.readers.volumes import hang_volume, is_sound, show_volume


def read_nifti(file: Path, request: Request) -> Decoded:
    """Evenly spaced slices, on one scale. The rest of the volume only streams past."""
    with file.open("rb") as raw:
        packed = raw.read(2) == GZIP
    with gzip.open(file) if packed else file.open("rb") as stream:
        second = stream.read(8)[4:] == b"n+2\0"
        stream.seek(0)
        header = (nibabel.Nifti2Header if second else nibabel.Nifti1Header).from_fileobj(stream)
        decoded = _slices(header, nibabel.arrayproxy.ArrayProxy(stream, header), request)
        stream.read(1)  # gzip checks its sum at the end
    return decoded


def _slices(header: Any, voxels: Any, request: Request) -> Decoded:
    check_one_volume(int(np.prod(voxels.shape[3:])))
    if voxels.dtype.kind not in "uif":
        raise Refusal("holds colour or complex voxels. Save it with one real value to a voxel.")
    voxels = voxels.reshape((*voxels.shape, 1, 1)[:3])
    shape = voxels.shape[::-1]
    hanging = hang_volume(shape, _steps(_affine(header)), request)
    planes = (voxels[:, :, index].T for index in range(shape[0]))
    return show_volume(planes, shape=shape, hanging=hanging, request=request, kind="NIfTI")


def _affine(header: Any) -> NDArray[Any]:
    """The first that is set and sound of the sform, the qform, and the voxels' sizes alone."""
    for form in (header.get_sform, header.get_qform):
        affine, code = form(coded=True)
        if code and is_sound(affine[:3, :3]):
            return affine
    plain = header.get_base_affine()
    return plain if is_sound(plain[:3, :3]) else np.diag([-1, 1, 1, 1])


def _steps(affine: NDArray[Any]) -> NDArray[Any]:
    """NIfTI's columns come first, and it counts towards the patient's right and front."""
    return affine[:3, :3].T[::-1] * (-1, -1, 1)
