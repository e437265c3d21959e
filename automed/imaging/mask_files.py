"""Writing a mask on its image's own grid."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from automed.arrays import Array
from automed.errors import failures_named
from automed.imaging.formats import ReaderOptions, checked_format
from automed.imaging.grids import Geometry


def write_mask(stem: Path, labels: Array, geometry: Geometry, *, values: Sequence[int]) -> Path:
    """A PNG for a picture, else NIfTI. The structures get the `values`. Returns the file."""
    volume = geometry.opened.volumes[0]
    is_picture = len(volume.values) == 1 and volume.array_axes != (2, 1, 0)
    values = [255] if is_picture and list(values) == [1] else values  # so that a viewer shows it
    stored = np.array([0, *values], np.min_scalar_type(max(values)))[geometry.stored(labels)]
    file = stem.with_name(stem.name + (".png" if is_picture else ".nii.gz"))
    if is_picture:
        Image.fromarray(stored[0]).save(file, compress_level=3)
        return file
    import nibabel

    axes, affine = volume.array_axes or (2, 1, 0), volume.affine
    if affine is not None and volume.depths is not None:  # NIfTI's slices are evenly spaced
        affine = affine * (volume.depths[-1] / max(len(stored) - 1, 1) or 1, 1, 1, 1)
    mask = nibabel.Nifti1Image(stored.transpose(axes), None)
    if affine is not None:
        mask.set_qform(affine[:, [*axes, 3]], int(volume.is_placed))
        mask.set_sform(affine[:, [*axes, 3]], int(volume.is_placed))
        mask.header.set_xyzt_units("mm")
    mask.to_filename(file)
    return file


def write_segmentation(
    stem: Path, labels: Array, geometry: Geometry, *, names: Sequence[str], readers: ReaderOptions
) -> Path:
    """Have the image's reader write a mask in its format, such as DICOM SEG. Returns the file."""
    sample = geometry.opened.sample
    with failures_named(sample.path):
        reader = checked_format(sample.file, readers).reader
        files = sample.files or [sample.file]
        return reader.write_mask(stem, geometry.stored(labels), files, names)
