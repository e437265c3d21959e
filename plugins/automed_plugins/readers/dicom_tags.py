"""DICOM's attributes, wherever a file keeps them and however it spells them."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any

from pydicom import Dataset
from pydicom.datadict import tag_for_keyword
from pydicom.dataelem import RawDataElement, convert_raw_data_element
from pydicom.multival import MultiValue
from pydicom.tag import BaseTag

_PER_FRAME, _SHARED = "PerFrameFunctionalGroupsSequence", "SharedFunctionalGroupsSequence"
_GROUPS = {
    "ImageOrientationPatient": "PlaneOrientationSequence",
    "ImagePositionPatient": "PlanePositionSequence",
    "PixelSpacing": "PixelMeasuresSequence",
    "SliceThickness": "PixelMeasuresSequence",
    "SpacingBetweenSlices": "PixelMeasuresSequence",
    "EchoTime": "MREchoSequence",
    "DiffusionBValue": "MRDiffusionSequence",
    "TemporalPositionIdentifier": "FrameContentSequence",
    "RescaleType": "PixelValueTransformationSequence",
    "ReferencedSegmentNumber": "SegmentIdentificationSequence",
}
_IN_A_GROUP = {
    "EchoTime": "EffectiveEchoTime",
    "TemporalPositionIdentifier": "TemporalPositionIndex",
}


def frame_tags(header: Dataset, index: int, keyword: str) -> Dataset:
    """Where a frame's attributes lie: in an enhanced file's groups, or else in the header."""
    if not _is_enhanced(header):
        return header
    own = header.get(_PER_FRAME) or []
    for groups in (*own[index : index + 1], *(header.get(_SHARED) or [])):
        if groups.get(keyword):
            return groups.get(keyword)[0]
    return header


def frame_attributes(header: Dataset, index: int, keywords: Iterable[str]) -> dict[str, Any]:
    """The attributes that a frame has. One malformed number must not cost a file its patient."""
    is_enhanced = _is_enhanced(header)
    attributes = {}
    for keyword in keywords:
        group = _GROUPS.get(keyword) if is_enhanced else None
        tags, own = frame_tags(header, index, group) if group else header, keyword
        if tags is not header:
            own = _IN_A_GROUP.get(keyword, keyword)
        with suppress(ValueError, TypeError, OverflowError):
            if (value := _value(tags, own)) is not None:
                attributes[keyword] = value
    return attributes


def _value(tags: Dataset, keyword: str) -> Any:
    """As `tags.get`. The files of a series repeat most values, which are parsed only once."""
    element: Any = tags.get_item(_tag(keyword), keep_deferred=True)
    if not isinstance(element, RawDataElement) or element.value is None:
        return element and tags[element.tag].value
    given = tags.original_character_set
    encodings = given if isinstance(given, str) else tuple(given)
    return _parsed(element._replace(value_tell=0), encodings)


@lru_cache(maxsize=4096)
def _parsed(element: RawDataElement, encodings: str | tuple[str, ...]) -> Any:
    own = encodings if isinstance(encodings, str) else list(encodings)
    return convert_raw_data_element(element, encoding=own or None).value


def _is_enhanced(header: Dataset) -> bool:
    return not header.keys().isdisjoint((_tag(_PER_FRAME), _tag(_SHARED)))


@cache
def _tag(keyword: str) -> BaseTag:
    return BaseTag(tag_for_keyword(keyword) or 0xFFFFFFFF)


def first_number(tags: Dataset, keyword: str) -> float | None:
    """The first of an attribute's numbers, which some software writes with decimal commas."""
    given = _value(tags, keyword)
    values = given if isinstance(given, MultiValue) else [given]
    numbers = [float(str(each).replace(",", ".")) for each in values if each not in (None, "")]
    return numbers[0] if numbers else None


def as_16_bits(value: int, *, signed: bool) -> int:
    """A value that may be US or SS, which files often confuse and implicit VR leaves open."""
    return (value + 2**15) % 2**16 - 2**15 if signed else value % 2**16
