"""The checks that every file gets, and one wording for every failure to read."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from automed.errors import AutomedError, UnreadableImage
from automed.imaging.formats import data_file, sniff
from automed.imaging.readers.views import Refusal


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
        raise out_of_memory(name) from None
    except (ImportError, AutomedError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.strerror:
            raise UnreadableImage(f"{name} cannot be read: {error.strerror}.") from error
        cause = re.split(r"\.\s|\.$| - |\n", str(error))[0] or type(error).__name__
        raise UnreadableImage(
            f"{name} is truncated or damaged ({cause}). Copy or export it again."
        ) from error


def check_is_file(file: Path) -> None:
    """Refuse a folder or an empty file."""
    size = file.stat().st_size
    if not file.is_file():
        raise Refusal("is not a file. Name the image files themselves.")
    if not size:
        raise Refusal("is empty (0 bytes). Copy or export it again.")


def checked_data_file(header: Path) -> Path | None:
    """A detached header's data file, which must be there, or None for any other file."""
    file = data_file(header)
    if file is None or file.is_file():
        return file
    if re.match(r"LIST\b|.*%\d*d", file.name):
        raise Refusal("spreads its voxels over several files. Save it as one .nrrd or .mha file.")
    raise Refusal(f'needs its data file "{file.name}", which is missing. Copy the two together.')


def out_of_memory(name: str) -> UnreadableImage:
    """The error for an image that the free memory cannot hold."""
    return UnreadableImage(
        f"{name} needs more memory to decode than is free. Scale it down, or free some memory."
    )


def checked_format(file: Path) -> str:
    """The format of a file that is all there, and is one that we read."""
    check_is_file(file)
    if not (kind := sniff(file)):
        raise Refusal(
            "is damaged, or is not an image in a format that automed reads. "
            "Save it as PNG, JPEG, TIFF, BMP, WebP, DICOM, NIfTI, NRRD, MetaImage or .npy."
        )
    checked_data_file(file)
    return kind
