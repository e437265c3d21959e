"""A DICOM series: single-frame files that make one volume."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pydicom
from pydicom import Dataset

from automed.imaging.failures import check_is_file, failures_named
from automed.imaging.formats import sniff
from automed.imaging.readers.dicom_frames import decode_frames, frame_shape, is_grey, show_colours
from automed.imaging.readers.dicom_geometry import (
    Placement,
    is_parallel,
    placement,
    stack_centre,
    stack_frames,
    unplaced_hanging,
)
from automed.imaging.readers.dicom_greys import is_inverse, modality_values, show_grey_volume
from automed.imaging.readers.dicom_tags import first_number
from automed.imaging.readers.frames import FrameStore, Views
from automed.imaging.readers.views import Decoded, Refusal, Request
from automed.imaging.readers.volumes import Voxels, hang, hang_volume


@dataclass(frozen=True)
class _Slice:
    """What is kept of a file's header."""

    index: int
    name: str
    form: str
    """What all the slices of a volume share, in words."""
    placement: Placement
    number: float
    instance: str
    is_localizer: bool


def series_in(folder: Path) -> list[Path]:
    """The DICOM images in a folder, which must be of one series."""
    series: dict[object, list[Path]] = {}
    for file in sorted(folder.iterdir()):
        if file.name.startswith(".") or not file.is_file():
            continue
        if sniff(file) == "DICOM" or file.suffix.lower() == ".dcm":
            with failures_named(str(file)):
                check_is_file(file)
                header = pydicom.dcmread(file, force=True, stop_before_pixels=True)
            kind = getattr(header.get("SOPClassUID"), "name", "")
            if "Rows" in header or "Image" in kind or not header.file_meta:
                series.setdefault(header.get("SeriesInstanceUID"), []).append(file)
    if len(series) != 1:
        raise Refusal(
            f"holds {len(series) or 'no'} DICOM series. Name a file, or a folder of one series."
        )
    return next(iter(series.values()))


def read_series(files: Sequence[Path], request: Request, name: str) -> Decoded:
    """The files as one volume, whatever their names and order. Each is read once."""
    values, slices, headers = FrameStore(), [], {}
    for index, file in enumerate(files):
        with failures_named(f"{name} has a file, {file.name}, that"):
            check_is_file(file)
            header = pydicom.dcmread(file, force=True)
            slices.append(_describe(header, index, file.name))
            request.choose(len(files), header.Rows, header.Columns)
            [(_, frame)] = decode_frames(header, header, 1, [0])
            if is_grey(header):
                values[index] = modality_values(frame, header, index=0, request=request)
            else:
                values[index] = show_colours(header, request)(frame)
        headers[slices[-1].form] = header
    slices = _in_acquired_order(_of_one_form(slices), values)
    header, first = headers[slices[0].form], slices[0].placement
    shape = (len(slices), header.Rows, header.Columns)
    steps, hanging = first.steps, unplaced_hanging(first)
    if stack := stack_frames([each.placement for each in slices]):
        order, steps = stack
        slices = [slices[place] for place in order]
        hanging = hang_volume(shape, steps, request) if is_grey(header) else hang(steps, 0)
    centre = stack_centre([each.placement for each in slices], shape)
    voxels = Voxels((values[each.index] for each in slices), shape, steps, centre)
    if is_grey(header):
        decoded = show_grey_volume(voxels, header, hanging=hanging, request=request)
    else:
        shown = slices[:: hanging.signs[0]]
        chosen = [shown[place].index for place in request.choose(*shape)]
        views = Views(values.__getitem__, chosen).then(hanging.show)
        decoded = hanging.decoded(views, "DICOM", voxels)
    return decoded if stack else replace(decoded, spacing=None)


def series_voxels(files: Sequence[Path]) -> Voxels:
    """The files' values as they are stored, in order of position."""
    values, slices = FrameStore(), []
    for index, file in enumerate(files):
        header = pydicom.dcmread(file, force=True)
        slices.append(_describe(header, index, file.name))
        Request().choose(len(files), header.Rows, header.Columns)
        [(_, values[index])] = decode_frames(header, header, 1, [0])
    slices = _in_acquired_order(_of_one_form(slices), values)
    stack = stack_frames([each.placement for each in slices])
    order, steps = stack or (range(len(slices)), slices[0].placement.steps)
    shape = (len(slices), *values[slices[0].index].shape[:2])
    centre = stack_centre([each.placement for each in slices], shape)
    return Voxels((values[slices[place].index] for place in order), shape, steps, centre)


def _describe(header: Dataset, index: int, name: str) -> _Slice:
    count, rows, columns = frame_shape(header)
    if count > 1:
        raise Refusal(f"holds {count} frames of its own. Keep it apart from the series.")
    where = placement(header, 0)
    shades = "colour" if not is_grey(header) else "inverted grey" if is_inverse(header) else "grey"
    tall, wide = where.pixel
    return _Slice(
        index=index,
        name=name,
        form=f"{columns} × {rows} {shades} pixels of {wide:.3g} × {tall:.3g} mm",
        placement=where,
        number=first_number(header, "InstanceNumber") or 0,
        instance=str(header.get("SOPInstanceUID")),
        is_localizer="LOCALIZER" in (header.get("ImageType") or ()),
    )


def _of_one_form(slices: list[_Slice]) -> list[_Slice]:
    """The slices without the localizers that scanners put among them. Others must be alike."""
    slices = [each for each in slices if not each.is_localizer] or slices
    form = Counter(each.form for each in slices).most_common(1)[0][0]
    usual = [each for each in slices if each.form == form]
    way_out = "Leave out the files that do not belong, with data.exclude."
    if odd := next((each for each in slices if each.form != form), None):
        raise Refusal(
            f"is not one volume: {odd.name} has {odd.form}, and {usual[0].name} has {form}. "
            + way_out
        )
    for each in slices:
        if not is_parallel(each.placement, slices[0].placement):
            raise Refusal(
                f"is not one volume: {each.name} and {slices[0].name} are not parallel. {way_out}"
            )
    return slices


def _in_acquired_order(slices: list[_Slice], values: FrameStore) -> list[_Slice]:
    """By number and then by content, with one of each set of copies."""
    numbers = Counter(each.number for each in slices)

    def key(each: _Slice) -> tuple[float, bytes, list[float], str]:
        tied = numbers[each.number] > 1
        content = hashlib.sha256(values[each.index].tobytes()).digest() if tied else b""
        return each.number, content, each.placement.position, each.instance

    keyed = sorted(((key(each), each) for each in slices), key=lambda pair: pair[0])
    return [each for at, (own, each) in enumerate(keyed) if not at or own != keyed[at - 1][0]]
