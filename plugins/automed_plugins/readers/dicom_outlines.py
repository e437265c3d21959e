"""DICOM's own outlines: segmentations (SEG) and radiotherapy's structure sets (RTSTRUCT)."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import product

import numpy as np
from pydicom import Dataset

import automed
from automed import Array, Refusal, Slice, Volume
from automed_plugins.readers.dicom_frames import decode_frames
from automed_plugins.readers.dicom_tags import frame_attributes

_ON_THE_LINE = 0.01
"""A voxel whose centre is so near a contour, in voxels, lies within it."""
_SAME_PLANE_MM, _THICKEST_MM = 0.05, 10.0
_AREAS = ("CLOSED_PLANAR", "CLOSEDPLANAR_XOR")
_OF_A_FRAME = (*automed.SLICE_KEYWORDS, "SpacingBetweenSlices", "ReferencedSegmentNumber")


def structures(header: Dataset) -> dict[int, str]:
    """The names of its segments, or of its structures that enclose something."""
    if header.Modality == "SEG":
        named = ((int(s.SegmentNumber), s.get("SegmentLabel")) for s in header.SegmentSequence)
        backgrounds = (0, header.get("PixelPaddingValue"))
        return {number: str(name or number) for number, name in named if number not in backgrounds}
    drawn = {number for number, _ in _contours(header)}
    listed = header.get("StructureSetROISequence", ())
    named = ((int(s.ROINumber), s.get("ROIName")) for s in listed)
    return {number: str(name or number) for number, name in named if number in drawn}


def referenced_series(header: Dataset) -> dict[str, object]:
    """The attributes that say what an outline was drawn on."""
    spaces = header.get("ReferencedFrameOfReferenceSequence", ())
    studies = [study for space in spaces for study in space.get("RTReferencedStudySequence", ())]
    series = [each for study in studies for each in study.get("RTReferencedSeriesSequence", ())]
    series += header.get("ReferencedSeriesSequence", ())
    return {
        "ReferencedSeriesInstanceUID": [str(each.get("SeriesInstanceUID")) for each in series],
        "FrameOfReferenceUID": (spaces[0] if spaces else header).get("FrameOfReferenceUID"),
    }


def segments(header: Dataset, labels: Collection[int]) -> Iterator[Volume]:
    """Each frame of a segmentation, as a label map of one slice. Empty slices have no frame."""
    count = int(header.get("NumberOfFrames") or 1)
    automed.check_size(1, header.Rows, header.Columns)
    frames = [frame_attributes(header, index, _OF_A_FRAME) for index in range(count)]
    slices = list(map(Slice.of, frames))
    stated = float(frames[0].get("SpacingBetweenSlices") or frames[0].get("SliceThickness") or 0)
    normal = slices[0].affine[:3, 0] / slices[0].spacing[0]
    heights = np.array([each.affine[:3, 3] for each in slices]) @ normal
    thickness = min(_least_gap(heights), abs(stated) or np.inf, _THICKEST_MM)
    least = (header.get("MaximumFractionalValue") or 1) / 2
    for values, tags, own in zip(decode_frames(header), frames, slices, strict=True):
        if header.get("SegmentationType") == "LABELMAP":
            values = values * np.isin(values, list(labels))
        elif (number := int(tags.get("ReferencedSegmentNumber") or 1)) in labels:
            values = (values >= least) * np.min_scalar_type(number).type(number)
        else:
            continue
        affine = own._replace(spacing=(thickness, *own.spacing[1:])).affine
        yield Volume(values[np.newaxis], affine, is_placed=bool(own.cosines and own.position))


def filled_contours(header: Dataset, image: Volume, labels: Collection[int]) -> Iterator[Volume]:
    """Each structure in each of its planes, filled on the image's pixels as they fall there."""
    if image.affine is None or not image.is_placed:
        raise Refusal("is drawn in millimetres, and its image does not say where it lies.")
    to_image, contours = np.linalg.inv(image.affine), list(_contours(header))
    if not contours:
        return
    widest = max((points for _, points in contours), key=_area)
    normal = np.linalg.svd(widest - widest.mean(axis=0), full_matrices=False)[2][-1]
    rises = normal @ image.affine[:3, :3]  # of a step along each of the image's axes
    through = int(np.abs(rises / np.linalg.norm(image.affine[:3, :3], axis=0)).argmax())
    plane = [axis for axis in range(3) if axis != through]
    heights = np.array([points.mean(axis=0) @ normal for _, points in contours])
    levels = np.sort(heights)[np.r_[True, np.diff(np.sort(heights)) > _SAME_PLANE_MM]]
    gap = _least_gap(heights)  # which two planes alone do not show
    thickness = min(gap, _THICKEST_MM if len(levels) > 2 else abs(rises[through]))
    polygons = defaultdict(list)
    for (number, points), height in zip(contours, heights, strict=True):
        if number in labels:
            level = levels[np.searchsorted(levels, height, "right") - 1]
            indices = points @ to_image[:3, :3].T + to_image[:3, 3]
            polygons[number, level].append(indices[:, plane])
    for (number, level), own in polygons.items():
        corner = np.floor(np.concatenate(own).min(axis=0))
        # From the indices of the filling to the image's, in which the plane may be oblique.
        to_indices = np.zeros((4, 4))
        to_indices[[*plane, 3], [1, 2, 3]], to_indices[plane, 3] = 1, corner
        to_indices[through] = -rises[plane] @ to_indices[plane]
        to_indices[through, [0, 3]] += thickness, level - normal @ image.affine[:3, 3]
        to_indices[through] /= rises[through]
        filled = _filled([each - corner for each in own]) * np.min_scalar_type(number).type(number)
        yield Volume(filled[np.newaxis], image.affine @ to_indices)


