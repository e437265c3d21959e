"""What a file holds, told by its first bytes."""

import gzip
import os
import re
import zlib
from pathlib import Path

IMAGE_SUFFIX = re.compile(
    r"\.(png|jpe?g|jpe|jfif|tiff?|bmp|webp|gif|jp2|j2k|p[gpn]m|dcm|dicom|ima|nii|nii\.gz"
    r"|npy|nrrd|nhdr|mha|mhd)$",
    re.IGNORECASE,
)
VOLUME_SUFFIX = re.compile(r"\.(nii|nii\.gz|npy|nrrd|nhdr|mha|mhd)$", re.IGNORECASE)
GZIP = b"\x1f\x8b"
_HEAD = 352
_LONGEST_TEXT_HEADER = 2**20
# Bare voxels have no signature, and may by chance begin as an old DICOM file does.
_BARE_VOXELS = (".raw", ".zraw")
_TEXT_HEADER = {
    "NRRD": re.compile(rb"(?:[^\r\n]+(?:\r?\n|\Z))*(?:\r?\n)?"),
    "MetaImage": re.compile(rb".*?ElementDataFile[^\n]*\n?", re.DOTALL),
}
_DATA_FILE = re.compile(rb"^[ \t]*(?:data ?file:|ElementDataFile[ \t]*=)(.+)", re.MULTILINE)

# DICOM comes first, because its preamble may itself be a TIFF header.
_SIGNATURES = [
    (name, re.compile(signature, re.DOTALL))
    for name, signature in [
        ("DICOM", rb".{128}DICM"),
        ("PNG", rb"\x89PNG\r\n\x1a\n"),
        ("JPEG", rb"\xff\xd8\xff"),
        ("TIFF", rb"II[*+]\0|MM\0[*+]"),
        ("BMP", rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0"),
        ("WebP", rb"RIFF.{4}WEBP"),
        ("GIF", rb"GIF8[79]a"),
        ("JPEG 2000", rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51"),
        ("PNM", rb"P[2356]\s+(#|\d+\s+\d+\s)"),
        ("NIfTI", rb".{344}n\+1\0|.{4}n\+2\0"),
        ("NumPy", rb"\x93NUMPY"),
        ("NRRD", rb"NRRD000\d\r?\n"),
        ("MetaImage", rb"(\w+ *=[^\n]*\n\s*)*(ObjectType *= *Image\s|NDims *= *\d)"),
        # Old exports have no preamble, and start with a low tag of group 2 or 8.
        ("DICOM", rb"[\x02\x08]\0[\0-\x18]\0([A-Z]{2}|.\0\0\0)"),
    ]
]


def sniff(file: Path) -> str | None:
    """The file's image format, whatever its name says, or None if it has none that we read."""
    with file.open("rb") as stream:
        head = stream.read(_HEAD)
    if file.suffix.lower() in _BARE_VOXELS:
        return None
    if not head.startswith(GZIP):
        return _format(head)
    try:
        with gzip.open(file) as unpacked:
            return "NIfTI" if _format(unpacked.read(_HEAD)) == "NIfTI" else None
    except (EOFError, gzip.BadGzipFile, zlib.error):
        return None


def data_file(file: Path) -> Path | None:
    """The file that holds the voxels of a detached NRRD or MetaImage header, else None.

    It is part of the header's image, and no sample of its own.
    """
    named = _DATA_FILE.search(text_header(file))
    name = os.fsdecode(named[1]).strip() if named else "LOCAL"
    return None if name.upper() == "LOCAL" else file.parent / name


def text_header(file: Path) -> bytes:
    """The header of an NRRD or MetaImage file, up to any voxels. Other files have none."""
    if not (pattern := _TEXT_HEADER.get(sniff(file) or "")):
        return b""
    with file.open("rb") as stream:
        header = pattern.match(stream.read(_LONGEST_TEXT_HEADER))
    return header[0] if header else b""


def _format(head: bytes) -> str | None:
    return next((name for name, signature in _SIGNATURES if signature.match(head)), None)
