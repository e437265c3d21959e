"""Samples, and what was noticed while finding them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

Part = Literal["train", "validation", "test"]


@dataclass(frozen=True, slots=True)
class Sample:
    """One image or volume: one row of a run."""

    path: str
    """How tables and messages name it: relative to the data's folder, with forward slashes."""
    file: Path
    label: str = ""
    patient: str | None = None
    part: Part | None = None
    """Its place in the user's own split, if they gave one."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """The table's other columns, as text. Never the path, label, patient or split."""
    item: tuple[str, int] | None = None
    """For a file of many samples, the array's name and the index in it."""
    masks: tuple[Path, ...] = ()
    """The segmentation masks found for it."""
    files: tuple[Path, ...] = ()
    """For a DICOM series, its single-frame files in any order. `file` is one of them."""


@dataclass(frozen=True)
class Finding:
    """Something about the data that a user should know."""

    kind: str
    message: str
    """What it means and what to do. It goes into reports, so it holds no path and no patient."""
    files: tuple[str, ...] = ()
    blocks: bool = False
    """Whether training would be wrong or impossible. An audit only reports it."""

    def entry(self) -> dict[str, object]:
        """The finding as JSON holds it."""
        return {"kind": self.kind, "message": self.message, "files": list(self.files)}


@dataclass(frozen=True)
class Dataset:
    """Labelled samples, in an order that does not depend on the file system."""

    samples: tuple[Sample, ...]
    findings: tuple[Finding, ...] = ()
    synthetic: bool = False
    notes: tuple[str, ...] = ()
    """Short sentences on what was read, for the terminal. They may name files and columns."""

    @property
    def classes(self) -> list[str]:
        """The class names, sorted. A label's number is its place here."""
        return sorted({sample.label for sample in self.samples})
