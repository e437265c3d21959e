"""Stacking slices into volumes: their members, their order and their position."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from automed.arrays import Array, grouped

_SAME_PLACE_MM = 0.005
_SAME_COSINE = 0.02
_SLICES_TO_A_PLACE = 1.5
"""From so many on, repeated places are further volumes."""
_AXIAL = (1.0, 0, 0, 0, 1, 0)
_FROM_DICOMS_AXES = np.diag([-1.0, -1, 1, 1])
_FORM = ("Rows", "Columns", "PhotometricInterpretation", "PresentationLUTShape")
_CONTRAST = ("EchoNumbers", "EchoTime", "TemporalPositionIdentifier", "DiffusionBValue")
SLICE_KEYWORDS = (
    *_FORM, *_CONTRAST, "ImageType", "ImageOrientationPatient", "ImagePositionPatient",
    "PixelSpacing", "SliceThickness", "InstanceNumber", "SOPInstanceUID",
)  # fmt: skip


class Slice(NamedTuple):
    """Where a slice lies, in DICOM's terms. What its file does not say is empty."""

    form: str
    """The size and kind of its pixels, which the slices of a volume share."""
    cosines: tuple[float, ...]
    position: tuple[float, ...]
    spacing: tuple[float, float, float]
    """The slice's thickness, and a pixel's height and width."""
    contrast: tuple[str, ...]
    """The attributes that tell a slice from another at the same place, such as its echo."""
    number: float
    instance: str

    @classmethod
    def of(cls, attributes: Mapping[str, Any]) -> "Slice":
        """A slice from its attributes, by DICOM's keywords. Non-numbers count as not given."""

        def numbers(keyword: str, count: int) -> tuple[float, ...]:
            given = attributes.get(keyword)
            try:
                values = [given] if count == 1 else given or ()
                found = tuple(float(str(each).replace(",", ".")) for each in values)
            except (ValueError, TypeError):
                return ()
            return found if len(found) == count and math.isfinite(sum(found)) else ()

        pixel, cosines = numbers("PixelSpacing", 2), numbers("ImageOrientationPatient", 6)
        tall, wide = pixel if pixel and min(pixel) > 0 else (1, 1)
        form = " ".join(str(attributes.get(name) or "") for name in _FORM)
        contrast = [str(attributes.get(name)) for name in _CONTRAST]
        return cls(
            form=f"{form} {tall:.3g} {wide:.3g}",
            cosines=cosines if cosines and any(_normal(cosines)) else (),
            position=numbers("ImagePositionPatient", 3),
            spacing=(abs(sum(numbers("SliceThickness", 1))) or 1, tall, wide),
            contrast=(*contrast, str(attributes.get("ImageType"))),
            number=sum(numbers("InstanceNumber", 1)),
            instance=str(attributes.get("SOPInstanceUID")),
        )

    @property
    def affine(self) -> Array:
        """The affine of a volume of just this slice."""
        cosines = self.cosines or _AXIAL
        affine = np.eye(4)
        affine[:3, :3] = np.transpose([_normal(cosines), cosines[3:], cosines[:3]]) * self.spacing
        affine[:3, 3] = self.position or 0
        return _FROM_DICOMS_AXES @ affine


class Stack(NamedTuple):
    """The slices of one volume."""

    order: list[int]
    """The places of the stack's slices among all that were given."""
    affine: Array
    depths: Array | None
    """The slices' depths, as in a `Volume`. None unless they lie at several known places."""


def stacks(slices: Sequence[Slice]) -> list[Stack]:
    """The volumes that some slices make: each of one form, one direction and one contrast.

    A volume's slices run along their normal or, without several places, by their numbers.
    """
    way_of: dict[tuple[float, ...], tuple[float, ...]] = {}
    for cosines in sorted({each.cosines for each in slices}):
        ways = (way for way in dict.fromkeys(way_of.values()) if len(way) == len(cosines))
        near = (way for way in ways if np.allclose(way, cosines, 0, _SAME_COSINE))
        way_of[cosines] = next(near, cosines)
    acquired = sorted(enumerate(slices), key=lambda pair: (pair[1].number, pair[1].instance))
    alike = grouped(((s.form, way_of[s.cosines], bool(s.position)), at) for at, s in acquired)
    return [_stack(slices, own) for rows in alike.values() for own in _passes(slices, rows)]


def _normal(cosines: Sequence[float]) -> tuple[float, ...]:
    a, b, c, d, e, f = cosines
    return b * f - c * e, c * d - a * f, a * e - b * d


def _heights(slices: Sequence[Slice], rows: Sequence[int]) -> Array:
    positions = np.array([slices[row].position or (0, 0, 0) for row in rows], float)
    return positions @ _normal(slices[rows[0]].cosines or _AXIAL)


def _passes(slices: Sequence[Slice], rows: list[int]) -> Iterator[list[int]]:
    """Parallel slices, as a volume for each time that the scanner went through their places."""
    heights = _heights(slices, rows)
    ordered = np.sort(heights)
    starts = ordered[1:][np.diff(ordered) > _SAME_PLACE_MM]
    places = grouped(zip(np.searchsorted(starts, heights, "right").tolist(), rows, strict=True))
    distinct = [list(dict.fromkeys(slices[row] for row in own)) for own in places.values()]
    repeated = [own for own in distinct if len(own) > 1]
    if len(places) == 1 or not repeated:
        yield rows
        return
    for at in range(len(slices[rows[0]].contrast)):
        parts = grouped((slices[row].contrast[at], row) for row in rows)
        is_told = all(len({each.contrast[at] for each in own}) > 1 for own in repeated)
        if is_told and len(parts) <= max(map(len, repeated)):
            yield from (each for own in parts.values() for each in _passes(slices, own))
            return
    if sum(map(len, distinct)) < _SLICES_TO_A_PLACE * len(places):
        yield rows
        return
    times = {each: time for own in distinct for time, each in enumerate(own)}
    yield from grouped((times[slices[row]], row) for row in rows).values()


def _stack(slices: Sequence[Slice], rows: list[int]) -> Stack:
    """The step between slices is the median, and is oblique if the gantry was tilted."""
    heights = _heights(slices, rows)
    order = np.argsort(heights, stable=True)
    is_a_step = np.diff(heights[order]) > _SAME_PLACE_MM
    if not is_a_step.any():
        return Stack(rows, slices[rows[0]].affine, None)
    rows = [rows[at] for at in order]
    step = np.median(np.diff([slices[row].position for row in rows], axis=0)[is_a_step], axis=0)
    affine = slices[rows[0]].affine
    affine[:3, 0] = step * (-1, -1, 1)
    rise = step @ _normal(slices[rows[0]].cosines or _AXIAL)
    return Stack(rows, affine, (heights[order] - heights.min()) / rise)
