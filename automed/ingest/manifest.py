"""A study's manifest in memory, which is all that the engine takes."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path
from typing import Literal, NamedTuple

from automed.imaging.stored import StoredImage
from automed.ingest.spelling import place_of
from automed.ingest.wording import counted
from automed.recipe.data import Data
from automed.targets.tasks import task_of

Part = Literal["train", "validation", "test"]

SITE = "site"
"""The name that stands for the column of sites, whatever the table calls it."""
ISSUER = "^^^"
"""Stands between an id and its issuer or site, as in HL7, where several use that id."""


class CaseKey(NamedTuple):
    """The key that the samples of one case share."""

    kind: Literal["row", "series", "column", "patient", "folder", "manifest"]
    name: str
    patient: str = ""


@dataclass(frozen=True, slots=True)
class Row:
    """The row of a table that lists a sample."""

    table: str = ""
    number: int = 0
    cells: Mapping[str, str] = field(default_factory=dict)
    """The sample's cells in all the tables, by column."""
    fault: str = ""
    """The row's fault, which matters only if the row is kept."""
    label_unit: str | None = None
    """The unit in the heading of its label, which matters only for a measurement."""

    def __str__(self) -> str:
        return f"{self.table}, row {self.number}"

    def cell(self, column: str) -> str | None:
        """The cell in a column, however that is spelt. None if the tables have no such column."""
        if column in self.cells:
            return self.cells[column]
        header = list(self.cells)
        return next((self.cells[header[at]] for at in place_of(column, header)), None)


NO_ROW = Row()


@dataclass(frozen=True, slots=True)
class Sample(StoredImage):
    """One image or volume: one row of a manifest."""

    label: str = ""
    patient: str | None = None
    part: Part | None = None
    """The sample's place in the user's own split, if they gave one."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """The table's other columns, as text. A path, patient or split only as a variable."""
    paths: tuple[str, ...] = ()
    """The paths of the sample's own files, where `path` names a series or a lesion."""
    masks_by_file: tuple[tuple[Path, ...], ...] = ()
    """The masks of each of the `paths`, in a series whose slices have masks of their own."""
    masks_listed: bool = False
    """Whether a table's cell gave its masks, which then mark one region."""
    occurrence: str = ""
    """The text that tells this sample from others of its image, until it is added to the path."""
    case: CaseKey | None = None
    """The key of the sample's case, or None where the sample is a case by itself."""
    excluded: str = ""
    """The reason that the sample is left out, if it is."""
    original_label: str = ""
    """The sample's label before a review changed it."""
    row: Row = NO_ROW
    """The sample's row in a table. Its cells may name people, so validating drops it."""

    @property
    def listed(self) -> tuple[str, ...]:
        """The path of each of its files."""
        return self.paths or (self.path,)


class EstimatedPatient(str):
    """An id that may name less than a patient, such as a clip. Look-alikes may still join it."""


def is_known(sample: Sample) -> bool:
    """Whether the sample's patient is known for certain, so that likeness has nothing to add."""
    return sample.patient is not None and not isinstance(sample.patient, EstimatedPatient)


def classes_of(samples: Sequence[Sample]) -> list[str]:
    """Each sample's class. Measurements and lists of labels make no classes, so they are one."""
    labels = [sample.label for sample in samples]
    return labels if task_of(labels, Data()).needs_every_class else [""] * len(labels)


class Reason(StrEnum):
    """Why a file or a row is left out, in the words that follow their number in a flow diagram."""

    NOT_CHOSEN = "not chosen by data.where"
    DROPPED_LABEL = "with a label that was dropped"
    BY_NAME = "excluded by name"
    FOREIGN = "in unread formats"
    NO_LABEL = "without a label"
    NO_IMAGE = "without an image"
    LOCALIZER = "as localizers"
    DOSE_PAGE = "as dose pages"
    MASK = "as masks"
    PREVIEW = "as previews of other files"
    BLANK = "as blank pictures"
    UNREADABLE = "as unreadable"
    NO_MASK = "for having no mask"
    UNREADABLE_VARIABLE = "for an unreadable variable"
    REVIEWED = "by a reviewer"
    OTHER_FILE = "as no image"
    """Tables, documents and litter, which a flow diagram does not count."""


class Setting(NamedTuple):
    """A setting of [data] that was guessed."""

    value: object
    reason: str
    """The reason for the guess. It is stored in the model, so it names no file and no patient."""


