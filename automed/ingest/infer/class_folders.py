"""Labels and parts from the names of folders."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from automed.errors import AutomedError
from automed.imaging.headers import dicom_ids
from automed.ingest.infer.headings import FOLDERS, roles_in
from automed.ingest.infer.label_columns import (
    measurements,
    no_sure_labels,
    possible_labels,
    same_classes,
)
from automed.ingest.infer.patient_rules import NUMBERED_PERSON
from automed.ingest.infer.tables import not_joined
from automed.ingest.manifest import Finding, Part, Setting
from automed.ingest.part_names import is_split, part_named, part_of_folder
from automed.ingest.paths import folder_of, folders_above
from automed.ingest.plan import Plan, Table
from automed.ingest.scan import Listing
from automed.ingest.spelling import folded, place_of, words
from automed.ingest.wording import as_setting, quoted, some
from automed.targets.tasks import MOST_NUMBERED_CLASSES

_BATCH = re.compile(r"(.* )?(part|batch|chunk|disk|zip|images?|imgs?|folder|files)")
_AN_ID = re.compile(rf".*\d{{3,}}.*|{NUMBERED_PERSON.pattern}", re.IGNORECASE)
_LAYOUT = "Put each image in a folder named for its class, or give a table of paths and labels."
_BY_FOLDERS = (
    f" To take the labels from the folders' names, set {as_setting('label_column', FOLDERS)}."
)


class NoClassFolders(AutomedError):
    """The folders' names cannot be the labels."""


class _ClassFolders(NamedTuple):
    """The label and part that the folders give each image."""

    labels: dict[str, str]
    parts: dict[str, Part]
    findings: list[Finding]


def _class_folders(listing: Listing, images: Sequence[str], *, is_asked: bool) -> _ClassFolders:
    """CLASS/…, PART/CLASS/… or CLASS/PART/…, inside any wrapper folders."""
    empty = _empty_folders(listing)
    top = _wrapper(images, empty)
    below = {p: p.removeprefix(top).split("/")[:-1] for p in images if p.startswith(top)}
    placed = {path: folders for path, folders in below.items() if folders}
    loose = [path for path in images if path not in placed]
    if len(loose) >= len(placed):
        raise NoClassFolders(
            f"{listing.root} has images in no class folder: {some(loose)}. {_LAYOUT}"
        )
    part_level = _part_level(listing, top, placed)
    label_level = 1 if part_level == 0 else 0
    labels = {path: folders[label_level] for path, folders in placed.items()}
    if not is_asked:
        _check_are_classes(listing, labels)
    parts = {}
    if part_level is not None:
        parts = {p: part for p, at in placed.items() if (part := part_named(at[part_level]))}
    classes = set(map(folded, set(labels.values())))
    findings = _empty_classes(empty, top=top, level=label_level, classes=classes)
    return _ClassFolders(labels, parts, findings)


def _check_are_classes(listing: Listing, labels: dict[str, str]) -> None:
    """An archive's numbered pieces are no classes, nor is a folder for each patient."""
    names = sorted(set(labels.values()))
    are_numbered = len(names) > MOST_NUMBERED_CLASSES and all(re.search(r"\d", n) for n in names)
    are_ids = are_numbered or all(map(_AN_ID.fullmatch, names))
    owners = {(name, dicom_ids(f"{listing.root}/{path}").patient) for path, name in labels.items()}
    are_patients = len(owners) == len(names) == len({owner for _, owner in owners} - {""})
    are_batches = all(_BATCH.fullmatch(words(name)) for name in names)
    if (len(names) > 3 and (are_ids or are_patients)) or (len(names) > 1 and are_batches):
        raise NoClassFolders(
            f"The folders {quoted(names, 3)} seem to be {'batches' if are_batches else 'patients'}"
            ", not classes. Put a table of labels beside them or, if they are the labels, set "
            f"{as_setting('label_column', 'folders')}."
        )


def _parents(paths: Iterable[str]) -> set[str]:
    return {folder for path in paths for folder in folders_above(path)}


