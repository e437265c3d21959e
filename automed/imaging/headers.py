"""What a file's header says, before any pixel is decoded. A file is opened once."""

import os
import re
import stat
import sys
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from automed.imaging.formats import IMAGE_SUFFIX, sniff

Content = Literal["image", "localizer", "dose page", "other"]

_IDS = ("PatientID", "IssuerOfPatientID", "StudyInstanceUID", "SeriesInstanceUID")
KEYS = (
    "PatientID", "AccessionNumber", "StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID",
    "StudyDate",
)  # fmt: skip
"""The attributes by which a table may name a file."""
_KIND = ("Rows", "Modality", "SOPClassUID", "ImageType", "SeriesDescription")
DESCRIBING = (
    "SeriesDescription", "Modality", "ProtocolName", "SeriesNumber", "StudyDescription",
    "BodyPartExamined", "ViewPosition", "ImageLaterality", "ConvolutionKernel", "SliceThickness",
    "Manufacturer", "ManufacturerModelName",
)  # fmt: skip
"""The attributes that data.where may choose by."""
_PLANE = (
    "Columns", "NumberOfFrames", "PhotometricInterpretation", "PresentationLUTShape",
    "PixelSpacing", "ImageOrientationPatient", "ImagePositionPatient", "InstanceNumber",
)  # fmt: skip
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


class Plane(NamedTuple):
    """Where a single-frame DICOM file lies. What it does not say is empty."""

    form: str
    """The size and kind of its pixels, which the slices of a volume share."""
    cosines: tuple[float, ...]
    position: tuple[float, ...]
    number: float
    instance: str


class Header(NamedTuple):
    """What a file holds."""

    content: Content
    ids: DicomIds = DicomIds()
    keys: tuple[str, ...] = ()
    """A DICOM file's value for each of `KEYS`."""
    described: tuple[str, ...] = ()
    """A DICOM file's value for each of `DESCRIBING`."""
    plane: Plane | None = None
    damaged: bool = False
    """Whether it is meant as DICOM, and says nothing of its pixels."""

    def says(self, keyword: str) -> str | None:
        """One of the describing attributes, or None for a file that has no DICOM header."""
        return self.described[DESCRIBING.index(keyword)] if self.described else None


def holds_image(file: Path | str) -> bool:
    """Whether a file is meant as an image. A broken one is, so that reading it names the fault."""
    return read_header(file).content != "other"


def dicom_ids(file: Path | str) -> DicomIds:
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
    damaged = file.lower().endswith((".dcm", ".dicom", ".ima"))
    return Header("image" if IMAGE_SUFFIX.search(file) else "other", damaged=damaged)


@lru_cache(maxsize=_REMEMBERED_FILES)
def _header(file: str, _version: tuple[int, ...]) -> Header:
    try:
        kind = sniff(Path(file))
    except OSError:
        return Header("image")
    if kind != "DICOM":
        return Header("image") if kind else _by_name(file)
    tags = _dicom_tags(file)
    ids, keys, described = (
        [sys.intern(str(tags.get(name) or "").strip()) for name in each]
        for each in (_IDS, KEYS, DESCRIBING)
    )
    return Header(
        content=_content(tags),
        ids=DicomIds(*ids),
        keys=tuple(keys),
        described=tuple(described) if tags else (),
        plane=_plane(tags),
        damaged=not tags.get("Rows"),
    )


def _plane(tags: dict[str, Any]) -> Plane | None:
    from automed.imaging.readers.dicom_tags import numbers

    def given(keyword: str, count: int) -> tuple[float, ...]:
        try:
            found = numbers(tags, keyword)  # type: ignore[arg-type]
        except ValueError:
            return ()
        return tuple(found) if len(found) == count else ()

    if not tags.get("Rows") or given("NumberOfFrames", 1) > (1,):
        return None
    kind = ("Rows", "Columns", "PhotometricInterpretation", "PresentationLUTShape")
    form = [*(str(tags[name]) for name in kind), *(f"{mm:.3g}" for mm in given("PixelSpacing", 2))]
    return Plane(
        form=sys.intern(" ".join(form)),
        cosines=given("ImageOrientationPatient", 6),
        position=given("ImagePositionPatient", 3),
        number=sum(given("InstanceNumber", 1)),
        instance=str(tags["SOPInstanceUID"]),
    )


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

    keywords = list({*_IDS, *KEYS, *_KIND, *DESCRIBING, *_PLANE})
    try:
        header = pydicom.dcmread(file, force=True, stop_before_pixels=True, specific_tags=keywords)
        tags = {keyword: _value(header, keyword) for keyword in keywords}
        tags["MediaStorageSOPClassUID"] = header.file_meta.get("MediaStorageSOPClassUID")
    except Exception:  # the file stays a sample, and reading it reports the damage
        return {}
    return tags


def _value(header: Any, keyword: str) -> Any:
    """One malformed number must not cost a file its patient."""
    try:
        return header.get(keyword)
    except (ValueError, TypeError, OverflowError):
        return None
