"""DICOM: images, clips, series, segmentations and structure sets."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import automed

# Old exports have no preamble, and start with a low tag of group 2 or 8.
_SIGNATURE = re.compile(rb".{128}DICM|[\x02\x08]\0[\0-\x18]\0([A-Z]{2}|.\0\0\0)", re.DOTALL)
_BARE_VOXELS = (".raw", ".zraw", ".img")
"""Files with no signature, which may by chance begin as an old DICOM file does."""
_OUTLINES = ("SEG", "RTSTRUCT")


class Dicom(automed.Reader):
    """DICOM images, clips and series, and the outlines in SEG and RTSTRUCT files."""

    name = "dicom"
    suffixes = (".dcm", ".dicom", ".ima")
    holds_volumes = False
    suv: bool = True
    """Turn PET's activity into SUV, where the header gives the dose, its time and the weight."""
    mosaics: bool = True
    """Cut a mosaic into its slices."""
    stored_windows: bool = True
    """Rescale an MR image's window if it plainly fits the stored values."""
    mend_headers: bool = True
    """Allow for the usual slips in windows, look-up tables, palettes and padding, and read a file
    of several positions as a volume. Otherwise each file is shown just as its header says."""

    def format_of(self, file: Path, head: bytes) -> str | None:
        is_bare = file.name.lower().endswith(_BARE_VOXELS) and head[128:132] != b"DICM"
        return "DICOM" if _SIGNATURE.match(head) and not is_bare else None

    def attributes(self, file: Path, keywords: Collection[str]) -> Mapping[str, Any]:
        """The attributes of the file, and of its frame if it has just one. Empty if damaged."""
        from automed_plugins.readers import dicom_frames, dicom_mosaics, dicom_outlines, dicom_tags

        try:
            header = dicom_frames.read_header(file)
            found = dicom_tags.frame_attributes(header, 0, keywords)
            if not found.get("SOPClassUID"):
                found["SOPClassUID"] = header.file_meta.get("MediaStorageSOPClassUID")
            if found.get("Modality") in _OUTLINES:
                found |= dicom_outlines.referenced_series(header)
            return found | ({"NumberOfFrames": 2} if dicom_mosaics.is_mosaic(header) else {})
        except Exception:  # the file stays a sample, and reading it reports the damage
            return {}

    def read(self, file: Path) -> automed.Volume:
        """An image, a clip, or the volume that its frames or tiles make."""
        return self.read_series([file])

    def read_series(self, files: Sequence[Path]) -> automed.Volume:
        """The slices in order of position, each with its own rescale."""
        from automed_plugins.readers.dicom_volumes import read_volume

        return read_volume(files, self)

    def structures(self, file: Path) -> Mapping[int, str]:
        """The names of the structures in a segmentation or a structure set."""
        from automed_plugins.readers import dicom_frames, dicom_outlines

        header = dicom_frames.read_header(file)
        return dicom_outlines.structures(header) if header.get("Modality") in _OUTLINES else {}

    def read_mask(
        self, file: Path, image: automed.Volume, labels: Collection[int]
    ) -> Iterable[automed.Volume]:
        """A segmentation's frames, a structure set's filled contours, or else an image's values."""
        from automed_plugins.readers import dicom_frames, dicom_outlines

        header = dicom_frames.read_header(file)
        if header.get("Modality") == "SEG":
            return dicom_outlines.segments(header, labels)
        if header.get("Modality") == "RTSTRUCT":
            return dicom_outlines.filled_contours(header, image, labels)
        return [self.read(file)]

    def write_mask(
        self, stem: Path, labels: automed.Array, files: Sequence[Path], names: Sequence[str]
    ) -> Path:
        """A segmentation (SEG) that refers to the files."""
        from automed_plugins.readers.dicom_seg import write_seg
        from automed_plugins.readers.dicom_volumes import with_headers

        file = stem.with_name(f"{stem.name}.seg.dcm")
        write_seg(file, *with_headers(labels, files, self), names)
        return file


@automed.hookimpl
def automed_readers() -> list[type[automed.Reader]]:
    return [Dicom]