def _empty_folders(listing: Listing) -> list[str]:
    """Folders with no image that we can read, other than those of documents or excluded files."""
    filled = _parents(listing.images + listing.excluded)
    filled |= _parents(listing.others) - _parents(listing.foreign)
    return [folder for folder in listing.folders if folder not in filled]


def _wrapper(images: Sequence[str], empty: list[str]) -> str:
    """The prefix of the folders that only wrap the data, as an unpacked archive's does."""
    top = ""
    while True:
        inside = [path.removeprefix(top).split("/") for path in images if path.startswith(top)]
        folders = {names[0] for names in inside if len(names) > 1}
        deeper = sum(len(names) > 2 for names in inside)
        if len(folders) != 1 or 2 * deeper <= len(inside):
            return top
        only = folders.pop()
        beside = [path for path in empty if folder_of(path) == top[:-1]]
        if beside and not part_named(only):  # one class of patients' folders, and an empty class
            return top
        top += f"{only}/"


def _part_level(listing: Listing, top: str, placed: dict[str, list[str]]) -> int | None:
    """The depth of the train, validation and test folders, if there are any."""
    for level in (0, 1):
        named = {part_named(at[level]) for at in placed.values() if at[level:]} - {None}
        if not (is_split(named) or (level == 0 and ("train" in named or len(named) > 1))):
            continue
        if strays := [path for path, at in placed.items() if len(at) < 2]:
            raise NoClassFolders(
                f"{listing.root} is split into parts, but some images lack a class folder or a "
                f"part's folder: {some(strays)}. Move them, or leave them out with data.exclude."
            )
        unnamed = (at[: level + 1] for at in placed.values() if not part_named(at[level]))
        if odd := {top + "/".join(names) for names in unnamed}:
            raise NoClassFolders(
                f"{listing.root} is split into parts, but {some(sorted(odd))} is not train, "
                "validation or test. Rename it, or leave it out with data.exclude."
            )
        return level
    return None


def _empty_classes(empty: list[str], *, top: str, level: int, classes: set[str]) -> list[Finding]:
    hollow: dict[str, list[str]] = {}
    for path in (each for each in empty if each.startswith(top)):
        names = path.removeprefix(top).split("/")
        if len(names) == level + 1 and (level == 0 or part_named(names[0])):
            hollow.setdefault(names[level], []).append(path)
    return [
        Finding(
            "empty_class",
            f'The class "{name}" is empty: its folder holds no image. Add its images, or leave '
            "the folder out with data.exclude.",
            tuple(paths),
            blocks=True,
        )
        for name, paths in sorted(hollow.items())
        if folded(name) not in classes
    ]


def from_folders(plan: Plan, listing: Listing, tables: Sequence[Table], *, is_asked: bool) -> None:
    """Labels from the class folders, unless a table may hold others."""
    images = [path for path in listing.images if path not in plan.set_aside]
    if not images:
        left = "".join(f" {finding.message}" for finding in listing.findings())
        kinds = Counter(filter(None, (Path(path).suffix for path in listing.others)))
        for suffix, _ in kinds.most_common(1):
            left += f" If its {suffix} files are images, name a plugin that reads them."
        raise NoClassFolders(f"{listing.root} holds no images.{left}")
    found = _class_folders(listing, images, is_asked=is_asked or plan.data.task != "auto")
    if not is_asked:
        if plan.masks and plan.data.task == "auto" and len(set(found.labels.values())) == 1:
            raise NoClassFolders("The images lie in one folder, which is no class.")
        _check_no_labels_lost(plan, tables, set(found.labels.values()))
        _check_no_rivals(found.labels, tables)
        plan.guessed["label_column"] = Setting(FOLDERS, "no table gives labels")
    if tables and not is_asked:
        message = (
            "The labels are the folders' names, since the table that names the images has no "
            "other column of labels. If it has, name it with data.label_column."
        )
        plan.findings.append(Finding("columns", message, tuple(t.sheet.name for t in tables)))
    plan.unlisted, plan.parts = found.labels, found.parts
    plan.findings += found.findings
    taken = "Labels and parts" if found.parts else "Labels"
    plan.notes.append(f"{taken} come from the names of the folders.")


