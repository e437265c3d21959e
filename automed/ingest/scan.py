"""Walk a folder, and tell its images from everything else."""

import fnmatch
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from automed.errors import AutomedError, Refusal
from automed.imaging.headers import read_header
from automed.imaging.npz import array_header
from automed.ingest.manifest import Finding, Reason, skipped
from automed.ingest.spelling import words
from automed.ingest.tables.sheets import Sheet
from automed.ingest.wording import counted

_LITTER = re.compile(
    r"\..*|~\$.*|__MACOSX|__pycache__|(eh)?thumbs\.db|desktop\.ini|Icon\r|\$RECYCLE\.BIN"
    r"|System Volume Information|@eaDir|lost\+found|.*Zone\.Identifier",
    re.IGNORECASE,
)
_FOREIGN_SUFFIX = re.compile(
    r"\.(heic|heif|avif|jxl|mgz|mnc|svs|ndpi|czi|mkv|webm|wmv|mpe?g)$", re.IGNORECASE
)
_COMPUTED = re.compile(r"\b(feat(ure)?|embedding|logit|prediction)s?\b")
_LEAST_SIDE = 8


@dataclass
class Listing:
    """The contents of a folder, as sorted paths from it with forward slashes."""

    root: Path
    images: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    outlines: list[str] = field(default_factory=list)
    """DICOM's segmentations and structure sets."""
    folders: list[str] = field(default_factory=list)
    litter: list[str] = field(default_factory=list)
    excluded: list[str] = field(default_factory=list)
    """The files that data.exclude matches, or that lie in a folder which it matches."""

    @property
    def foreign(self) -> list[str]:
        """The images in formats that automed does not read."""
        return list(filter(_FOREIGN_SUFFIX.search, self.others))

    def reasons(self) -> dict[str, str]:
        """Why each file that is no image is left out."""
        others = dict.fromkeys((*self.others, *self.litter), Reason.OTHER_FILE)
        masks, foreign = dict.fromkeys(self.outlines, Reason.MASK), self.foreign
        return {**others, **masks, **dict.fromkeys(foreign, Reason.FOREIGN)}

    def findings(self) -> list[Finding]:
        """Findings on the files that were left out."""
        foreign = self.foreign
        others = sorted({*self.others, *self.litter} - set(foreign))
        kinds = ", ".join(sorted({Path(path).suffix.lower() for path in foreign}))
        unread = (
            f" in formats that automed does not read ({kinds}). To use them, convert them to PNG, "
            "DICOM, NIfTI or MP4"
        )
        return [
            *excluded_findings(self.excluded),
            *skipped(others, "item", ": hidden, system litter or no image"),
            *skipped(foreign, "file", unread),
        ]


@dataclass(frozen=True)
class Scan:
    """A source's files and tables."""

    root: Path
    """The folder that the images' paths start from."""
    listing: Listing | None
    """None where a table was given. Its folder is listed only to search for an image."""
    sheets: Sequence[Sheet]
    given: Sequence[Sheet] = ()
    """The sheets that the user gave as the data."""
    unreadable: Mapping[str, str] = field(default_factory=dict)
    """The files that are named as tables, and why they do not open."""


def excluded_findings(excluded: Sequence[str]) -> list[Finding]:
    """The count of what data.exclude left out."""
    message = f"data.exclude left out {counted(len(excluded), 'file')}."
    return [Finding("excluded", message, tuple(excluded))] if excluded else []


def list_folder(root: Path, exclude: Sequence[str]) -> Listing:
    """A listing of all under the folder. A file named as an image counts as one, even if broken."""
    listing = Listing(root)
    headers = {path: read_header(f"{root}/{path}") for path in walk(listing, exclude)}
    parts = {file for header in headers.values() for file in header.other_parts}
    kinds = {"other": listing.others, "outline": listing.outlines}
    for path, header in headers.items():
        if not (parts and root / path in parts):
            kinds.get(header.content, listing.images).append(path)
    arrays = [path for path in listing.images if path.lower().endswith(".npy")]
    if len(arrays) < len(listing.images):
        strays = {path for path in arrays if _describes_images(root / path)}
        listing.images = [path for path in listing.images if path not in strays]
        listing.others = sorted({*listing.others, *strays})
    return listing


def walk(listing: Listing, exclude: Sequence[str]) -> list[str]:
    """The files under the listing's root, none of them opened. The rest goes in the listing."""

    def inside(folder: Path, prefix: str, above: frozenset[Path]) -> Iterator[str]:
        if (real := folder.resolve()) in above:  # a link back up the tree
            return
        try:
            with os.scandir(folder) as found:
                entries = sorted(found, key=lambda entry: entry.name)
        except OSError as error:
            raise AutomedError(f"The folder {folder} cannot be read: {error.strerror}.") from None
        if prefix:
            listing.folders.append(prefix[:-1])
        for entry in entries:
            path = prefix + entry.name
            if _LITTER.fullmatch(entry.name):
                listing.litter.append(_as_utf8(path))
            elif is_excluded(path, exclude):
                listing.excluded += [_as_utf8(path + rest) for rest in _below(entry)]
            elif path != _as_utf8(path):
                raise AutomedError(
                    f"The name of {_as_utf8(entry.path)} is not UTF-8. Rename it, or leave it "
                    "out with data.exclude."
                )
            elif entry.is_dir():
                yield from inside(Path(entry.path), f"{path}/", above | {real})
            else:
                yield path

    return sorted(inside(listing.root, "", frozenset()))


def _below(entry: os.DirEntry[str]) -> list[str]:
    """The path of each file that the entry is or holds, less the entry's own path."""
    if not entry.is_dir():
        return [""]
    files = (Path(folder, name) for folder, _, names in os.walk(entry) for name in names)
    return sorted(f"/{file.relative_to(entry.path).as_posix()}" for file in files)


def _as_utf8(path: str) -> str:
    """The path, with a mark for each byte that is not text."""
    return path.encode(errors="replace").decode()


def is_excluded(path: str, patterns: Sequence[str]) -> bool:
    """Whether a pattern matches a name in the path, or a run of them, in any case."""
    if not patterns:
        return False
    names = path.lower().split("/")
    runs = ["/".join(names[a:b]) for b in range(len(names) + 1) for a in range(b)]
    tidy = (pattern.lower().replace("\\", "/").strip("/") for pattern in patterns)
    return any(
        pattern in runs or fnmatch.filter(runs, pattern)
        for pattern in (pattern.removeprefix("./").removeprefix("**/") for pattern in tidy)
    )


def _describes_images(file: Path) -> bool:
    """Whether an array among images of other formats holds their features or labels."""
    if _COMPUTED.search(words(file.stem)):
        return True
    try:
        with file.open("rb") as stream:
            shape = array_header(stream)[0]
    except (OSError, ValueError, Refusal):  # reading it as an image will name the fault
        return False
    return sum(length >= _LEAST_SIDE for length in shape) < 2
