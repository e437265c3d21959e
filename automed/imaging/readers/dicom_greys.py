"""DICOM's display pipeline (PS3.3, C.11): modality transform, window or LUT, and polarity."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, uid

from automed.imaging.readers.dicom_tags import as_16_bits, first_number, frame_tags
from automed.imaging.readers.frames import FrameStore, Shades, Views
from automed.imaging.readers.views import Decoded, Extent, Request, inverted, shade
from automed.imaging.readers.volumes import Hanging, Voxels, show_volume, without_padding_and_metal

Frames = Callable[[list[int]], Iterator[tuple[int, NDArray[Any]]]]
"""Decodes at least the frames that it is asked for, and gives each with its index."""

# Their modality LUT leads back to X-ray intensity, for measuring. It is not for display.
_SHOWN_AS_STORED = (uid.XRayAngiographicImageStorage, uid.XRayRadiofluoroscopicImageStorage)
_NEARLY_ALL = 0.99


@dataclass(frozen=True)
class _Display:
    """A window, or a LUT, over the values from `black` to `white`."""

    black: float
    white: float
    sigmoid: bool = False
    greys: Shades | None = None

    def show(self, values: NDArray[Any]) -> Shades:
        if self.greys is not None:
            return _look_up(values, int(self.black), self.greys)
        if not self.sigmoid:
            return shade(values, self.black, self.white)
        centred = np.subtract(values, (self.black + self.white) / 2, dtype=np.float32)
        centred *= 2 / (self.white - self.black)
        return shade(np.tanh(centred, out=centred), -1, 1)

    def misses(self, values: NDArray[Any], *, ct: bool) -> bool:
        """Whether it shows as one shade all but the background. A CT of air is rightly black."""
        lowest, highest = values.min(), values.max()
        if highest <= self.black:
            return not (ct and highest < 0)
        if self.black < lowest < self.white:
            return False
        blinding = np.count_nonzero((values >= self.white) & (values > lowest))
        return bool(blinding >= _NEARLY_ALL * np.count_nonzero(values > lowest))


def is_ct(header: Dataset) -> bool:
    """Whether a grey image's values are Hounsfield units."""
    return bool(header.get("Modality") == "CT")


def show_grey_volume(
    voxels: Voxels, header: Dataset, *, hanging: Hanging, request: Request
) -> Decoded:
    """Modality values as the same voxels look in NIfTI, which keeps no window."""
    decoded = show_volume(voxels, "DICOM", hanging=hanging, request=request, ct=is_ct(header))
    if not is_inverse(header):
        return decoded
    views = Views(decoded.views.__getitem__, range(len(decoded.views)))
    return replace(decoded, views=views.then(inverted))


