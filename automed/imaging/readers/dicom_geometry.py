"""Where the frames of a DICOM series or multi-frame file lie in the patient."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset

from automed.imaging.readers.dicom_tags import frame_tags, numbers
from automed.imaging.readers.views import Request, check_one_volume
from automed.imaging.readers.volumes import (
    AS_STORED,
    Hanging,
    centre_of,
    hang,
    is_sound,
    leading_sign,
)

_SAME_PLACE_MM = 0.001
_SAME_COSINE = 0.05
_AXIAL = [1.0, 0, 0, 0, 1, 0]


@dataclass(frozen=True)
class Placement:
    """Where one frame lies, as far as its file says."""

    cosines: list[float]
    position: list[float]
    pixel: tuple[float, float]
    """A pixel's height and width."""

    @property
    def steps(self) -> NDArray[Any] | None:
        """A millimetre along the frame's normal, a pixel down and a pixel across."""
        if len(self.cosines) != 6:
            return None
        across, down = np.reshape(self.cosines, (2, 3))
        steps = np.array([np.cross(across, down), down * self.pixel[0], across * self.pixel[1]])
        return steps if is_sound(steps) else None


def placement(header: Dataset, index: int) -> Placement:
    """Where a file's frame lies. What is not numbers counts as not given."""

    def given(group: str, keyword: str) -> list[float]:
        try:
            return numbers(frame_tags(header, index, group), keyword)
        except ValueError:
            return []

    spacing = given("PixelMeasuresSequence", "PixelSpacing")
    tall, wide = spacing if len(spacing) == 2 and min(spacing) > 0 else (1, 1)
    return Placement(
        given("PlaneOrientationSequence", "ImageOrientationPatient"),
        given("PlanePositionSequence", "ImagePositionPatient"),
        (tall, wide),
    )


def is_parallel(one: Placement, other: Placement) -> bool:
    """Whether two frames have the same orientation, or both have none."""
    return len(one.cosines) == len(other.cosines) and all(
        abs(a - b) <= _SAME_COSINE for a, b in zip(one.cosines, other.cosines, strict=True)
    )


def stack_frames(frames: Sequence[Placement]) -> tuple[list[int], NDArray[Any]] | None:
    """The frames' order along their normal, and the steps of the volume that they make.

    It is None unless they are parallel and lie at several known places. Frames at one place keep
    their order. The step between slices is the median, and is oblique if the gantry was tilted.
    """
    first = frames[0] if frames[0].cosines else replace(frames[0], cosines=_AXIAL)
    steps = first.steps
    placed = all(len(each.position) == 3 and is_parallel(each, frames[0]) for each in frames)
    if steps is None or not placed:
        return None
    places = np.array([each.position for each in frames])
    order = np.argsort(places @ steps[0], stable=True)
    moves = np.diff(places[order], axis=0)
    moves = moves[moves @ steps[0] > _SAME_PLACE_MM]
    if not len(moves):  # a clip
        return None
    check_one_volume(round(len(frames) / (len(moves) + 1)))
    return order.tolist(), np.array([np.median(moves, axis=0), *steps[1:]])


def stack_centre(frames: Sequence[Placement], shape: Sequence[int]) -> NDArray[Any] | None:
    """The middle of a stack of frames, in any order, if they say where they lie."""
    steps = frames[0].steps
    if steps is None or any(len(each.position) != 3 for each in frames):
        return None
    places = np.array([each.position for each in frames])
    ends = places[np.argsort(places @ steps[0])[[0, -1]]]
    return centre_of(ends.mean(axis=0), (1, *shape[1:]), steps)


def unplaced_hanging(frame: Placement) -> Hanging:
    """How to hang frames like this one, in the order that they come in."""
    steps = frame.steps
    hanging = hang(AS_STORED * np.c_[[1, *frame.pixel]] if steps is None else steps, 0)
    return replace(hanging, signs=(1, *hanging.signs[1:]))


def arrange_frames(header: Dataset, count: int, request: Request) -> tuple[list[int], Hanging]:
    """The order that a file's frames are shown in, each in its own plane, and how they are hung."""
    order = list(range(count))
    frames = [placement(header, index) for index in order]
    steps = frames[0].steps if count > 1 else None
    parallel = all(is_parallel(each, frames[0]) for each in frames)
    if steps is None or (request.version > 1 and not parallel):
        return order, hang(AS_STORED, 0)
    if request.version > 1:
        hanging, stack = hang(steps, 0), stack_frames(frames)
        return stack[0][:: hanging.signs[0]] if stack else order, hanging
    if all(len(each.position) == 3 for each in frames):
        order.sort(key=lambda index: frames[index].position[np.abs(steps[0]).argmax()])
    return order, _by_nearest_axes(steps)


def _by_nearest_axes(steps: NDArray[Any]) -> Hanging:
    """The hanging of reader version 1."""
    ways = steps * (1, 1, -1)
    axes = (0, 2, 1) if np.abs(ways[2]).argmax() > np.abs(ways[1]).argmax() else (0, 1, 2)
    return Hanging(axes, tuple(leading_sign(ways[axis]) for axis in axes))
