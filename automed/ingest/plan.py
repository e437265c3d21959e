"""The plan for reading a study, which `infer` gives, and `build` applies."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from automed.ingest.join import Join
from automed.ingest.label_lists import is_yes
from automed.ingest.manifest import Finding, Part, Setting
from automed.ingest.matching import ImageIndex
from automed.ingest.scan import Scan
from automed.ingest.spelling import is_blank, whole
from automed.ingest.tables.sheets import Sheet
from automed.ingest.wording import quoted
from automed.recipe.data import Data


@dataclass(frozen=True)
class Purpose:
    """The purpose that a study is read for."""

    labelled: bool = True
    crops: bool = False
    """Whether the model looks at what masks mark, so that each lesion is a sample."""
    rows: bool = True
    """Whether the images of a table's row may be one case."""
    is_draft: bool = False
    """Whether the manifest is for a user to complete, so that tables give all but the labels."""
    remembered: Collection[str] = ()
    """The settings that come from a saved model, and so may name what this data lacks."""

    @property
    def for_training(self) -> bool:
        """Whether parts and patients are wanted: the study has labels, or will be given them."""
        return self.labelled or self.is_draft


@dataclass(frozen=True, eq=False)
class Table:
    """A sheet, joined to its images, and the places of its columns by role."""

    join: Join
    labels: tuple[int, ...] = ()
    """One column of labels, a one-hot column for each class, or a column for each label."""
    patient: int | None = None
    stands_in: bool = False
    """Whether the table's patients are only cases, lesions or studies."""
    split: int | None = None
    site: int | None = None
    case: int | None = None
    masks: tuple[int, ...] = ()
    views: Mapping[int, str] = field(default_factory=dict)
    variables: Mapping[int, str] = field(default_factory=dict)
    """The columns of data.variables, as the recipe spells them."""
    rows_are_cases: bool = True
    """False where a row stands for a class or a site."""

    @property
    def sheet(self) -> Sheet:
        """The table's cells."""
        return self.join.sheet

    @property
    def taken(self) -> set[int | None]:
        """The columns whose cells become a sample's path, masks, label, patient or part."""
        return {*self.join.leading, *self.masks, *self.labels, self.patient, self.split}

    def row_labels(self) -> list[str]:
        """Each row's label. A one-hot row with no class marked has a blank one."""
        header = self.sheet.header
        if len(self.labels) == 1:
            return list(map(whole, self.sheet.column(self.labels[0])))
        return [
            "|".join(header[at] for at in self.labels if is_yes(cells[at]))
            for _, cells in self.sheet.rows
        ]

    @cached_property
    def labels_by_image(self) -> dict[str, str]:
        """The label of each image that it lists: of several, the last."""
        rows = zip(self.join.rows, self.row_labels(), strict=True)
        return {path: label for (images, _), label in rows for path, _ in images if path}

    def mask_paths(self, cells: Sequence[str]) -> list[str]:
        """The files or folders of a row's masks, which may be missing."""
        written = (piece.strip() for at in self.masks for piece in re.split("[;|]", cells[at]))
        return [self.join.index.mask_named(w, self.sheet.file) for w in written if not is_blank(w)]

    def headings(self, role: str) -> list[str]:
        """The headings of the columns that have a role, such as "label"."""
        places = {
            "image": self.join.ways,
            "label": self.labels,
            "patient": [self.patient],
            "site": [self.site],
            "split": [self.split],
            "mask": self.masks,
        }
        return [self.sheet.header[at] for at in places[role] if at is not None]

    def in_words(self) -> str:
        """A sentence that names the table, and its columns by role."""
        said = [
            f"{'part' if role == 'split' else role}s from {quoted(names, 8)}"
            for role in ("image", "label", "patient", "site", "split", "mask")
            if (names := self.headings(role))
        ]
        unheaded = ", which has no header" * self.sheet.headless
        return f"Read {self.sheet.name}{unheaded}: {'; '.join(said)}."


@dataclass
class Plan:
    """The settings, given or guessed, and the tables and folders that they came to mean."""

    data: Data
    """The given settings, less those of a model that this data has no column for."""
    purpose: Purpose
    scan: Scan
    index: ImageIndex
    guessed: dict[str, Setting] = field(default_factory=dict)
    tables: Sequence[Table] = ()
    """The tables whose rows list the samples."""
    side_tables: Sequence[Table] = ()
    """The tables that only add patients, parts, masks and other columns."""
    unlisted: Mapping[str, str] = field(default_factory=dict)
    """The images that are samples though no row lists them, with their folders' labels."""
    set_aside: Mapping[str, str] = field(default_factory=dict)
    """The images that are no samples, and why."""
    masks: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The masks that lie beside the images, each with those that it marks."""
    parts: Mapping[str, Part] = field(default_factory=dict)
    """Each image's part, where the names of tables or folders give the split."""
    sites: Mapping[str, str] = field(default_factory=dict)
    """Each image's site, where each site has a table of its own."""
    lists: Sequence[Path] = ()
    """The tables whose names alone give parts."""
    notes: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
