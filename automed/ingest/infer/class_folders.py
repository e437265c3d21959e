"""Labels and parts from the names of folders."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from automed.errors import AutomedError
from automed.imaging.headers import dicom_ids
from automed.ingest.infer.patient_rules import NUMBERED_PERSON
from automed.ingest.manifest import Finding, Part
from automed.ingest.part_names import is_split, part_named
from automed.ingest.paths import folders_above
from automed.ingest.scan import Listing
from automed.ingest.spelling import folded, words
from automed.ingest.wording import as_setting, quoted, some
from automed.targets.tasks import MOST_NUMBERED_CLASSES

_BATCH = re.compile(r"(.* )?(part|batch|chunk|disk|zip|images?|imgs?|folder|files)")
_AN_ID = re.compile(rf".*\d{{3,}}.*|{NUMBERED_PERSON.pattern}", re.IGNORECASE)
_LAYOUT = "Put each image in a folder named for its class, or give a table of paths and labels."


class NoClassFolders(AutomedError):
    """The folders' names cannot be the labels."""


class ClassFolders(NamedTuple):
    """The label and part that the folders give each image."""

    labels: dict[str, str]
    parts: dict[str, Part]
    findings: list[Finding]


def class_folders(listing: Listing, images: Sequence[str], *, is_asked: bool) -> ClassFolders:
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
    return ClassFolders(labels, parts, findings)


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
        beside = [path for path in empty if path.rpartition("/")[0] == top[:-1]]
        if beside and not part_named(only):  # one class of patients' folders, and an empty class
            return top
        top += f"{only}/"


def _part_level(listing: Listing, top: str, placed: dict[str, list[str]]) -> int | None:
    """How deep the train, validation and test folders lie, if there are any."""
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
