"""NIfTI volumes."""

import gzip
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from numpy.typing import NDArray

from automed.imaging.formats import GZIP
from automed.imaging.readers.views import Decoded, Refusal, Request, check_one_volume
from automed.imaging.readers.volumes import Voxels, centre_of, hang_volume, is_sound, show_volume


def read_nifti(file: Path, request: Request) -> Decoded:
    """The slices that are asked for, on one scale. The rest of the volume only streams past."""
    with open_nifti(file) as voxels:
        assert voxels.steps is not None
        hanging = hang_volume(voxels.shape, voxels.steps, request)
        return show_volume(voxels, "NIfTI", hanging=hanging, request=request)


@contextmanager
def open_nifti(file: Path) -> Iterator[Voxels]:
    """The file's voxels, which are read as their planes are asked for."""
    with file.open("rb") as raw:
        packed = raw.read(2) == GZIP
    with gzip.open(file) if packed else file.open("rb") as stream:
        second = stream.read(8)[4:] == b"n+2\0"
        stream.seek(0)
        header = (nibabel.Nifti2Header if second else nibabel.Nifti1Header).from_fileobj(stream)
        yield _voxels(header, nibabel.arrayproxy.ArrayProxy(stream, header, mmap=False))
        stream.read(1)  # gzip checks its sum at the end


def _voxels(header: Any, voxels: Any) -> Voxels:
    check_one_volume(int(np.prod(voxels.shape[3:])))
    if voxels.dtype.kind not in "uif":
        raise Refusal("holds colour or complex voxels. Save it with one real value to a voxel.")
    voxels = voxels.reshape((*voxels.shape, 1, 1)[:3])
    shape = voxels.shape[::-1]
    planes = (voxels[:, :, index].T for index in range(shape[0]))
    affine = _affine(header)
    steps, is_placed = _steps(affine), header["sform_code"] or header["qform_code"]
    centre = centre_of(affine[:3, 3] * (-1, -1, 1), shape, steps) if is_placed else None
    return Voxels(planes, shape, steps, centre)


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
