"""DICOM's display pipeline (PS3.3, C.11): modality transform, window or LUT, and polarity."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.multival import MultiValue
from pydicom.pixels.processing import apply_color_lut
from pydicom.pixels.utils import iter_pixels

from automed.data.readers.decoders import JPEG_SYNTAXES, check_jpeg_frames, decoder_for
from automed.data.readers.views import Decoded, Extent, Refusal, Request, Shades, ValueRange, shade

_PIXEL_DATA = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")


def read_dicom(file: Path, request: Request) -> Decoded:
    """The image, or evenly spaced frames of a multi-frame file."""
    header = pydicom.dcmread(file, force=True, stop_before_pixels=True)
    if not header.get("Rows") or not header.get("Columns"):
        raise Refusal("is DICOM that holds no image, such as a plan or a report, or is cut short.")
    count = int(header.get("NumberOfFrames") or 1)
    places = request.choose(count, header.Rows, header.Columns)
    order = _frame_order(header, count)
    chosen = [order[place] for place in places]
    grey = str(header.get("PhotometricInterpretation")).startswith("MONOCHROME")
    hounsfield = grey and header.get("Modality") == "CT"
    window = request.window if hounsfield else None
    if grey:
        views = _grey(file, header, count, chosen, window)
    else:
        frames = dict(_frames(file, header, count, chosen))
        views = [_colour(frames[index], header) for index in chosen]
    if count > 1:
        views = [_upright(view, header) for view in views]
    return Decoded(views, "DICOM", windowed=window is not None, hounsfield=hounsfield)


def _frames(
    file: Path, header: Dataset, count: int, wanted: list[int]
) -> Iterator[tuple[int, NDArray[Any]]]:
    """The wanted frames, and the last, which shows whether the file is whole."""
    indices = sorted({*wanted, count - 1})
    syntax = header.file_meta.get("TransferSyntaxUID")
    source: Path | Dataset = file
    # From a path, pydicom decodes frame by frame, but only files of the usual build.
    if (
        count == 1
        or not (header.preamble and syntax)
        or syntax.is_deflated
        or syntax in JPEG_SYNTAXES
    ):
        source = pydicom.dcmread(file, force=True)
        if not any(keyword in source for keyword in _PIXEL_DATA):
            raise Refusal("is DICOM whose pixel data is missing or cut short. Export it again.")
        if syntax in JPEG_SYNTAXES:
            check_jpeg_frames(source, count)
        elif not syntax:
            implicit = source.original_encoding[0]
            source.file_meta.TransferSyntaxUID = (
                uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
            )
    try:
        everything = len(indices) == count
        frames = iter_pixels(
            source, indices=None if everything else indices, decoding_plugin=decoder_for(header)
        )
        for index in indices:
            if (frame := next(frames, None)) is None:
                raise Refusal("is DICOM whose frames are cut short. Export it again.")
            yield index, frame
    except (RuntimeError, NotImplementedError) as error:
        raise Refusal(
            f'has DICOM pixel data that is damaged, or in a form of "{syntax.name}" that no '
            "installed decoder reads. Export it uncompressed or, for 12-bit JPEG, "
            "install pylibjpeg-libjpeg."
        ) from error


def _colour(frame: NDArray[Any], header: Dataset) -> Shades:
    if header.PhotometricInterpretation != "PALETTE COLOR":
        return shade(frame, 0, 2**header.BitsStored - 1)  # pydicom has turned YBR into RGB
    colours = apply_color_lut(frame, header)[..., :3]
    bits = header.RedPaletteColorLookupTableDescriptor[2]
    return shade(colours, 0, 65535 if bits > 8 or colours.max() > 255 else 255)


def _grey(
    file: Path, header: Dataset, count: int, chosen: list[int], window: ValueRange | None
) -> list[Shades]:
    voi = _group(header, count // 2, "FrameVOILUTSequence")
    sigmoid = window is None and voi.get("VOILUTFunction") == "SIGMOID"
    window = window or _own_window(voi)
    table = None if window else _first(voi.get("VOILUTSequence"))
    extent, kept = Extent(), {}
    needed = chosen if window or table else list(range(count))
    for index, frame in _frames(file, header, count, needed):
        values = _modality_values(frame, header, index)
        extent.add(values)
        if index in chosen:
            kept[index] = values
    full = extent.full()
    # INVERSE restates MONOCHROME1, so a file that says both is still turned over once.
    inverse = (
        header.PhotometricInterpretation == "MONOCHROME1"
        or header.get("PresentationLUTShape") == "INVERSE"
    )
    views = []
    for index in chosen:
        values = kept.pop(index)
        if table:
            entries = _entries(table, header)
            white = max(2 ** table.LUTDescriptor[2] - 1, int(entries.max()))
            view = shade(_look_up(values, table, entries), 0, white)
        elif window and sigmoid:
            slope = 2 / (window[1] - window[0])
            view = shade(np.tanh((values - np.float32(sum(window) / 2)) * slope), -1, 1)
        else:
            view = shade(values, *(window or full))
        views.append(np.subtract(1, view, out=view) if inverse else view)
    return views


def _own_window(voi: Dataset) -> ValueRange | None:
    centre, width = _first(voi.get("WindowCenter")), _first(voi.get("WindowWidth"))
    if centre in (None, "") or not width or width < 0:
        return None
    linear = voi.get("VOILUTFunction") not in ("LINEAR_EXACT", "SIGMOID") and width > 1
    return centre - width / 2, centre + width / 2 - linear


def _modality_values(frame: NDArray[Any], header: Dataset, index: int) -> NDArray[Any]:
    transform = _group(header, index, "PixelValueTransformationSequence")
    if table := _first(transform.get("ModalityLUTSequence")):
        return _look_up(frame, table, _entries(table, header))
    slope = float(transform.get("RescaleSlope") or 1)
    intercept = float(transform.get("RescaleIntercept") or 0)
    if (slope, intercept) == (1, 0):
        return frame
    values = np.multiply(frame, slope, dtype=np.float32)
    values += intercept
    return values


def _entries(table: Dataset, header: Dataset) -> NDArray[Any]:
    if not isinstance(table.LUTData, bytes):
        return np.array(table.LUTData, dtype=np.uint16, ndmin=1)
    packed = len(table.LUTData) < 2 * (table.LUTDescriptor[0] or 65536)
    word = "<u2" if header.original_encoding[1] else ">u2"
    return np.frombuffer(table.LUTData, "u1" if packed else word)


def _look_up(values: NDArray[Any], table: Dataset, entries: NDArray[Any]) -> NDArray[Any]:
    """pydicom's own look-up wraps around where 8-bit entries number more than 256."""
    places = values.astype(np.int32)
    places -= table.LUTDescriptor[1]
    return entries[np.clip(places, 0, len(entries) - 1, out=places)]


