"""NRRD and MetaImage, the formats of ITK and 3D Slicer."""

import math
import os
import re
import threading
import zlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import automed
from automed import Refusal

MAX_VOXELS = 600_000_000
_LONGEST_HEADER = 2**20
_SIGNATURES = {
    "NRRD": re.compile(rb"NRRD000\d\r?\n"),
    "MetaImage": re.compile(rb"(\w+ *=[^\n]*\n\s*)*(ObjectType *= *Image\s|NDims *= *\d)"),
}
_HEADERS = {
    "NRRD": re.compile(rb"(?:[^\r\n]+(?:\r?\n|\Z))*(?:\r?\n)?"),
    "MetaImage": re.compile(rb".*?ElementDataFile[^\n]*\n?", re.DOTALL),
}
_DATA_FILE = re.compile(rb"^[ \t]*(?:data ?file:|ElementDataFile[ \t]*=)(.+)", re.MULTILINE)
_DEFLATED = re.compile(rb"^(encoding: gz|CompressedData *= *[Tt1])", re.MULTILINE)
_OFFSET = re.compile(rb"^(line ?skip:|HeaderSize *=) *[-1-9]", re.MULTILINE)
_SEGMENT = re.compile(r"^Segment(\d+)_(Name|LabelValue|Layer):=(.*?)\r?$", re.MULTILINE)
_DAMAGED = "is truncated or damaged. Copy or export it again."
# ITK's NRRD library keeps its state in globals. Taking turns also bounds the memory in use.
_reading = threading.Lock()


class Itk(automed.Reader):
    """NRRD and MetaImage, with the names of 3D Slicer's segments. It needs the extra `itk`."""

    name = "itk"
    suffixes = (".nrrd", ".nhdr", ".mha", ".mhd")

    def format_of(self, file: Path, head: bytes) -> str | None:
        return next((name for name, first in _SIGNATURES.items() if first.match(head)), None)

    def parts(self, file: Path) -> Sequence[Path]:
        """The header, and any file of voxels that it names."""
        named = _DATA_FILE.search(self._header(file)[1])
        name = os.fsdecode(named[1]).strip() if named else "LOCAL"
        if re.match(r"LIST\b|.*%\d*d", name):
            raise Refusal(
                "spreads its voxels over several files. Save it as one .nrrd or .mha file."
            )
        return [file] if name.upper() == "LOCAL" else [file, file.parent / name]

    def read(self, file: Path) -> list[automed.Volume]:
        """A volume for each sequence or layer."""
        try:
            import SimpleITK
        except ModuleNotFoundError:
            raise automed.AutomedError(
                'NRRD and MetaImage files need SimpleITK. Install the extra: pip install ".[itk]"'
            ) from None
        kind, header = self._header(file)
        reader = SimpleITK.ImageFileReader()
        reader.SetImageIO("NrrdImageIO" if kind == "NRRD" else "MetaImageIO")
        reader.SetFileName(str(file))
        with _reading:
            try:
                reader.ReadImageInformation()
                volumes = _volumes(reader, SimpleITK, has_layers=b"Segment0_" in header)
            except RuntimeError as error:  # its text is a C++ trace
                is_full = "allocate memory" in str(error)
                raise (MemoryError() if is_full else Refusal(_DAMAGED)) from error
        _check_sum(header, self.parts(file))
        return volumes

    def structures(self, file: Path) -> Mapping[int, str]:
        """The segments that 3D Slicer saved, by their labels unless its layers repeat those."""
        return {number: name for number, name, _, _ in self._segments(file)}

    def read_mask(
        self, file: Path, image: automed.Volume, labels: Collection[int]
    ) -> Iterable[automed.Volume]:
        """A label map, or each of its named segments."""
        layers = self.read(file)
        if not (segments := self._segments(file)):
            return layers
        return (
            replace(layers[layer], values=(layers[layer].values == label) * np.uint16(number))
            for number, _, layer, label in segments
            if number in labels
        )

    def _header(self, file: Path) -> tuple[str, bytes]:
        """The format, and the text that comes before any voxels."""
        with file.open("rb") as stream:
            start = stream.read(_LONGEST_HEADER)
        kind = self.format_of(file, start[:512]) or "NRRD"
        return kind, header[0] if (header := _HEADERS[kind].match(start)) else b""

    def _segments(self, file: Path) -> list[tuple[int, str, int, int]]:
        """Each segment's number, name, layer and label in that layer."""
        said: dict[int, dict[str, str]] = {}
        for at, key, value in _SEGMENT.findall(self._header(file)[1].decode(errors="replace")):
            said.setdefault(int(at), {})[key] = value
        labels = [int(own.get("LabelValue", 1)) for own in said.values()]
        numbers = labels if len(set(labels)) == len(labels) else [at + 1 for at in said]
        return [
            (number, own.get("Name", str(number)), int(own.get("Layer", at)), label)
            for (at, own), number, label in zip(said.items(), numbers, labels, strict=True)
        ]


def _volumes(reader: Any, itk: Any, *, has_layers: bool) -> list[automed.Volume]:
    size, channels = reader.GetSize(), reader.GetNumberOfComponents()
    shape, axes = (*size, 1, 1)[2::-1], min(len(size), 3)
    is_colour = channels == 3 and reader.GetPixelID() == itk.sitkVectorUInt8 and not has_layers
    automed.check_size(*shape, sequences=math.prod(size[3:]) * (1 if is_colour else channels))
    if (count := math.prod(size) * (1 if is_colour else channels)) > MAX_VOXELS:
        raise Refusal(
            f"has {count:,} voxels, past the limit of {MAX_VOXELS:,} for its format. Save it as "
            "NIfTI, or save a part of it."
        )
    affine = np.eye(4)
    steps = np.reshape(reader.GetDirection(), (len(size), -1)) * reader.GetSpacing()
    affine[:axes, :axes], affine[:axes, 3] = steps[:axes, :axes], reader.GetOrigin()[:axes]
    affine = np.diag([-1, -1, 1, 1]) @ affine[:, [2, 1, 0, 3]]  # ITK counts to the left and back
    image = reader.Execute()
    voxels = itk.GetArrayViewFromImage(image).reshape(-1, *shape, channels)  # while `image` lives
    every = voxels if is_colour else [each[..., at] for each in voxels for at in range(channels)]
    return [
        automed.Volume(automed.stacked(map(np.array, values), shape), affine, is_placed=axes == 3)
        for values in every
    ]


def _check_sum(header: bytes, parts: Sequence[Path]) -> None:
    """ITK never looks at the checksum of compressed voxels, and so would show damage as data."""
    if not _DEFLATED.search(header) or _OFFSET.search(header):
        return
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)  # with zlib's header or gzip's
    with parts[-1].open("rb") as stream:
        stream.seek(0 if parts[1:] else len(header))
        while not inflater.eof and (packed := stream.read(2**16)):
            inflater.decompress(packed)
    if not inflater.eof:
        raise Refusal(_DAMAGED)


@automed.hookimpl
def automed_readers() -> list[type[automed.Reader]]:
    return [Itk]
