"""The images that a table's cell names, in each of the ways that `data.join` offers."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from unicodedata import normalize

from automed.arrays import grouped
from automed.imaging.formats import IMAGE_SUFFIX, VOLUME_SUFFIX
from automed.imaging.headers import KEYS, holds_image, read_header
from automed.ingest.infer.mask_names import find_masks, suspected_masks
from automed.ingest.part_names import part_of_folder
from automed.ingest.paths import folder_of, folders_above, id_in, stem_of
from automed.ingest.scan import Listing, list_folder, walk
from automed.ingest.spelling import is_blank, whole
from automed.ingest.tables.categories import VOCABULARIES

FILE, FOLDER, STEM = PLACES = ("file", "folder", "stem")
"""The ways in which a cell names one file or folder: by the end of its path, or by its name alone
where the folders or the extension have since changed."""
NAME = "name"
"""A folder's name, or else some whole words of any name in the path, as "P7" in "P7_left.png"."""
PATTERN = "pattern"
"""The id that data.patient_pattern finds."""
LINK = "table:"
"""With a heading after it: that column's cell in another table's row for the image."""

_MOST_WORDS = 5
_DATE = re.compile(r"(\d{4})[-_./](\d\d)[-_./](\d\d)([ t]00:00(:00)?)?")
_UID = re.compile(r"(\d+\.){5}")
_SIDES = VOCABULARIES["side"] | {"os": "left", "od": "right"}
Pairs = Iterable[tuple[str, str]]


class _Names:
    """Paths by a name. "7" finds "007" and "pat_7" finds "PAT-007", unless that is in doubt."""

    def __init__(self, pairs: Pairs) -> None:
        self.exact = grouped(pairs)

    @cached_property
    def _retyped(self) -> dict[str, list[str]]:
        return grouped((_as_retyped(key), key) for key in self.exact if "/" not in key)

    def get(self, key: str, spoken_for: Collection[str]) -> list[str]:
        if key in self.exact or "/" in key:
            return self.exact.get(key, [])
        meant = self._retyped.get(_as_retyped(key), [])
        return self.exact[meant[0]] if len(meant) == 1 and meant[0] not in spoken_for else []


