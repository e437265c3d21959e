"""The meaning of a grey DICOM file's values, and how it asks to be shown (PS3.3, C.11)."""

from dataclasses import replace

import numpy as np
from pydicom import Dataset, uid

from automed import Array, Display
from automed_plugins.readers.dicom_tags import (
    as_16_bits,
    first_number,
    frame_attributes,
    frame_tags,
)

# Their modality LUT leads back to X-ray intensity, for measuring. It is not for display.
SHOWN_AS_STORED = (uid.XRayAngiographicImageStorage, uid.XRayRadiofluoroscopicImageStorage)
_TRANSFORM = "PixelValueTransformationSequence"
_NEARLY_ALL = 0.99
_TOO_WHITE = 0.3


def modality_of(header: Dataset) -> str:
    """DICOM's code, or "CT map" for a CT whose values are, say, iodine and no Hounsfield units."""
    modality = str(header.get("Modality") or "")
    unit = str(frame_attributes(header, 0, ["RescaleType"]).get("RescaleType") or "HU").upper()
    if unit.startswith(("HU", "HOUNS")) or (unit == "US" and _may_be_negative(header, 0)):
        return modality
    return "CT map" if modality == "CT" else modality


def is_inverse(header: Dataset) -> bool:
    """Whether low values are white. INVERSE restates MONOCHROME1, and does not undo it."""
    shades, shape = header.PhotometricInterpretation, header.get("PresentationLUTShape")
    return bool(shades == "MONOCHROME1" or shape == "INVERSE")


def own_display(header: Dataset, index: int, *, as_declared: bool) -> Display | None:
    """A frame's first window, else its first LUT. `as_declared` trusts a LUT's stated depth."""
    voi = frame_tags(header, index, "FrameVOILUTSequence")
    centre, width = first_number(voi, "WindowCenter"), first_number(voi, "WindowWidth")
    if centre is not None and width is not None and width > 0:
        function = voi.get("VOILUTFunction")
        linear = function not in ("LINEAR_EXACT", "SIGMOID") and width > 1
        return Display(centre - width / 2, centre + width / 2 - linear, function == "SIGMOID")
    if not voi.get("VOILUTSequence"):
        return None
    table = voi.VOILUTSequence[0]
    entries = _entries(table, header)
    first = table.LUTDescriptor[1]
    if first >= 2**15 and _may_be_negative(header, index):
        first = as_16_bits(first, signed=True)
    bits, used = table.LUTDescriptor[2], int(entries.max()).bit_length()
    if used <= bits - 2 and not as_declared:  # the bits that are allocated, not those in use
        bits = max(used, 8)
    greys = Display(0, max(2**bits - 1, int(entries.max()))).show(entries)
    return Display(first, first + len(entries) - 1, greys=greys)


def rescaled_window(display: Display, header: Dataset, values: Array) -> Display:
    """In MR, a window that fits the stored values far better than the rescaled ones is theirs."""
    slope, intercept = _rescale(frame_tags(header, 0, _TRANSFORM))
    if header.get("Modality") != "MR" or display.greys is not None or slope <= 0:
        return display
    black, white = (slope * end + intercept for end in (display.black, display.white))
    tissue = values[values > values.mean()]

    def lost(low: float, high: float) -> float:
        return float(np.mean((tissue >= high) | (tissue <= low + (high - low) / 10)))

    is_better = tissue.size and lost(display.black, display.white) > lost(black, white) + _TOO_WHITE
    return replace(display, black=black, white=white) if is_better else display


def misses(display: Display, values: Array, *, is_ct: bool) -> bool:
    """Whether a display shows all but the background as one shade. A CT of air is rightly black."""
    lowest, highest = values.min(), values.max()
    if highest <= display.black:
        return not (is_ct and highest < 0)
    if display.black < lowest < display.white:
        return False
    blinding = np.count_nonzero((values >= display.white) & (values > lowest))
    return bool(blinding >= _NEARLY_ALL * np.count_nonzero(values > lowest))


def without_padding(values: Array, header: Dataset, *, is_stored: bool) -> Array:
    """The values with NaN for the frames' padding. A value amid the image's own is no padding."""
    given = [header.get("PixelPaddingValue"), header.get("PixelPaddingRangeLimit")]
    signed = bool(header.get("PixelRepresentation"))
    ends = np.array([as_16_bits(end, signed=signed) for end in given if isinstance(end, int)])
    if not ends.size:
        return values
    ends = ends if is_stored else modality_values(ends, header, index=0)
    padding = (values >= ends.min()) & (values <= ends.max())
    if values.min() < ends.min() <= ends.max() < values.max() or not padding.any() or padding.all():
        return values
    return np.where(padding, np.float32("nan"), values)


def _may_be_negative(header: Dataset, index: int) -> bool:
    transform = frame_tags(header, index, _TRANSFORM)
    return bool(header.get("PixelRepresentation")) or min(_rescale(transform)) < 0


def _rescale(transform: Dataset) -> tuple[float, float]:
    slope, intercept = (first_number(transform, k) for k in ("RescaleSlope", "RescaleIntercept"))
    return slope or 1, intercept or 0


def modality_values(frame: Array, header: Dataset, *, index: int) -> Array:
    """A frame's stored values in the modality's own units, such as Hounsfield's."""
    transform = frame_tags(header, index, _TRANSFORM)
    if transform.get("ModalityLUTSequence"):
        table = transform.ModalityLUTSequence[0]
        first = table.LUTDescriptor[1]
        if header.get("PixelRepresentation"):
            first = as_16_bits(first, signed=True)
        # pydicom's own look-up wraps around where 8-bit entries number more than 256.
        return _entries(table, header).take(frame.astype(np.int32) - first, mode="clip")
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


def _entries(table: Dataset, header: Dataset) -> Array:
    if not isinstance(table.LUTData, bytes):
        return np.array(table.LUTData, dtype=np.uint16, ndmin=1)
    packed = len(table.LUTData) < 2 * (table.LUTDescriptor[0] or 65536)
    word = "<u2" if header.original_encoding[1] else ">u2"
    return np.frombuffer(table.LUTData, "u1" if packed else word)
