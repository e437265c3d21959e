"""The frames of a DICOM file, decoded."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom import Dataset, uid
from pydicom.pixels.processing import apply_color_lut
from pydicom.pixels.utils import get_expected_length, iter_pixels
from pydicom.tag import Tag

from automed import Array, Refusal
from automed_plugins.readers.dicom_decoders import JPEG_SYNTAXES, check_jpeg_frames, decoder_for

_PIXEL_DATA = list(map(Tag, ("PixelData", "FloatPixelData", "DoubleFloatPixelData")))
_LONGEST_HELD = 2**12
_PALETTES = [f"{name}PaletteColorLookupTableData" for name in ("Red", "Green", "Blue", "Alpha")]


def read_header(file: Path) -> Dataset:
    """A file's attributes. Its pixels stay on disk until they are asked for."""
    return pydicom.dcmread(file, force=True, defer_size=_LONGEST_HELD)


def frame_shape(header: Dataset) -> tuple[int, int, int]:
    """The frames, rows and columns. It refuses a file that has none."""
    if not header.get("Rows") or not header.get("Columns"):
        raise Refusal("is DICOM that holds no image, such as a plan or a report, or is cut short.")
    return int(header.get("NumberOfFrames") or 1), header.Rows, header.Columns


def is_grey(header: Dataset) -> bool:
    return str(header.get("PhotometricInterpretation")).startswith("MONOCHROME")


def decode_frames(header: Dataset) -> Iterator[Array]:
    """Each frame of a file whose pixels were left on disk, as grey values or as RGB."""
    count, syntax = frame_shape(header)[0], header.file_meta.get("TransferSyntaxUID")
    source: Any = header.filename
    # From a path, pydicom decodes frame by frame, but only files of the usual build.
    is_usual = header.preamble and syntax and not (syntax.is_deflated or syntax in JPEG_SYNTAXES)
    on_disk = [header.get_item(tag, keep_deferred=True) for tag in _PIXEL_DATA if tag in header]
    try:
        if count == 1 or not is_usual:
            _check_pixels(source := header, count)
        frames = iter_pixels(source, decoding_plugin=decoder_for(header))
        for _ in range(count):
            if (frame := next(frames, None)) is None:
                raise Refusal("is DICOM whose frames are cut short. Export it again.")
            is_indexed = header.PhotometricInterpretation == "PALETTE COLOR"
            yield apply_color_lut(frame, header)[..., :3] if is_indexed else frame
    except (RuntimeError, NotImplementedError) as error:
        raise Refusal(
            f'has DICOM pixel data that is damaged, or in a form of "{syntax.name}" that no '
            "installed decoder reads. Export it uncompressed or, for 12-bit JPEG, "
            "install pylibjpeg-libjpeg."
        ) from error
    finally:  # so that a series' headers do not hold all its pixels again
        header.update({each.tag: each for each in on_disk})


def _check_pixels(source: Dataset, count: int) -> None:
    if not any(tag in source for tag in _PIXEL_DATA):
        raise Refusal("is DICOM whose pixel data is missing or cut short. Export it again.")
    if (syntax := source.file_meta.get("TransferSyntaxUID")) in JPEG_SYNTAXES:
        check_jpeg_frames(source, count)
    elif not syntax:
        implicit = source.original_encoding[0]
        source.file_meta.TransferSyntaxUID = (
            uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
        )
    is_raw = "PixelData" in source and not source["PixelData"].is_undefined_length
    if is_raw and len(source.PixelData) >= 2 * max(get_expected_length(source), 2):
        raise Refusal("is DICOM with more frames than its header counts. Export it again.")


def white_of_colours(header: Dataset, values: Array) -> int:
    """The value of white in a colour file's frames."""
    if header.PhotometricInterpretation != "PALETTE COLOR":
        return int(2**header.BitsStored - 1)
    bits = header.RedPaletteColorLookupTableDescriptor[2]
    return 65535 if bits > 8 or values.max() > 255 else 255


def make_palettes_little_endian(header: Dataset) -> None:
    """pydicom reads a palette's words as little-endian, whatever the file's byte order."""
    for keyword in _PALETTES if header.original_encoding[1] is False else ():
        if keyword in header:
            header[keyword].value = np.frombuffer(header.get(keyword), "u2").byteswap().tobytes()