def _group(header: Dataset, index: int, keyword: str) -> Dataset:
    """Where a frame's attributes lie: in an enhanced file's groups, or else in the header."""
    own = header.get("PerFrameFunctionalGroupsSequence") or []
    for groups in (*own[index : index + 1], *(header.get("SharedFunctionalGroupsSequence") or [])):
        if groups.get(keyword):
            return groups.get(keyword)[0]
    return header


def _first(value: Any) -> Any:
    return next(iter(value), None) if isinstance(value, MultiValue | pydicom.Sequence) else value


def _directions(header: Dataset) -> NDArray[Any] | None:
    """The patient's directions along a row and down a column, if the file gives them."""
    cosines = _group(header, 0, "PlaneOrientationSequence").get("ImageOrientationPatient")
    return np.array(cosines, dtype=float).reshape(2, 3) if cosines else None


def _frame_order(header: Dataset, count: int) -> list[int]:
    """The frames from foot to head (or right to left, or front to back), else as stored."""
    order = list(range(count))
    if count == 1 or (directions := _directions(header)) is None:
        return order
    places = [_group(header, i, "PlanePositionSequence").get("ImagePositionPatient") for i in order]
    axis = int(np.abs(np.cross(*directions)).argmax())
    return sorted(order, key=lambda i: places[i][axis]) if all(places) else order


def _upright(view: Shades, header: Dataset) -> Shades:
    """The slice as radiologists hang it: left or back to the right, and back or feet down."""
    if (directions := _directions(header)) is None:
        return view
    across, down = directions * (1, 1, -1)
    if np.abs(across).argmax() > np.abs(down).argmax():
        view, across, down = view.swapaxes(0, 1), down, across
    rows, columns = (1 if way[np.abs(way).argmax()] > 0 else -1 for way in (down, across))
    return np.ascontiguousarray(view[::rows, ::columns])
