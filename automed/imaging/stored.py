"""Where one image or volume is stored: all that a reader knows of a sample."""

from dataclasses import KW_ONLY, dataclass
from pathlib import Path


@dataclass(frozen=True, slots=True)
class StoredImage:
    """The files of an image or volume, and of its masks."""

    path: str
    """How tables and messages name it: relative to the data's folder, with forward slashes."""
    file: Path
    _: KW_ONLY
    item: tuple[str, int] | None = None
    """For a file of many samples, the array's name and the index in it."""
    masks: tuple[Path, ...] = ()
    """The segmentation masks found for it."""
    files: tuple[Path, ...] = ()
    """For a DICOM series, its single-frame files in any order. `file` is one of them."""
    view: str = ""
    """The name of its view, if the case's views have names."""
