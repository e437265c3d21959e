"""The frames of a DICOM file, decoded."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.pixels.processing import apply_color_lut
from pydicom.pixels.utils import get_expected_length, iter_pixels

from automed.imaging.readers.decoders import JPEG_SYNTAXES, check_jpeg_frames, decoder_for
from automed.imaging.readers.frames import Shades
from automed.imaging.readers.views import Refusal, Request, shade

_PIXEL_DATA = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_PALETTES = [f"{name}PaletteColorLookupTableData" for name in ("Red", "Green", "Blue", "Alpha")]


def frame_shape(header: Dataset) -> tuple[int, int, int]:
    """The frames, rows and columns. It refuses a file that has none."""
    if not header.get("Rows") or not header.get("Columns"):
        raise Refusal("is DICOM that holds no image, such as a plan or a report, or is cut short.")
    return int(header.get("NumberOfFrames") or 1), header.Rows, header.Columns


def is_grey(header: Dataset) -> bool:
    """Whether the file has no colours."""
    return str(header.get("PhotometricInterpretation")).startswith("MONOCHROME")


def show_colours(header: Dataset, request: Request) -> Callable[[NDArray[Any]], Shades]:
    """What shows the frames of a colour file. Ask only once for a header."""
    if request.version > 1:
        _make_palettes_little_endian(header)
    return partial(_colour, header=header)


def decode_frames(
    file: Path | Dataset, header: Dataset, count: int, wanted: list[int]
) -> Iterator[tuple[int, NDArray[Any]]]:
    """The wanted frames, and the last, which shows whether the file is whole."""
    indices = sorted({*wanted, count - 1})
    syntax = header.file_meta.get("TransferSyntaxUID")
    source: Path | Dataset = file
    # From a path, pydicom decodes frame by frame, but only files of the usual build.
    if (
        count == 1
        or not (header.preamble and syntax)
        or syntax.is_deflated
        or syntax in JPEG_SYNTAXES
    ):
        source = file if isinstance(file, Dataset) else pydicom.dcmread(file, force=True)
        if not any(keyword in source for keyword in _PIXEL_DATA):
            raise Refusal("is DICOM whose pixel data is missing or cut short. Export it again.")
        if syntax in JPEG_SYNTAXES:
            check_jpeg_frames(source, count)
        elif not syntax:
            implicit = source.original_encoding[0]
            source.file_meta.TransferSyntaxUID = (
                uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
            )
        is_raw = "PixelData" in source and not source["PixelData"].is_undefined_length
        if is_raw and len(source.PixelData) >= 2 * max(get_expected_length(source), 2):
            raise Refusal("is DICOM with more frames than its header counts. Export it again.")
    try:
        everything = len(indices) == count
        frames = iter_pixels(
            source, indices=None if everything else indices, decoding_plugin=decoder_for(header)
        )
        for index in indices:
            if (frame := next(frames, None)) is None:
                raise Refusal("is DICOM whose frames are cut short. Export it again.")
            yield index, frame
    except (RuntimeError, NotImplementedError) as error:
        raise Refusal(
            f'has DICOM pixel data that is damaged, or in a form of "{syntax.name}" that no '
            "installed decoder reads. Export it uncompressed or, for 12-bit JPEG, "
            "install pylibjpeg-libjpeg."
        ) from error


def _colour(frame: NDArray[Any], header: Dataset) -> Shades:
    if header.PhotometricInterpretation != "PALETTE COLOR":
        return shade(frame, 0, 2**header.BitsStored - 1)  # pydicom has turned YBR into RGB
    colours = apply_color_lut(frame, header)[..., :3]
    bits = header.RedPaletteColorLookupTableDescriptor[2]
    return shade(colours, 0, 65535 if bits > 8 or colours.max() > 255 else 255)


def _make_palettes_little_endian(header: Dataset) -> None:
    """pydicom reads a palette's words as little-endian, whatever the file's byte order."""
    if header.original_encoding[1] is False:
        for keyword in _PALETTES:
            if keyword in header:
                header[keyword].value = (
                    np.frombuffer(header.get(keyword), "u2").byteswap().tobytes()
                )
