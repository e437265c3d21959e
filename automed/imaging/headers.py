"""Reading a file's header, before any pixel is decoded. A file is opened once."""

import os
import re
import stat
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from automed.arrays import grouped
from automed.errors import Refusal
from automed.imaging.formats import IMAGE_SUFFIX, sniff
from automed.imaging.stacking import SLICE_KEYWORDS, Slice
from automed.plugin.registry import loaded_readers

Content = Literal["image", "localizer", "dose page", "outline", "other"]

_IDS = ("PatientID", "IssuerOfPatientID", "StudyInstanceUID", "SeriesInstanceUID")
KEYS = (
    "PatientID", "AccessionNumber", "StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID",
    "StudyDate",
)  # fmt: skip
"""The attributes by which a table may name a file."""
DESCRIBING = (
    "SeriesDescription", "Modality", "ProtocolName", "SeriesNumber", "StudyDescription",
    "BodyPartExamined", "ViewPosition", "ImageLaterality", "ConvolutionKernel", "SliceThickness",
    "Manufacturer", "ManufacturerModelName",
)  # fmt: skip
"""The attributes that data.where may choose by."""
_OTHERS = ("SOPClassUID", "NumberOfFrames", "ReferencedSeriesInstanceUID", "FrameOfReferenceUID")
_KEYWORDS = {*_IDS, *KEYS, *DESCRIBING, *SLICE_KEYWORDS, *_OTHERS}
_TOMOGRAPHY = ("CT", "MR", "PT")
_LOCALIZER = re.compile(r"locali[sz]er|scout|topogram|surview|scanogram|^survey|plane loc", re.I)
_DOSE_PAGE = re.compile(r"dose[ _]?(report|record|info|summary|sheet|page)|patient protocol", re.I)
_OUTLINES = ("SEG", "RTSTRUCT")
_REMEMBERED_FILES = 2**18


class DicomIds(NamedTuple):
    """The ids of a DICOM file's patient and scan. Each is empty where there is none."""

    patient: str = ""
    issuer: str = ""
    study: str = ""
    series: str = ""


class Header(NamedTuple):
    """A file's kind of content, and the facts in its header."""

    content: Content
    ids: DicomIds = DicomIds()
    keys: tuple[str, ...] = ()
    """A DICOM file's value for each of `KEYS`."""
    described: tuple[str, ...] = ()
    """A DICOM file's value for each of `DESCRIBING`."""
    plane: Slice | None = None
    """The file's position, if it is one slice."""
    damaged: bool = False
    """Whether the file is meant as DICOM, and says nothing of its pixels."""
    space: str = ""
    """The file's frame of reference."""
    referenced_series: tuple[str, ...] = ()
    """The series that an outline was drawn on."""
    other_parts: tuple[Path, ...] = ()
    """The files that are part of its image, and no samples of their own."""

    def says(self, keyword: str) -> str | None:
        """The value of a describing attribute, or None for a file that has no DICOM header."""
        return self.described[DESCRIBING.index(keyword)] if self.described else None

    @property
    def is_tomography(self) -> bool:
        """Whether the file's modality is one that comes in slices."""
        return self.says("Modality") in _TOMOGRAPHY


def holds_image(file: Path | str) -> bool:
    """Whether a file is meant as an image. A broken one is, so that reading it names the fault."""
    return read_header(file).content not in ("outline", "other")


def dicom_ids(file: Path | str) -> DicomIds:
    """A DICOM file's patient, issuer, study and series. Other files have none."""
    return read_header(file).ids


def read_header(file: Path | str) -> Header:
    """A file's header, remembered until the file changes."""
    file = os.fspath(file)  # making a Path costs more than all the rest
    try:
        status = os.stat(file)  # noqa: PTH116
    except (OSError, ValueError):
        return _by_name(file)
    if not stat.S_ISREG(status.st_mode):
        return _by_name(file)
    return _header(file, (status.st_size, status.st_mtime_ns, status.st_ctime_ns), loaded_readers())


