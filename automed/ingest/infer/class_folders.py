"""Labels and parts from the names of folders."""

from collections.abc import Iterable

from automed.errors import AutomedError
from automed.ingest.dataset import Dataset, Exclusion, Finding, Part, Sample
from automed.ingest.names import counted, folded, is_split, part_named, some
from automed.ingest.scan import OTHER_IMAGE_SUFFIX, Listing

_LAYOUT = "Put each image in a folder named for its class, or give a table of paths and labels."


def from_class_folders(listing: Listing) -> Dataset:
    """CLASS/…, PART/CLASS/… or CLASS/PART/…, inside any wrapper folders."""
    empty = _empty_folders(listing)
    top = _wrapper(listing.images, empty)
    below = {
        path: path.removeprefix(top).split("/")[:-1]
        for path in listing.images
        if path.startswith(top)
    }
    placed = {path: folders for path, folders in below.items() if folders}
    loose = [path for path in listing.images if path not in placed]
    if len(loose) >= len(placed):
        raise AutomedError(
            f"{listing.root} has images in no class folder: {some(loose)}. {_LAYOUT}"
        )

    part_level = _part_level(listing, top, placed)
    label_level = 1 if part_level == 0 else 0
    parts = {} if part_level is None else _parts(placed.values(), part_level)
    samples = tuple(
        Sample(
            path,
            listing.root / path,
            label=folders[label_level],
            part=None if part_level is None else parts[folders[part_level]],
        )
        for path, folders in placed.items()
    )
    findings = []
    if loose:
        message = f"Skipped {counted(len(loose), 'image')} outside the class folders."
        left_out = Exclusion("without a label", loose)
        findings.append(Finding("skipped", message, tuple(loose), left_out=left_out))
    hollow = [path for path in empty if path.startswith(top)]
    findings += _empty_classes(hollow, top, label_level, {folded(s.label) for s in samples})
    note = f"Labels{' and parts' * bool(parts)} come from the names of the folders."
    return Dataset(samples, tuple(findings), notes=(note,))


def _parents(paths: Iterable[str]) -> set[str]:
    return {path[:at] for path in paths for at, letter in enumerate(path) if letter == "/"}


def _empty_folders(listing: Listing) -> list[str]:
    """Folders with no image that we can read, other than those of documents or excluded files."""
    documents = [path for path in listing.others if not OTHER_IMAGE_SUFFIX.search(path)]
    foreign = _parents(set(listing.others) - set(documents))
    images = listing.images + listing.excluded + listing.set_aside
    filled = _parents(images) | (_parents(documents) - foreign)
    return [folder for folder in listing.folders if folder not in filled]


def _wrapper(images: list[str], empty: list[str]) -> str:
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


def _parts(placed: Iterable[list[str]], level: int) -> dict[str, Part | None]:
    names = {folders[level] if len(folders) > level else "" for folders in placed}
    return {name: part_named(name) for name in names}


def _part_level(listing: Listing, top: str, placed: dict[str, list[str]]) -> int | None:
    """How deep the train, validation and test folders lie, if there are any."""
    for level in (0, 1):
        parts = _parts(placed.values(), level)
        named = set(parts.values()) - {None}
        if not (is_split(named) or (level == 0 and ("train" in named or len(named) > 1))):
            continue
        if strays := [path for path, at in placed.items() if len(at) < 2]:
            raise AutomedError(
                f"{listing.root} is split into parts, but some images lack a class folder or a "
                f"part's folder: {some(strays)}. Move them, or leave them out with data.exclude."
            )
        if odd := {
            top + "/".join(at[: level + 1]) for at in placed.values() if not parts[at[level]]
        }:
            raise AutomedError(
                f"{listing.root} is split into parts, but {some(sorted(odd))} is not train, "
                "validation or test. Rename it, or leave it out with data.exclude."
            )
        return level
    return None


def _empty_classes(empty: list[str], top: str, level: int, classes: set[str]) -> list[Finding]:
    hollow: dict[str, list[str]] = {}
    for path in empty:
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
