"""DICOM files: their frames put in order and shown."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pydicom
from numpy.typing import NDArray
from pydicom import Dataset

from automed.imaging.readers.dicom_frames import decode_frames, frame_shape, is_grey, show_colours
from automed.imaging.readers.dicom_geometry import (
    arrange_frames,
    placement,
    stack_centre,
    stack_frames,
)
from automed.imaging.readers.dicom_greys import is_ct, modality_values, show_grey_volume, show_greys
from automed.imaging.readers.frames import FrameStore, Views
from automed.imaging.readers.views import Decoded, Request
from automed.imaging.readers.volumes import Voxels, hang_volume


def read_dicom(file: Path, request: Request) -> Decoded:
    """The image, or the frames of a multi-frame file that are asked for."""
    header = pydicom.dcmread(file, force=True, stop_before_pixels=True)
    shape = frame_shape(header)
    request.choose(*shape)  # before each frame's position is looked up
    stack = _stack(header) if request.version > 1 else None
    if stack and is_grey(header):
        voxels = Voxels(_planes(file, header, stack[0], request), shape, stack[1], _centre(header))
        hanging = hang_volume(shape, stack[1], request)
        return show_grey_volume(voxels, header, hanging=hanging, request=request)

    count, first = shape[0], placement(header, 0)
    order, hanging = arrange_frames(header, count, request)
    size = hanging.true_size(*(shape[axis] for axis in hanging.axes[1:]))
    chosen = [order[place] for place in request.choose(count, *size)]
    frames = partial(decode_frames, file, header, count)
    if is_grey(header):
        views = show_greys(frames, header=header, count=count, chosen=chosen, request=request)
    else:
        colours, kept = show_colours(header, request), FrameStore()
        for index, frame in frames(chosen):
            kept[index] = frame
        views = Views(lambda index: colours(kept[index]), chosen)
    as_measured = replace(
        hanging,
        signs=(hanging.signs[0] if stack else 1, *hanging.signs[1:]),
        spacing=(1, *(first.pixel[axis - 1] for axis in hanging.axes[1:])),
    )
    stored = Voxels((), shape, stack[1] if stack else first.steps, _centre(header))
    decoded = as_measured.decoded(views.then(hanging.show), "DICOM", stored)
    hounsfield = is_grey(header) and is_ct(header)
    return replace(
        decoded,
        windowed=hounsfield and request.window is not None,
        hounsfield=hounsfield,
        spacing=decoded.spacing if stack else None,
    )


def dicom_voxels(file: Path) -> Voxels:
    """The file's values, in order of position."""
    header = pydicom.dcmread(file, force=True, stop_before_pixels=True)
    shape = frame_shape(header)
    Request().choose(*shape)
    order, steps = _stack(header) or (list(range(shape[0])), placement(header, 0).steps)
    return Voxels(_planes(file, header, order, None), shape, steps, _centre(header))


def _stack(header: Dataset) -> tuple[list[int], NDArray[Any]] | None:
    count = frame_shape(header)[0]
    return stack_frames([placement(header, index) for index in range(count)])


def _centre(header: Dataset) -> NDArray[Any] | None:
    shape = frame_shape(header)
    return stack_centre([placement(header, index) for index in range(shape[0])], shape)


def _planes(
    file: Path, header: Dataset, order: list[int], request: Request | None
) -> Iterator[NDArray[Any]]:
    """The frames in this order: as modality values, or with no request as they are stored."""
    kept = FrameStore()
    for index, frame in decode_frames(file, header, len(order), order):
        kept[index] = (
            modality_values(frame, header, index=index, request=request) if request else frame
        )
    yield from (kept[index] for index in order)