def _check_no_rivals(labels: dict[str, str], tables: Sequence[Table]) -> None:
    """Refuse class folders that a table's labels rival, or that are no classes.

    Beside a table, one folder is no class, nor is a folder for each row, patient or site.
    """
    rivals: dict[str, list[tuple[str, str]]] = {}  # by column, each row's folder and value
    classes = sorted(set(labels.values()))
    # One site's sheet may hold a single class, where the same column of another's holds more.
    headings = {table.sheet.header[at] for table in tables for at in possible_labels(table)}
    for table in tables:
        sheet = table.sheet
        possible = [
            n for n, name in enumerate(sheet.header) if name in headings and sheet.values(n)
        ]
        has_owners = bool(possible or table.patient is not None or measurements(table))
        rows = [
            (labels[path], cells, number if table.patient is None else cells[table.patient])
            for (number, cells), found in zip(sheet.rows, table.join.images, strict=True)
            for path in found
            if path in labels and has_owners
        ]
        members = Counter(name for name, _ in {(name, owner) for name, _, owner in rows})
        are_owners = len(members) > 2 and 2 * list(members.values()).count(1) > len(members)
        sites = set() if table.site is None else set(map(folded, sheet.values(table.site)))
        are_sites = bool(possible) and all(folded(name) in sites for name in classes)
        if len(classes) < 2 or are_owners or are_sites:
            raise NoClassFolders(f"The folders {quoted(classes, 3)} are no classes.{_BY_FOLDERS}")
        for at in possible:
            rivals.setdefault(sheet.header[at], []).extend((n, cells[at]) for n, cells, _ in rows)
    across = [pairs for pairs in rivals.values() if len({folder for folder, _ in pairs}) > 1]
    if across and not any(same_classes(*zip(*pairs, strict=True)) for pairs in across):
        raise no_sure_labels(next(filter(possible_labels, tables)), _BY_FOLDERS)


def _check_no_labels_lost(plan: Plan, tables: Sequence[Table], classes: set[str]) -> None:
    """A sheet that reaches no image may hold the labels, of patients whose folders these are."""
    data, joined, names = plan.data, {table.sheet for table in tables}, set(map(folded, classes))
    for sheet in plan.scan.sheets:
        roles = roles_in(sheet.header, data)
        if sheet.fault and {"path", "label"} <= roles:
            raise AutomedError(sheet.fault)
        is_named = any(place_of(name, sheet.header) for name in data.columns_for("label"))
        columns = (set(map(folded, sheet.values(at))) for at in range(len(sheet.header)))
        has_others = "label" in roles and (len(names) == 1 or not any(names <= c for c in columns))
        is_a_row_each = len(names) > 2 and 2 * len(names) > len(sheet.rows)
        if is_named or (
            sheet not in joined and "patient" in roles and (has_others or is_a_row_each)
        ):
            raise AutomedError(f"{not_joined(sheet, plan.index)}{_BY_FOLDERS * (len(names) > 1)}")


def add_unlisted(plan: Plan, listing: Listing) -> None:
    """A part that has class folders in place of a table is read from them."""
    labels = {path: n for table in plan.tables for path, n in table.labels_by_image.items()}
    classes = set(map(folded, set(labels.values())))
    images = [path for path in listing.images if path not in plan.set_aside]

    def class_folder(path: str) -> str | None:
        return next((name for name in path.split("/")[:-1] if folded(name) in classes), None)

    classed = {p: name for p in images if p not in labels and (name := class_folder(p))}
    parts, tabled = ({part_of_folder(folder_of(p)) for p in each} for each in (classed, labels))
    names = [table.sheet.name for table in plan.tables]
    has_split = any(table.split is not None for table in plan.tables)
    if classed and not has_split and None not in parts | tabled and parts.isdisjoint(tabled):
        plan.unlisted = classed
        plan.notes.append("The other images' labels come from the names of their folders.")
    elif classed and 2 * sum(bool(class_folder(path)) for path in images) > len(images):
        raise AutomedError(
            f"{listing.root} has class folders, and also {some(names)}, "
            f"which leaves out some of their images ({some(list(classed), 3)}). To go by the "
            f"table, give it as the data.{_BY_FOLDERS}"
        )