def _by_name(file: str) -> Header:
    damaged = file.lower().endswith((".dcm", ".dicom", ".ima"))
    return Header("image" if IMAGE_SUFFIX.search(file) else "other", damaged=damaged)


def series_ids(headers: Sequence[Header]) -> list[str]:
    """Each file's series. It is blank where an export gave each slice of a scan its own."""

    def scan(header: Header) -> object:
        return header.ids[:3], header.described

    sizes = Counter(header.ids.series for header in headers)
    alone = grouped(
        (scan(h), h.plane.position)
        for h in headers
        if sizes[h.ids.series] == 1 and h.plane and h.is_tomography and h.says("SeriesNumber")
    )
    split = {name for name, places in alone.items() if len(set(places)) == len(places) > 2}
    return ["" if sizes[h.ids.series] == 1 and scan(h) in split else h.ids.series for h in headers]


def series_in(folder: Path, *, of_masks: bool = False) -> list[Path]:
    """The DICOM images in a folder, which must be of one series, or else its one outline."""
    files = (file for file in sorted(folder.iterdir()) if not file.name.startswith("."))
    headers = {file: read_header(file) for file in files if file.is_file()}
    if of_masks and (outlines := [file for file, h in headers.items() if h.content == "outline"]):
        if outlines[1:]:
            raise Refusal(f"holds {len(outlines)} files of outlines. Name each file itself.")
        return outlines
    own = {f: h for f, h in headers.items() if holds_image(f) and (h.described or h.damaged)}
    sound = [header for header in own.values() if not header.damaged]
    if (count := len(set(series_ids(sound))) or bool(own)) != 1:
        raise Refusal(
            f"holds {count or 'no'} DICOM series. Name a file, or a folder of one series."
        )
    return sorted(own, key=lambda file: own[file].damaged)


def forget_headers() -> None:
    """Drop the remembered headers, which name patients."""
    _header.cache_clear()


@lru_cache(maxsize=_REMEMBERED_FILES)
def _header(name: str, _version: tuple[int, ...], _readers: object) -> Header:
    file = Path(name)
    try:
        if not (found := sniff(file)):
            return _by_name(name)
        parts, tags = found.reader.parts(file), found.reader.attributes(file, _KEYWORDS)
    except Exception:  # the file stays a sample, and reading it reports the fault
        return _by_name(name)._replace(content="image")
    if tags is None:
        return Header("image", other_parts=tuple(parts[1:]))
    ids, keys, described = (
        [sys.intern(str(tags.get(name) or "").strip()) for name in each]
        for each in (_IDS, KEYS, DESCRIBING)
    )
    is_a_slice = tags.get("Rows") and str(tags.get("NumberOfFrames") or 1).lstrip("0") == "1"
    return Header(
        content=_content(tags),
        ids=DicomIds(*ids),
        keys=tuple(keys),
        described=tuple(described) if tags else (),
        plane=Slice.of(tags) if is_a_slice else None,
        damaged=not tags.get("Rows"),
        space=sys.intern(str(tags.get("FrameOfReferenceUID") or "")),
        referenced_series=tuple(tags.get("ReferencedSeriesInstanceUID") or ()),
        other_parts=tuple(parts[1:]),
    )


def _content(tags: Mapping[str, Any]) -> Content:
    modality, stored = tags.get("Modality"), tags.get("SOPClassUID")
    if modality in (*_OUTLINES, "RTDOSE"):
        return "outline" if modality in _OUTLINES else "other"
    if stored and not tags.get("Rows"):  # a plan, a report or a directory, or an image cut short
        name = getattr(stored, "name", "")
        return "image" if "Image" in name or ("Storage" not in name and not modality) else "other"
    # Scanners store, among a study's images, those that planned it and a page of doses.
    kind, description = (str(tags.get(name) or "") for name in ("ImageType", "SeriesDescription"))
    tomography = modality in _TOMOGRAPHY
    if _DOSE_PAGE.search(f"{kind} {description}") or (tomography and "SCREEN SAVE" in kind):
        return "dose page"
    if "LOCALIZER" in kind or (tomography and _LOCALIZER.search(description)):
        return "localizer"
    return "image"