def _contours(header: Dataset) -> Iterator[tuple[int, Array]]:
    """Each closed contour's structure, and its points towards the right, front and head."""
    for structure in header.get("ROIContourSequence", ()):
        for contour in structure.get("ContourSequence", ()):
            if contour.get("ContourGeometricType") in _AREAS:
                # Made one by one, a body's million numbers would take pydicom several seconds.
                written = contour.get_item("ContourData").value
                numbers = written.split(b"\\") if isinstance(written, bytes) else written
                if len(numbers) >= 9:
                    points = np.array(list(map(float, numbers))).reshape(-1, 3) * (-1, -1, 1)
                    yield int(structure.ReferencedROINumber), points


def _area(points: Array) -> float:
    centred = points - points.mean(axis=0)
    return float(np.linalg.norm(np.cross(centred, np.roll(centred, 1, axis=0)).sum(axis=0)))


def _least_gap(heights: Array) -> float:
    gaps = np.diff(np.sort(heights))
    return float(gaps[gaps > _SAME_PLANE_MM].min(initial=np.inf))


def _filled(polygons: Sequence[Array]) -> Array:
    """The pixels inside an odd number of some polygons, so that one within another is a hole.

    It counts crossings along each row. Libraries test each pixel against each edge, which takes
    minutes for a body's outline.
    """
    edges = np.concatenate([np.hstack([each, np.roll(each, 1, axis=0)]) for each in polygons])
    height, width = np.ceil(edges[:, :2].max(axis=0)).astype(int) + 2
    automed.check_size(1, height, width)
    filled = np.zeros((height, width), np.uint8)
    for shift in product((-_ON_THE_LINE, _ON_THE_LINE), repeat=2):
        top, left, bottom, right = (edges + shift * 2).T
        first, last = np.ceil(np.sort([top, bottom], axis=0)).astype(int)
        edge = np.repeat(np.arange(len(edges)), last - first)
        rows = np.arange(len(edge)) - np.searchsorted(edge, edge) + first[edge]
        columns = left[edge] + (rows - top[edge]) * (right - left)[edge] / (bottom - top)[edge]
        crossings = np.zeros_like(filled)
        np.bitwise_xor.at(crossings, (rows, np.ceil(columns).astype(int)), 1)
        filled |= np.bitwise_xor.accumulate(crossings, axis=1)
    return filled
