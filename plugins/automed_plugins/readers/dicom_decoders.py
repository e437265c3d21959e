"""Which decoder gets a DICOM file's compressed frames.

pydicom tries GDCM first, and GDCM ends the whole process on some damaged streams. So it gets
only what no other permissive decoder reads, and only once the stream's outline is found sound.
"""

import sys

from pydicom import Dataset, uid
from pydicom.encaps import generate_frames

from automed import Refusal

JPEG_SYNTAXES = (*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes)

_START, _END, _SCAN = b"\xff\xd8", b"\xff\xd9", 0xDA
_FRAME_HEADERS = (0xC0, 0xC1, 0xC2, 0xC3, 0xF7)


def decoder_for(header: Dataset) -> str:
    """The name of pydicom's plugin for the file, or "" to let pydicom choose."""
    syntax = header.file_meta.get("TransferSyntaxUID")
    if syntax in uid.JPEGLSTransferSyntaxes:
        return "pyjpegls" if sys.version_info < (3, 14) else "gdcm"  # as pyproject.toml installs
    if syntax in uid.JPEG2000TransferSyntaxes:
        return "pylibjpeg"
    lossy = syntax in (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)
    return "pillow" if lossy and header.get("BitsStored") == 8 else ""


def check_jpeg_frames(dataset: Dataset, count: int) -> None:
    """Refuse JPEG or JPEG-LS frames that are cut short, or are not of the header's size."""
    for frame in generate_frames(dataset.PixelData, number_of_frames=count):
        if not _is_sound(frame, (dataset.Rows, dataset.Columns, dataset.SamplesPerPixel)):
            raise Refusal("is DICOM whose JPEG data is truncated or damaged. Export it again.")


def _is_sound(frame: bytes, shape: tuple[int, int, int]) -> bool:
    """Whether whole segments, one of them giving this shape, lead to a scan that ends."""
    at, sized = len(_START), False
    while frame.startswith(_START) and at + 10 < len(frame) and frame[at] == 0xFF:
        marker, body = frame[at + 1], frame[at + 4 : at + 10]
        if marker == _SCAN:
            return sized and frame.rfind(_END) > at
        if marker in _FRAME_HEADERS:
            stated = int.from_bytes(body[1:3]), int.from_bytes(body[3:5]), body[5]
            sized = 2 <= body[0] <= 16 and stated == shape
        elif marker < 0xC0:
            return False
        at += 1 if marker == 0xFF else 2 + int.from_bytes(frame[at + 2 : at + 4])
    return False
