"""Where the frames of a multi-frame DICOM file lie in the patient."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset

from automed.data.readers.dicom_tags import frame_tags, numbers
from automed.data.readers.views import Request, check_one_volume
from automed.data.readers.volumes import AS_STORED, Hanging, hang, is_sound, leading_sign

_SAME_PLACE_MM = 0.001
_SAME_COSINE = 0.05


def arrange_frames(header: Dataset, count: int, request: Request) -> tuple[list[int], Hanging]:
    """The frames in the order that they are shown in, and how each is hung."""
    order = list(range(count))
    steps = _steps(header, 0) if count > 1 else None
    if steps is None or (request.version > 1 and not _parallel(header, count)):
        return order, hang(AS_STORED, 0)
    if request.version == 1:
        onward, hanging = np.eye(3)[np.abs(steps[0]).argmax()], _by_nearest_axes(steps)
    else:
        hanging = hang(steps, 0)
        onward = steps[0] * hanging.signs[0]
    places = [
        numbers(frame_tags(header, index, "PlanePositionSequence"), "ImagePositionPatient")
        for index in order
    ]
    if any(len(place) != 3 for place in places):
        return order, hanging
    depths = np.array(places) @ onward
    distinct = 1 + int(np.count_nonzero(np.diff(np.sort(depths)) > _SAME_PLACE_MM))
    if request.version > 1:
        if distinct == 1:  # a clip
            return order, hanging
        check_one_volume(round(count / distinct))
    return sorted(order, key=lambda index: depths[index]), hanging


def _cosines(header: Dataset, index: int) -> list[float]:
    return numbers(frame_tags(header, index, "PlaneOrientationSequence"), "ImageOrientationPatient")


def _parallel(header: Dataset, count: int) -> bool:
    first = _cosines(header, 0)
    others = (_cosines(header, index) for index in range(1, count))
    return all(len(each) == 6 and np.allclose(each, first, atol=_SAME_COSINE) for each in others)


def _steps(header: Dataset, index: int) -> NDArray[Any] | None:
    """A millimetre along the frame's normal, a pixel down and a pixel across, if they are known."""
    if len(cosines := _cosines(header, index)) != 6:
        return None
    across, down = np.reshape(cosines, (2, 3))
    spacing = numbers(frame_tags(header, index, "PixelMeasuresSequence"), "PixelSpacing")
    tall, wide = spacing if len(spacing) == 2 and min(spacing) > 0 else (1, 1)
    steps = np.array([np.cross(across, down), down * tall, across * wide])
    return steps if is_sound(steps) else None


def _by_nearest_axes(steps: NDArray[Any]) -> Hanging:
    """The hanging of reader version 1."""
    ways = steps * (1, 1, -1)
    axes = (0, 2, 1) if np.abs(ways[2]).argmax() > np.abs(ways[1]).argmax() else (0, 1, 2)
    return Hanging(axes, tuple(leading_sign(ways[axis]) for axis in axes))
