"""The way in: choose a reader by content, and word every failure alike."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from automed.data.dataset import Sample
from automed.data.readers.formats import data_file, sniff
from automed.data.readers.npy import read_npy
from automed.data.readers.npz import item_values, read_item
from automed.data.readers.pictures import read_picture
from automed.data.readers.views import Decoded, Refusal, Request, Shades, window_range
from automed.errors import AutomedError, UnreadableImage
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

    It gives all the slices, or as many as `slices`, evenly spaced.
    """
    if slices is not None and slices < 1:
        raise AutomedError(f"slices must be 1 or more, or None for all of them, not {slices}.")
    request = Request(window_range(window), slices)
    with failures_named(os.fspath(path)):
        return np.stack(_read(Path(path).expanduser(), request).views)


def read_sample(sample: Sample, options: Preprocess) -> Decoded:
    """A sample's views. Several threads may call this at once."""
    slices = None if options.slices == "all" else options.slices
    request = Request(window_range(options.window), slices, version=options.reader_version)
    with failures_named(sample.path):
        if sample.item:
            return read_item(sample.file, sample.item, request)
        return _read(sample.file, request)


def sample_digest(sample: Sample) -> str:
    """The SHA-256 of a sample's file, with a detached header's data file.

    For an item of an array, it is that of its shape and pixels.
    """
    with failures_named(sample.path):
        if sample.item:
            values = item_values(sample.file, sample.item)
            layout = f"{values.dtype.str}{values.shape}".encode()
            return hashlib.sha256(layout + values.tobytes()).hexdigest()
        if len(sample.files) > 1:
            return _joint_digest(map(_file_digest, sample.files))
        return _file_digest(sample.file)


def mask_digest(sample: Sample) -> str:
    """The SHA-256 of a sample's masks, whatever their names and order, or "" if it has none."""
    if not sample.masks:
        return ""
    digests = []
    for mask in sample.masks:
        with failures_named(f"The mask {mask.name} of {sample.path}"):
            digests.append(_file_digest(mask))
    return _joint_digest(digests)


def _file_digest(file: Path) -> str:
    _check_is_file(file)
    digest = hashlib.sha256()
    for part in filter(None, (file, _checked_data_file(file))):
        with part.open("rb") as stream:
            hashlib.file_digest(stream, lambda: digest)
    return digest.hexdigest()


def _joint_digest(digests: Iterable[str]) -> str:
    return hashlib.sha256("".join(sorted(set(digests))).encode()).hexdigest()


@contextmanager
def failures_named(name: str) -> Iterator[None]:
    """Turn any failure to read into an UnreadableImage. Decoders raise errors of every type."""
    try:
        yield
    except Refusal as refusal:
        raise UnreadableImage(f"{name} {refusal}") from refusal.__cause__
    except (FileNotFoundError, NotADirectoryError):
        raise UnreadableImage(f"{name} is missing: there is no such file.") from None
    except MemoryError:
        raise UnreadableImage(
            f"{name} needs more memory to decode than is free. Scale it down, or free some memory."
        ) from None
    except ImportError:
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.strerror:
            raise UnreadableImage(f"{name} cannot be read: {error.strerror}.") from error
        cause = re.split(r"\.\s|\.$| - |\n", str(error))[0] or type(error).__name__
        raise UnreadableImage(
            f"{name} is truncated or damaged ({cause}). Copy or export it again."
        ) from error


def _check_is_file(file: Path) -> None:
    size = file.stat().st_size
    if not file.is_file():
        raise Refusal("is not a file. Name the image files themselves.")
    if not size:
        raise Refusal("is empty (0 bytes). Copy or export it again.")


def _checked_data_file(header: Path) -> Path | None:
    file = data_file(header)
    if file is None or file.is_file():
        return file
    if re.match(r"LIST\b|.*%\d*d", file.name):
        raise Refusal("spreads its voxels over several files. Save it as one .nrrd or .mha file.")
    raise Refusal(f'needs its data file "{file.name}", which is missing. Copy the two together.')


def _read(file: Path, request: Request) -> Decoded:
    _check_is_file(file)
    match sniff(file):
        case "DICOM":
            from automed.data.readers.dicom import read_dicom

            return read_dicom(file, request)
        case "NIfTI":
            from automed.data.readers.nifti import read_nifti

            return read_nifti(file, request)
        case "NRRD" | "MetaImage" as kind:
            from automed.data.readers.itk import read_itk

            _checked_data_file(file)
            return read_itk(file, kind, request)
        case "NumPy":
            return read_npy(file, request)
        case str(kind):
            return read_picture(file, kind, request)
    raise Refusal(
        "is damaged, or is not an image in a format that automed reads. "
        "Save it as PNG, JPEG, TIFF, BMP, WebP, DICOM, NIfTI, NRRD, MetaImage or .npy."
    )
