"""What a file's header says, before any pixel is decoded."""

from pathlib import Path
from typing import Any

from automed.data.readers.formats import IMAGE_SUFFIX, sniff

_IDS = ("PatientID", "StudyInstanceUID", "SeriesInstanceUID")
_DRAWN_NOT_SCANNED = ("SEG", "RTDOSE")


def holds_image(file: Path) -> bool:
    """Whether a file is meant as an image. A broken one is, so that reading it names the fault."""
    try:
        kind = sniff(file) if file.is_file() else None
    except OSError:
        return True
    if kind != "DICOM":
        return kind is not None or bool(IMAGE_SUFFIX.search(file.name))
    tags = _dicom_tags(file, "Rows", "Modality", "SOPClassUID")
    if tags.get("Modality") in _DRAWN_NOT_SCANNED:
        return False
    stored = tags.get("SOPClassUID") or tags.get("MediaStorageSOPClassUID")
    if tags.get("Rows") or not stored:
        return True
    # Without rows it is a plan, a report or a directory, unless it is an image cut short.
    name = getattr(stored, "name", "")
    return "Image" in name or ("Storage" not in name and not tags.get("Modality"))


def dicom_ids(file: Path) -> tuple[str, ...]:
    """A DICOM file's patient, study and series. Each is empty where there is none."""
    try:
        tags = _dicom_tags(file, *_IDS) if file.is_file() and sniff(file) == "DICOM" else {}
    except OSError:
        tags = {}
    return tuple(str(tags.get(keyword) or "").strip() for keyword in _IDS)


def _dicom_tags(file: Path, *keywords: str) -> dict[str, Any]:
    import pydicom

    try:
        header = pydicom.dcmread(
            file, force=True, stop_before_pixels=True, specific_tags=list(keywords)
        )
        tags = {keyword: header.get(keyword) for keyword in keywords}
        tags["MediaStorageSOPClassUID"] = header.file_meta.get("MediaStorageSOPClassUID")
    except Exception:  # the file stays a sample, and reading it reports the damage
        return {}
    return tags
