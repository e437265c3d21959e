"""What a file's header says, before any pixel is decoded. A file is opened once."""

import os
import re
import stat
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from automed.data.readers.formats import IMAGE_SUFFIX, sniff

Content = Literal["image", "localizer", "dose page", "other"]

_IDS = ("PatientID", "IssuerOfPatientID", "StudyInstanceUID", "SeriesInstanceUID")
_KEYS = ("PatientID", "AccessionNumber", "StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID")
_KIND = ("Rows", "Modality", "SOPClassUID", "ImageType", "SeriesDescription")
_TOMOGRAPHY = ("CT", "MR", "PT")
_LOCALIZER = re.compile(r"locali[sz]er|scout|topogram|surview|scanogram|^survey|plane loc", re.I)
_DOSE_PAGE = re.compile(r"dose[ _]?(report|record|info|summary|sheet|page)|patient protocol", re.I)
_DRAWN_NOT_SCANNED = ("SEG", "RTDOSE")
_REMEMBERED_FILES = 2**18


class DicomIds(NamedTuple):
    """Whose a DICOM file is, and from which scan. Each is empty where there is none."""

    patient: str = ""
    issuer: str = ""
    study: str = ""
    series: str = ""


class Header(NamedTuple):
    """What a file holds."""

    content: Content
    ids: DicomIds = DicomIds()
    keys: tuple[str, ...] = ()
    """The ids and numbers by which a table may name it."""


def holds_image(file: Path | str) -> bool:
    """Whether a file is meant as an image. A broken one is, so that reading it names the fault."""
    return read_header(file).content != "other"


def dicom_ids(file: Path) -> DicomIds:
    """A DICOM file's patient, issuer, study and series. Other files have none."""
    return read_header(file).ids


def read_header(file: Path | str) -> Header:
    """What the file holds, remembered until it changes."""
    file = os.fspath(file)  # making a Path costs more than all the rest
    try:
        status = os.stat(file)  # noqa: PTH116
    except (OSError, ValueError):
        return _by_name(file)
    if not stat.S_ISREG(status.st_mode):
        return _by_name(file)
    return _header(file, (status.st_size, status.st_mtime_ns, status.st_ctime_ns))


def _by_name(file: str) -> Header:
    return Header("image" if IMAGE_SUFFIX.search(file) else "other")


@lru_cache(maxsize=_REMEMBERED_FILES)
def _header(file: str, _version: tuple[int, ...]) -> Header:
    try:
        kind = sniff(Path(file))
    except OSError:
        return Header("image")
    if kind != "DICOM":
        return Header("image") if kind else _by_name(file)
    tags = _dicom_tags(file)
    ids, keys = ([str(tags.get(name) or "").strip() for name in each] for each in (_IDS, _KEYS))
    return Header(_content(tags), DicomIds(*ids), tuple(filter(None, keys)))


def _content(tags: dict[str, Any]) -> Content:
    if tags.get("Modality") in _DRAWN_NOT_SCANNED:
        return "other"
    stored = tags.get("SOPClassUID") or tags.get("MediaStorageSOPClassUID")
    if tags.get("Rows") or not stored:
        return _purpose(tags)
    # Without rows it is a plan, a report or a directory, unless it is an image cut short.
    name = getattr(stored, "name", "")
    cut_short = "Image" in name or ("Storage" not in name and not tags.get("Modality"))
    return "image" if cut_short else "other"


def _purpose(tags: dict[str, Any]) -> Content:
    """Scanners store, among a study's images, the views that planned it and a page of doses."""
    kind, description = (str(tags.get(name) or "") for name in ("ImageType", "SeriesDescription"))
    tomography = tags.get("Modality") in _TOMOGRAPHY
    if _DOSE_PAGE.search(f"{kind} {description}") or (tomography and "SCREEN SAVE" in kind):
        return "dose page"
    if "LOCALIZER" in kind or (tomography and _LOCALIZER.search(description)):
        return "localizer"
    return "image"


def _dicom_tags(file: str) -> dict[str, Any]:
    import pydicom

    keywords = list({*_IDS, *_KEYS, *_KIND})
    try:
        header = pydicom.dcmread(file, force=True, stop_before_pixels=True, specific_tags=keywords)
        tags = {keyword: header.get(keyword) for keyword in keywords}
        tags["MediaStorageSOPClassUID"] = header.file_meta.get("MediaStorageSOPClassUID")
    except Exception:  # the file stays a sample, and reading it reports the damage
        return {}
    return tags