class ImageIndex:
    """Finds images under a root, which is listed only if need be. Paths are from the root."""

    def __init__(self, root: Path, listing: Listing | None, patient_pattern: str | None) -> None:
        self.root, self.listing, self.patient_pattern = root, listing, patient_pattern
        self._names: dict[str, _Names] = {}
        self.links: dict[str, list[tuple[str, str]]] = {}
        """The cell that each image has in the tables that are joined so far, by heading."""

    def look_up(self, cells: Iterable[str], way: str, table: Path) -> dict[str, list[str]]:
        """For each cell, the files that it could mean or, in the way "folder", the folders."""
        filled = [cell for cell in cells if not is_blank(cell)]
        paths = filled if way in (FILE, FOLDER) else ()
        found = {cell: [path] for cell in paths if (path := self.whole_path(cell, table, way))}
        if len(found) < len(filled):
            keys = {cell: _key(cell) for cell in filled}
            search = partial(self._search, way=way, table=table, taken=set(keys.values()))
            found = {cell: found.get(cell) or search(key) for cell, key in keys.items()}
        return {cell: paths for cell, paths in found.items() if paths}

    def link(self, heading: str, pairs: Pairs) -> None:
        """Let other tables reach the images through a column of a joined one."""
        self.links.setdefault(heading, []).extend((_key(cell), path) for cell, path in pairs)
        self._names.pop(LINK + heading, None)

    def whole_path(self, cell: str, table: Path, way: str = FILE) -> str | None:
        """The file or folder that a cell is the whole path of, which takes no search."""
        root, own = str(self.root), os.path.dirname(table)  # noqa: PTH120
        above = f"{own}/.." if "/" in cell or "\\" in cell else own
        exists = os.path.isdir if way == FOLDER else os.path.isfile
        for base in dict.fromkeys((own, root) if self.listing else (root, own, above)):
            if exists(found := _joined(base, cell)):
                return path if (path := self.name(found)).strip("./") else None
        return None

    def as_written(self, cell: str) -> str:
        """The path that a cell gives from the root, whether or not anything is there."""
        return self.name(_joined(self.root, cell))

    def mask_named(self, cell: str, table: Path) -> str:
        """The file or folder of the mask that a cell names, which may be missing."""
        if path := self.whole_path(cell, table) or self.whole_path(cell, table, FOLDER):
            return path
        found = self._masks.get(_key(cell), [])
        return found[0] if len(found) == 1 else self.as_written(cell)

    def images_in(self, folder: str) -> list[str]:
        """The images under a folder, at any depth."""
        if self.listing and not folder.startswith(".."):
            return self._under.get(folder, [])
        if not os.path.isdir(self.root / folder):  # noqa: PTH112
            return []
        return [f"{folder}/{path}" for path in list_folder(self.root / folder, ()).images]

    def name(self, file: str) -> str:
        """A file's path from the root."""
        if file.startswith(inside := f"{self.root}{os.sep}"):
            return file.removeprefix(inside).replace(os.sep, "/")
        try:
            return os.path.relpath(file, self.root).replace(os.sep, "/")
        except ValueError:  # on another drive
            return file.replace(os.sep, "/")

    @cached_property
    def images(self) -> list[str]:
        """The images without the masks, which must not stand in for a missing namesake."""
        masks = {*find_masks(self._with_masks), *suspected_masks(self._with_masks)}
        return [path for path in self._with_masks if path not in masks]

    @cached_property
    def dicom_keys(self) -> list[str]:
        """The DICOM attributes that some image has, of those that can name it."""
        every = {tuple(map(bool, read_header(f"{self.root}/{p}").keys)) for p in self.images}
        return [key for key, *has in zip(KEYS, *every - {()}, strict=True) if any(has)]

    def _search(self, key: str, *, way: str, table: Path, taken: set[str]) -> list[str]:
        if way == STEM:
            part, stem = part_of_folder(folder_of(key)), stem_of(key)
            found = self._of(FILE).exact.get(stem, [])
            return [p for p in found if not part or part_of_folder(folder_of(p)) in (part, None)]
        if way == NAME and (folders := self._of(FOLDER).get(key, taken)):
            return [path for folder in folders for path in self._under[folder]]
        found = self._of(way).get(key, taken)
        if way == "PatientID" and found:
            return found + self._without_ids(key, found)
        if found or way not in PLACES:
            return found
        # It was written on another machine, or from a folder above.
        ends = ((end, self._of(way).exact.get(end, ())) for end in _ends(key))
        home = _key(self.name(str(table.parent)))

        def starts_at(path: str, end: str) -> bool:
            ways = (path, _key(path).removeprefix(f"{home}/"))
            return any(each.count("/") == end.count("/") for each in ways)

        from_root = ([path for path in paths if starts_at(path, end)] for end, paths in ends)
        return next(filter(None, from_root), [])

    def _of(self, way: str) -> _Names:
        if way not in self._names:
            self._names[way] = _Names(dict.fromkeys(self._pairs(way)))
        return self._names[way]

    def _pairs(self, way: str) -> Iterator[tuple[str, str]]:
        if way.startswith(LINK):
            yield from self.links.get(way.removeprefix(LINK), ())
        elif way == FOLDER:
            for folder in sorted({above for path in self.images for above in folders_above(path)}):
                outer = {_key(name) for name in folder.split("/")[:-1]}  # of P7/P7, the first
                yield from ((end, folder) for end in _ends(_key(folder)) if end not in outer)
        else:
            yield from ((key, path) for path in self.images for key in self._keys(path, way) if key)

    def _keys(self, path: str, way: str) -> Iterable[str]:
        if way == FILE:
            return (*_ends(key := _key(path)), *_ends(IMAGE_SUFFIX.sub("", key)))
        if way == NAME:
            names = IMAGE_SUFFIX.sub("", _key(path)).split("/")
            return (run for name in names for run in _runs_of_words(name))
        if way in KEYS:
            return map(_key, read_header(f"{self.root}/{path}").keys[KEYS.index(way) :][:1])
        pattern = self.patient_pattern if way == PATTERN else way
        return {_key(id_in(path, pattern, within=each)) for each in (True, False) if pattern}

    def _without_ids(self, key: str, found: Sequence[str]) -> list[str]:
        """A patient's files that have no header to say so: damaged ones, and converted volumes."""
        folders = self._of(FOLDER).get(key, ())
        inside = self._under[folders[0]] if len(folders) == 1 else []
        beside = (p for folder in set(map(folder_of, found)) for p in self._damaged.get(folder, ()))
        return sorted({*filter(VOLUME_SUFFIX.search, inside), *beside} - set(found))

    @cached_property
    def _with_masks(self) -> list[str]:
        """Excluded images are among them, so that their rows are not taken for missing ones."""
        known = self.listing.images if self.listing else []
        unknown = self.listing.excluded if self.listing else walk(Listing(self.root), ())
        volumes = (read_header(self.root / p) for p in unknown if VOLUME_SUFFIX.search(p))
        parts = {self.name(str(file)) for header in volumes for file in header.other_parts}
        named = (p for p in unknown if IMAGE_SUFFIX.search(p) or holds_image(self.root / p))
        return known + [path for path in named if path not in parts]

    @cached_property
    def _masks(self) -> dict[str, list[str]]:
        masks = sorted(set(self._with_masks) - set(self.images)) or self.images
        return grouped((end, path) for path in masks for end in _ends(_key(path)))

    @cached_property
    def _under(self) -> dict[str, list[str]]:
        return grouped(
            (folder, path) for path in self._with_masks for folder in folders_above(path)
        )

    @cached_property
    def _damaged(self) -> dict[str, list[str]]:
        """DICOM files that name nobody, by their folders, if those hold one patient."""
        headers = {path: read_header(f"{self.root}/{path}") for path in self.images}
        named = {(folder_of(p), h.ids.patient) for p, h in headers.items() if h.ids.patient}
        patients = grouped(named)
        damaged = ((folder_of(p), p) for p, h in headers.items() if h.damaged and not h.ids.patient)
        return grouped(each for each in damaged if len(patients.get(each[0], ())) == 1)


def _joined(base: Path | str, written: str) -> str:
    return os.path.normpath(os.path.join(base, written.replace("\\", "/")))  # noqa: PTH118


def _key(path: str) -> str:
    names = normalize("NFC", path).casefold().replace("\\", "/").split("/")
    return "/".join(name for name in names if name not in ("", "."))


def _as_retyped(key: str) -> str:
    """An id without its leading zeros and separators, a side in full, or a date as in DICOM."""
    key = _SIDES.get(key, key)
    if date := _DATE.fullmatch(key):
        return "".join(date.groups()[:3])
    return " ".join(each.lstrip("0") or "0" for each in re.findall(r"\d+|[^\W\d_]+", whole(key)))


def _runs_of_words(name: str) -> Iterator[str]:
    """A DICOM UID has no words."""
    words = [] if _UID.match(name) else [each.span() for each in re.finditer(r"[^\W_]+", name)]
    for first, (start, _) in enumerate(words):
        yield from (name[start:end] for _, end in words[first:][: _MOST_WORDS if first else None])
    yield name


def _ends(path: str) -> Iterator[str]:
    """The path, and what is left as each leading folder is taken off."""
    names = path.split("/")
    return ("/".join(names[at:]) for at in range(len(names)))
