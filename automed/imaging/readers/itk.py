"""NRRD and MetaImage, the formats of ITK and 3D Slicer."""

import math
import re
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from automed.errors import AutomedError
from automed.imaging.formats import data_file, text_header
from automed.imaging.readers.pictures import shade_frames
from automed.imaging.readers.views import (
    MAX_VOXELS_AT_ONCE,
    Decoded,
    Refusal,
    Request,
    check_one_volume,
)
from automed.imaging.readers.volumes import (
    Voxels,
    centre_of,
    choose_slices,
    hang_volume,
    show_volume,
)

try:
    import SimpleITK
except ModuleNotFoundError:
    raise AutomedError(
        'NRRD and MetaImage files need SimpleITK. Install the extra: pip install ".[itk]"'
    ) from None

_IMAGE_IO = {"NRRD": "NrrdImageIO", "MetaImage": "MetaImageIO"}
_DEFLATED = re.compile(rb"^(encoding: gz|CompressedData *= *[Tt1])", re.MULTILINE)
_OFFSET = re.compile(rb"^(line ?skip:|HeaderSize *=) *[-1-9]", re.MULTILINE)
# ITK's NRRD library keeps its state in globals. Taking turns also bounds the memory in use.
_reading = threading.Lock()


def read_itk(file: Path, kind: str, request: Request) -> Decoded:
    """The image, or the slices of the volume that are asked for."""
    with open_itk(file, kind, request) as voxels:
        assert voxels.steps is not None
        hanging = hang_volume(voxels.shape, voxels.steps, request)
        planes = iter(voxels.planes)
        first = next(planes)
        voxels = replace(voxels, planes=chain([first], planes))
        if first.ndim == 2:
            return show_volume(voxels, kind, hanging=hanging, request=request)
        slices = hanging.turn(np.stack(list(voxels.planes)))
    views = shade_frames(slices, request.choose(*slices.shape[:3])).then(hanging.in_proportion)
    return hanging.decoded(views, kind, voxels)


@contextmanager
def open_itk(file: Path, kind: str, request: Request) -> Iterator[Voxels]:
    """The file's voxels, unless they are past the request's limits."""
    reader = SimpleITK.ImageFileReader()
    reader.SetImageIO(_IMAGE_IO[kind])
    reader.SetFileName(str(file))
    with _reading:
        try:
            reader.ReadImageInformation()
            yield _voxels(reader, kind, request)
        except RuntimeError as error:  # its text is a C++ trace
            if "allocate memory" in str(error):
                raise MemoryError from error
            raise Refusal("is truncated or damaged. Copy or export it again.") from error
    _check_sum(file)


def _check_sum(file: Path) -> None:
    """ITK never looks at the checksum of compressed voxels, and so would show damage as data."""
    header, detached = text_header(file), data_file(file)
    if not _DEFLATED.search(header) or _OFFSET.search(header):
        return
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)  # with zlib's header or gzip's
    with (detached or file).open("rb") as stream:
        stream.seek(0 if detached else len(header))
        while not inflater.eof and (packed := stream.read(2**16)):
            inflater.decompress(packed)
    if not inflater.eof:
        raise Refusal("is truncated or damaged. Copy or export it again.")


def _voxels(reader: SimpleITK.ImageFileReader, kind: str, request: Request) -> Voxels:
    size, channels = reader.GetSize(), reader.GetNumberOfComponents()
    shape = (*size, 1, 1)[2::-1]
    colour = channels == 3 and reader.GetPixelID() == SimpleITK.sitkVectorUInt8
    check_one_volume(math.prod(size[3:]) * (1 if colour else channels))
    axes = min(len(size), 3)
    steps = np.eye(3)
    directions = np.reshape(reader.GetDirection(), (len(size), -1))
    steps[:axes, :axes] = (directions * reader.GetSpacing()).T[:axes, :axes]
    choose_slices(shape, hang_volume(shape, steps[::-1], request), request)
    if math.prod(shape) > MAX_VOXELS_AT_ONCE:
        raise Refusal(
            f"has {math.prod(shape):,} voxels, past the limit of {MAX_VOXELS_AT_ONCE:,} for "
            f"{kind}. Save it as NIfTI, or save a part of it."
        )

    def planes() -> Iterator[NDArray[Any]]:
        image = reader.Execute()
        voxels = SimpleITK.GetArrayViewFromImage(image)  # valid only while `image` lives
        yield from map(np.array, voxels.reshape((*shape, 3) if colour else shape))

    origin = np.array(reader.GetOrigin()[:3])
    centre = centre_of(origin, shape, steps[::-1]) if axes == 3 else None
    return Voxels(planes(), shape, steps[::-1], centre)
