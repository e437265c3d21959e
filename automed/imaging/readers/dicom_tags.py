"""DICOM's attributes, wherever a file keeps them and however it spells them."""

from typing import Any

from pydicom import Dataset
from pydicom.multival import MultiValue


def frame_tags(header: Dataset, index: int, keyword: str) -> Dataset:
    """Where a frame's attributes lie: in an enhanced file's groups, or else in the header."""
    own = header.get("PerFrameFunctionalGroupsSequence") or []
    for groups in (*own[index : index + 1], *(header.get("SharedFunctionalGroupsSequence") or [])):
        if groups.get(keyword):
            return groups.get(keyword)[0]
    return header


def numbers(tags: Dataset, keyword: str) -> list[float]:
    """An attribute's numbers, which some software writes with decimal commas."""
    given: Any = tags.get(keyword)
    values = given if isinstance(given, MultiValue) else [given]
    return [float(str(value).replace(",", ".")) for value in values if value not in (None, "")]


def first_number(tags: Dataset, keyword: str) -> float | None:
    """The first of an attribute's numbers, if it has any."""
    return next(iter(numbers(tags, keyword)), None)


def as_16_bits(value: int, *, signed: bool) -> int:
    """A value that may be US or SS, which files often confuse and implicit VR leaves open."""
    return (value + 2**15) % 2**16 - 2**15 if signed else value % 2**16