def show_greys(
    frames: Frames, *, header: Dataset, count: int, chosen: list[int], request: Request
) -> Views:
    """The chosen frames through the window asked for, else the file's own, else the full range."""
    fixed = _Display(*request.window) if request.window and is_ct(header) else None
    if display := fixed or _own_display(header, count // 2, request):
        extent, kept, wanted = Extent(), FrameStore(), set(chosen)
        for index, frame in frames(chosen):
            if index in wanted:
                kept[index] = modality_values(frame, header, index=index, request=request)
                extent.add(kept[index])
        low, high = extent.full()
        trusted = fixed or request.version == 1 or low == high
        if trusted or not all(display.misses(kept[index], ct=is_ct(header)) for index in chosen):
            return Views(lambda index: _with_polarity(display.show(kept[index]), header), chosen)
        kept = FrameStore()  # frees the memory
    return _over_full_range(frames(list(range(count))), header, chosen=chosen, request=request)


def _over_full_range(
    frames: Iterable[tuple[int, NDArray[Any]]],
    header: Dataset,
    *,
    chosen: list[int],
    request: Request,
) -> Views:
    def split(frame: NDArray[Any], index: int) -> tuple[NDArray[Any], NDArray[np.bool_] | None]:
        values = modality_values(frame, header, index=index, request=request)
        return values, _padding(frame, header) if request.version > 1 else None

    extent, padded, kept, wanted = Extent(), False, FrameStore(), set(chosen)
    for index, frame in frames:
        values, padding = split(frame, index)
        padded |= padding is not None
        extent.add(values if padding is None else values[~padding])
        if index in wanted:
            kept[index] = frame
    scale = (0.0, 0.0) if padded and extent.is_empty() else extent.full()
    if is_ct(header) and request.version > 1:
        scale = without_padding_and_metal(scale)

    def show(index: int) -> Shades:
        values, padding = split(kept[index], index)
        view = _with_polarity(shade(values, *scale), header)
        if padding is not None:
            view[padding] = 0
        return view

    return Views(show, chosen)


def _padding(frame: NDArray[Any], header: Dataset) -> NDArray[np.bool_] | None:
    """The pixels that only fill the frame out. A value amid the image's own is no padding."""
    given = [header.get("PixelPaddingValue"), header.get("PixelPaddingRangeLimit")]
    signed = frame.dtype.kind == "i"
    ends = [as_16_bits(end, signed=signed) for end in given if isinstance(end, int)]
    if not ends or frame.min() < min(ends) <= max(ends) < frame.max():
        return None
    return (frame >= min(ends)) & (frame <= max(ends))


def is_inverse(header: Dataset) -> bool:
    """Whether low values are white. INVERSE restates MONOCHROME1, and does not undo it."""
    return bool(
        header.PhotometricInterpretation == "MONOCHROME1"
        or header.get("PresentationLUTShape") == "INVERSE"
    )


def _with_polarity(view: Shades, header: Dataset) -> Shades:
    return inverted(view) if is_inverse(header) else view


def _own_display(header: Dataset, index: int, request: Request) -> _Display | None:
    """The frame's first window, else its first LUT."""
    voi = frame_tags(header, index, "FrameVOILUTSequence")
    centre, width = first_number(voi, "WindowCenter"), first_number(voi, "WindowWidth")
    if centre is not None and width is not None and width > 0:
        function = voi.get("VOILUTFunction")
        linear = function not in ("LINEAR_EXACT", "SIGMOID") and width > 1
        return _Display(centre - width / 2, centre + width / 2 - linear, function == "SIGMOID")
    if not voi.get("VOILUTSequence"):
        return None
    table = voi.VOILUTSequence[0]
    entries = _entries(table, header)
    first = table.LUTDescriptor[1]
    if first >= 2**15 and _may_be_negative(header, index):
        first = as_16_bits(first, signed=True)
    bits, used = table.LUTDescriptor[2], int(entries.max()).bit_length()
    if used <= bits - 2 and request.version > 1:  # the bits that are allocated, not those in use
        bits = max(used, 8)
    greys = shade(entries, 0, max(2**bits - 1, int(entries.max())))
    return _Display(first, first + len(entries) - 1, greys=greys)


def _may_be_negative(header: Dataset, index: int) -> bool:
    transform = frame_tags(header, index, "PixelValueTransformationSequence")
    return bool(header.get("PixelRepresentation")) or min(_rescale(transform)) < 0


def _rescale(transform: Dataset) -> tuple[float, float]:
    slope, intercept = (first_number(transform, k) for k in ("RescaleSlope", "RescaleIntercept"))
    return slope or 1, intercept or 0


def modality_values(
    frame: NDArray[Any], header: Dataset, *, index: int, request: Request
) -> NDArray[Any]:
    """A frame's stored values in the modality's own units, such as Hounsfield's."""
    if header.get("SOPClassUID") in _SHOWN_AS_STORED and request.version > 1:
        return frame
    transform = frame_tags(header, index, "PixelValueTransformationSequence")
    if transform.get("ModalityLUTSequence"):
        table = transform.ModalityLUTSequence[0]
        first = table.LUTDescriptor[1]
        if frame.dtype.kind == "i":
            first = as_16_bits(first, signed=True)
        return _look_up(frame, first, _entries(table, header))
    slope, intercept = _rescale(transform)
    if (slope, intercept) == (1, 0):
        return frame
    if slope == 1 and intercept % 1 == 0 and frame.dtype.kind in "iu":
        ends = intercept, int(frame.min()) + intercept, int(frame.max()) + intercept
        if max(map(abs, ends)) < 2**15:  # as in most CT, which then takes half the memory
            return np.add(frame, np.int16(intercept), dtype=np.int16, casting="unsafe")
    values = np.multiply(frame, slope, dtype=np.float32)
    values += intercept
    return values


def _entries(table: Dataset, header: Dataset) -> NDArray[Any]:
    if not isinstance(table.LUTData, bytes):
        return np.array(table.LUTData, dtype=np.uint16, ndmin=1)
    packed = len(table.LUTData) < 2 * (table.LUTDescriptor[0] or 65536)
    word = "<u2" if header.original_encoding[1] else ">u2"
    return np.frombuffer(table.LUTData, "u1" if packed else word)


def _look_up(values: NDArray[Any], first: int, entries: NDArray[Any]) -> NDArray[Any]:
    """pydicom's own look-up wraps around where 8-bit entries number more than 256."""
    places = values.astype(np.int32)
    places -= first
    return entries[np.clip(places, 0, len(entries) - 1, out=places)]