@dataclass(frozen=True)
class Finding:
    """A fact about the data that a user should know."""

    kind: str
    message: str
    """The meaning and the remedy. It goes into reports, so it holds no path and no patient."""
    files: tuple[str, ...] = ()
    blocks: bool = False
    """Whether training would be wrong or impossible. An audit only reports it."""
    lacks_ids: bool = False
    """Whether the finding is about missing patients, and so is void once the paths give them."""

    def entry(self) -> dict[str, object]:
        """The finding as JSON holds it."""
        return {"kind": self.kind, "message": self.message, "files": list(self.files)}


def skipped(files: Sequence[str], noun: str, cause: str = "") -> list[Finding]:
    """The finding that some files were skipped, if any were. `cause` follows the noun."""
    message = f"Skipped {counted(len(files), noun)}{cause}."
    return [Finding("skipped", message, tuple(files))] if files else []


@dataclass(frozen=True)
class Manifest:
    """A study as it was read: its samples, in a fixed order, and all that is left out."""

    samples: Sequence[Sample]
    """The samples. Until validation, an image is here once for each row that lists it."""
    findings: Sequence[Finding] = ()
    synthetic: bool = False
    notes: Sequence[str] = ()
    """Short sentences on what was read, for the terminal. They may name files and columns."""
    chosen_series: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The values that data.where asked of DICOM headers."""
    numbered: bool = False
    """Whether the paths only number a table's rows, and so say nothing of patients."""
    left_out: Sequence[Sample] = ()
    root: Path = field(default_factory=Path)
    """The folder that the paths start from."""
    data: Data = field(default_factory=Data)
    """The settings that the study was read with."""
    guessed: Mapping[str, Setting] = field(default_factory=dict)
    site_column: str | None = None
    source_pattern: str | None = None
    """The pattern for a part of the paths that may name patients, but more probably sources."""
    is_final: bool = False
    """Whether the source is a manifest's file, so that pixels and paths are not guessed from."""
    applied: Sequence[str] = ()
    """The settings that the rows of such a file have been through already."""
    shown_root: Path | None = None
    """The folder that predictions put before the paths of a table in memory."""

    def noting(self, *remarks: str | Finding) -> "Manifest":
        """The manifest with further notes and findings."""
        notes = [*self.notes, *(each for each in remarks if isinstance(each, str))]
        findings = [*self.findings, *(each for each in remarks if isinstance(each, Finding))]
        return replace(self, notes=notes, findings=findings)

    @property
    def unused(self) -> list[Sample]:
        """The files and rows that are left out, each once, and none that is also used."""
        seen, unused = set(self.images), []
        for sample in self.left_out:
            is_reviewed = sample.excluded == Reason.REVIEWED  # perhaps one lesion of several
            if is_reviewed or not (sample.path and seen.issuperset(sample.listed)):
                unused.append(sample)
                seen.update(sample.listed)
        return unused

    @property
    def excluded(self) -> dict[str, int]:
        """The number left out for each reason. A user's own words are not passed on."""
        counts, known = Counter[str](), set(Reason)
        for each in self.unused:
            reason = str(each.excluded) if each.excluded in known else "in the manifest"
            counts[reason] += len(each.listed)
        return {reason: n for reason, n in counts.items() if reason != Reason.OTHER_FILE}

    def without(self, samples: Iterable[Sample], reason: str) -> "Manifest":
        """The manifest with some of its samples left out."""
        gone = {sample.path for sample in samples}
        return self.keeping([each for each in self.samples if each.path not in gone], reason)

    def keeping(self, kept: Sequence[Sample], reason: str) -> "Manifest":
        """The manifest with these samples. The images that none of them has are left out."""
        paths = {sample.path for sample in kept}
        gone = (replace(each, excluded=reason) for each in self.samples if each.path not in paths)
        return replace(self, samples=kept, left_out=[*self.left_out, *gone])

    def column_for(self, name: str) -> str:
        """The column that a setting of [split] means."""
        return self.site_column if name == SITE and self.site_column else name

    @property
    def images(self) -> dict[str, Sample]:
        """Each file or item of an array, by its path, with a sample that it is part of."""
        return {path: sample for sample in self.samples for path in sample.listed}

    @property
    def classes(self) -> list[str]:
        """The class names, sorted. A label's number is its place here."""
        return sorted({sample.label for sample in self.samples})
