"""The way in: choose a reader by content."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from automed.errors import AutomedError
from automed.imaging.cropping import check_has_masks, crop_to_masks
from automed.imaging.failures import (
    check_is_file,
    checked_data_file,
    checked_format,
    failures_named,
)
from automed.imaging.npz import item_values, read_item
from automed.imaging.readers.frames import Shades, Views
from automed.imaging.readers.npy import read_npy
from automed.imaging.readers.pictures import read_picture
from automed.imaging.readers.views import Decoded, Request, window_range
from automed.imaging.stored import StoredImage
from automed.recipe.data import Preprocess, Window


def read_image(path: str | os.PathLike[str], window: Window | None = None) -> Shades:
    """An image as a viewer shows it: float32 in [0, 1], H × W or H × W × 3.

    `window` is a CT window's name, or its centre and width. It leaves other images alone.
    """
    request = Request(window_range(window), flat=True)
    with failures_named(os.fspath(path)):
        return _read(Path(path).expanduser(), request).views[0]


def read_volume(
    path: str | os.PathLike[str], window: Window | None = None, slices: int | None = None
) -> Shades:
    """A volume's slices, on one scale: float32 in [0, 1], N × H × W or N × H × W × 3.

    `path` is a file, or a folder that holds one DICOM series. It gives all the slices,
    or as many as `slices`, evenly spaced.
    """
    if slices is not None and slices < 1:
        raise AutomedError(f"slices must be 1 or more, or None for all of them, not {slices}.")
    request = Request(window_range(window), slices, at_once=True)
    name, file = os.fspath(path), Path(path).expanduser()
    with failures_named(name):
        if file.is_dir():
            from automed.imaging.readers.dicom_series import series_in

            views = _read_files(series_in(file), request, name).views
        else:
            views = _read(file, request).views
        return np.fromiter(views, (np.float32, views[0].shape), len(views))


def read_sample(sample: StoredImage, options: Preprocess) -> Decoded:
    """A sample's views. Several threads may call this at once."""
    slices = None if options.slices == "all" else options.slices
    request = Request(window_range(options.window), slices, version=options.reader_version)
    with failures_named(sample.path):
        if options.crop == "mask":
            check_has_masks(sample)
            whole = _read_whole(sample, replace(request, slices=None))
            decoded = crop_to_masks(whole, sample, margin=options.margin, request=request)
        else:
            decoded = _read_whole(sample, request)
        views = decoded.views if len(decoded.views) > 1 else list(decoded.views)

    def view(place: int) -> Shades:
        with failures_named(sample.path):
            return views[place]

    return replace(decoded, views=Views(view, range(len(views)), sample.path))


def sample_digest(sample: StoredImage) -> str:
    """The SHA-256 of a sample's file, with a detached header's data file.

    That of a series does not depend on its files' names or order. For an item of an array,
    it is that of its shape and pixels.
    """
    with failures_named(sample.path):
        if sample.item:
            values = item_values(sample.file, sample.item)
            layout = f"{values.dtype.str}{values.shape}".encode()
            return hashlib.sha256(layout + values.tobytes()).hexdigest()
        if len(sample.files) > 1:
            return _joint_digest(sample.files, f"{sample.path} has a file")
        return _file_digest(sample.file)


def mask_digest(sample: StoredImage) -> str:
    """The SHA-256 of a sample's masks, whatever their names and order, or "" if it has none."""
    if not sample.masks:
        return ""
    return _joint_digest(
        (file for mask in sample.masks for file in _files_of(mask, sample)),
        f"{sample.path} has a mask",
    )


def _files_of(mask: Path, sample: StoredImage) -> list[Path]:
    if not mask.is_dir():
        return [mask]
    from automed.imaging.readers.dicom_series import series_in

    with failures_named(f"{sample.path} has a mask, {mask.name}, that"):
        return series_in(mask)


def _file_digest(file: Path) -> str:
    check_is_file(file)
    digest = hashlib.sha256()
    for part in filter(None, (file, checked_data_file(file))):
        with part.open("rb") as stream:
            hashlib.file_digest(stream, lambda: digest)
    return digest.hexdigest()


def _joint_digest(files: Iterable[Path], owner: str) -> str:
    digests = set()
    for file in files:
        with failures_named(f"{owner}, {file.name}, that"):
            digests.add(_file_digest(file))
    return hashlib.sha256("".join(sorted(digests)).encode()).hexdigest()


def _read_whole(sample: StoredImage, request: Request) -> Decoded:
    if sample.item:
        return read_item(sample.file, sample.item, request)
    return _read_files(sample.files or [sample.file], request, sample.path)


def _read_files(files: Sequence[Path], request: Request, name: str) -> Decoded:
    if len(files) == 1:
        return _read(files[0], request)
    from automed.imaging.readers.dicom_series import read_series

    return read_series(files, request, name)


def _read(file: Path, request: Request) -> Decoded:
    match kind := checked_format(file):
        case "DICOM":
            from automed.imaging.readers.dicom import read_dicom

            return read_dicom(file, request)
        case "NIfTI":
            from automed.imaging.readers.nifti import read_nifti

            return read_nifti(file, request)
        case "NRRD" | "MetaImage":
            from automed.imaging.readers.itk import read_itk

            return read_itk(file, kind, request)
        case "NumPy":
            return read_npy(file, request)
    return read_picture(file, kind, request)
