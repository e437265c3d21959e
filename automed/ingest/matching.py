"""The images that a table's cell means."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Literal
from unicodedata import normalize

from automed.imaging.readers.formats import IMAGE_SUFFIX, VOLUME_SUFFIX
from automed.ingest.dataset import Part
from automed.ingest.headers import DicomIds, holds_image, read_header
from automed.ingest.infer.mask_names import find_masks, suspected_masks
from automed.ingest.names import folded, folder_of, part_of_folder, whole
from automed.ingest.scan import Listing, is_excluded, list_folder, walk
from automed.recipe.data import Data

Way = Literal["path", "file", "folder", "id", "prefix", "renamed"]
"""How a column names images.

path: each cell is a whole path, so that no folder need be searched.
file: the end of a file's path, perhaps without its extension.
folder: the end of a folder's path, which stands for the images in it.
id: an id in their DICOM headers, or their patient by data.patient_pattern or another table.
prefix: how their names begin, as "P7" does in "P7_left.png".
renamed: a file's name alone, where the folders or the extension have since changed.
"""

_Index = dict[str, list[str]]
_NUMBERED_PERSON = re.compile(r"(p|pt|pat|patient|sub|subj|subject|case|id)[-_ ]*0*(\d+)")


class Locator:
    """Finds images under a root. All paths are from it, with forward slashes."""

    def __init__(self, root: Path, data: Data, listing: Listing | None = None) -> None:
        self.root = root
        self._data = data
        self._listing = listing
        self._patients: _Index = {}

    def targets(self, cell: str, way: Way, table: Path) -> list[str]:
        """The files, or for the way "folder" the folders, that a cell could mean."""
        written = cell.replace("\\", "/")
        if way in ("path", "file", "folder"):
            exists = os.path.isdir if way == "folder" else os.path.isfile
            for base in self._bases(table, "/" in written):
                if exists(found := _joined(base, written)):
                    return [path] if (path := self.name(found)).strip("./") else []
        if way == "path":
            return []
        for key in dict.fromkeys((_key(written), _retyped(_key(written))[0])):
            if found_paths := self._look_up(key, way):
                return [p for p in found_paths if way == "id" or not self._is_counted(p, key)]
        return []

    def folder_at(self, cell: str, table: Path) -> str | None:
        """The folder that a cell is the whole path of, if any."""
        paths = (_joined(base, cell) for base in self._bases(table, with_folder=False))
        return next((self.name(path) for path in paths if os.path.isdir(path)), None)  # noqa: PTH112

    def _is_counted(self, path: str, key: str) -> bool:
        """Whether a name only seems to hold this number: a disc counts PT000000, PT000001."""
        person = key.isdigit() and _NUMBERED_PERSON.match(_key(path.rpartition("/")[2]))
        if not person or person[2] != key:
            return False
        file = self.root / self._under.get(path, [path])[0]
        ids = read_header(file).ids
        return ids != DicomIds() and int(key) not in map(int, re.findall(r"\d+", ids.patient))

    def images_in(self, folder: str) -> list[str]:
        """The images under a folder, at any depth."""
        if not os.path.isdir(self.root / folder):  # noqa: PTH112
            return []
        if self._listing is None or folder.startswith(".."):
            inside = list_folder(self.root / folder, ()).images
            return [f"{folder}/{path}" for path in inside]
        return self._under.get(folder, [])

    def without_ids(self, cell: str, found: Sequence[str], table: Path) -> list[str]:
        """What belongs with the files that a DICOM id finds, and has no header to say so.

        That is damaged files beside them, and volumes in a folder that is named for the id.
        """
        folders = self.targets(cell, "folder", table)
        inside = self.images_in(folders[0]) if len(folders) == 1 else []
        beside = (p for folder in set(map(folder_of, found)) for p in self._damaged.get(folder, ()))
        return sorted({*filter(VOLUME_SUFFIX.search, inside), *beside} - set(found))

    def likeliest(
        self, paths: list[str], *, row: Collection[str], part: Part | None, table: Path
    ) -> list[str]:
        """Of namesakes, those in the row's part, its table's folder and folders that it names."""
        own = f"{self.name(str(table.parent))}/"
        said = {folded(piece) for cell in row for piece in re.split(r"[/\\]", cell)}
        tests: tuple[Callable[[str], int], ...] = (
            lambda path: not is_excluded(path, self._data.exclude),
            lambda path: holds_image(self.root / path),
            lambda path: part is not None and part_of_folder(folder_of(path)) == part,
            lambda path: path.startswith(own),
            lambda path: sum(folded(name) in said for name in path.split("/")[:-1]),
            lambda path: any(IMAGE_SUFFIX.sub("", path).endswith(cell) for cell in row if cell),
        )
        for test in tests:
            if len(paths) > 1:
                scores = list(map(test, paths))
                best = max(scores)
                paths = [path for path, score in zip(paths, scores, strict=True) if score == best]
        return paths

    def within(self, folder: str, cell: str) -> list[str]:
        """The files that a cell names in a folder of this name, with no search among namesakes."""
        return self._by_file.get(_key(f"{folder}/{cell}"), [])

    def learn_patients(self, patients: Iterable[tuple[str, str]]) -> None:
        """Let a table of patients reach their images, from pairs of a patient and a path."""
        self._patients = _index((_key(patient), path) for patient, path in dict.fromkeys(patients))

    def as_written(self, cell: str) -> str:
        """The path that a cell gives from the root, whether or not anything is there."""
        return self.name(_joined(self.root, cell))

    def mask_named(self, cell: str) -> str:
        """The one mask whose path ends as the cell does, or else the path as it is written."""
        found = self._by_mask.get(_key(cell.replace("\\", "/")), [])
        return found[0] if len(found) == 1 else self.as_written(cell)

    def name(self, file: str) -> str:
        """A file's path from the root."""
        if file.startswith(inside := f"{self.root}{os.sep}"):
            return file.removeprefix(inside).replace(os.sep, "/")
        try:
            return os.path.relpath(file, self.root).replace(os.sep, "/")
        except ValueError:  # on another drive
            return file.replace(os.sep, "/")

    def _bases(self, table: Path, with_folder: bool) -> Iterable[str]:
        """The folders that a path may start from, the likeliest first."""
        root, own = str(self.root), os.path.dirname(table)  # noqa: PTH120
        if self._listing:
            return dict.fromkeys((own, root))
        return dict.fromkeys((root, own, f"{own}/.." if with_folder else own))

    def _look_up(self, key: str, way: Way) -> list[str]:
        if way == "id":
            return self._by_id.get(key) or self._patients.get(key, [])
        if way == "prefix":
            return self._by_prefix.get(key, [])
        if way == "renamed":
            part = part_of_folder(folder_of(key))
            found = self._by_file.get(IMAGE_SUFFIX.sub("", key.rpartition("/")[2]), [])
            return [p for p in found if not part or part_of_folder(folder_of(p)) in (part, None)]
        index = self._by_file if way == "file" else self._by_folder
        if key in index:
            return index[key]
        whole_paths = self._whole_paths[way == "folder"]
        # It was written on another machine, or from a folder above.
        return next((whole_paths[end] for end in _ends(key) if end in whole_paths), [])

    @cached_property
    def _whole_paths(self) -> tuple[_Index, _Index]:
        """The files and the folders, by the keys that leave no folder out."""
        files, folders = (
            _index((key, p) for key in index for p in index[key] if p.count("/") == key.count("/"))
            for index in (self._by_file, self._by_folder)
        )
        return files, folders

    @cached_property
    def _images(self) -> list[str]:
        """Excluded images are among them, so that their rows are not taken for missing ones."""
        known = self._listing.images if self._listing else []
        unknown = self._listing.excluded if self._listing else walk(Listing(self.root), ())
        return known + [p for p in unknown if IMAGE_SUFFIX.search(p) or holds_image(self.root / p)]

    @cached_property
    def _files(self) -> list[str]:
        """The images but for masks, which must not stand in for a missing namesake."""
        masks = {*find_masks(self._images), *suspected_masks(self._images)}
        return [path for path in self._images if path not in masks]

    @cached_property
    def _by_mask(self) -> _Index:
        masks = sorted(set(self._images) - set(self._files)) or self._images
        return _index((end, path) for path in masks for end in _ends(_key(path)))

    @cached_property
    def _under(self) -> _Index:
        return _index((folder, path) for path in self._images for folder in _folders_above(path))

    @cached_property
    def _by_file(self) -> _Index:
        names = ((_key(path), path) for path in self._files)
        return _index(
            (end, path)
            for key, path in names
            for name in {key, IMAGE_SUFFIX.sub("", key)}
            for end in _ends(name)
        )

    @cached_property
    def _by_folder(self) -> _Index:
        folders = {
            above for f in set(map(folder_of, self._files)) for above in _folders_above(f"{f}/")
        }
        index = _index(
            (end, folder) for folder in sorted(folders - {""}) for end in _ends(_key(folder))
        )
        for end, found in index.items():  # of "P7" and "P7/P7", the outer one
            outer = set(found)
            index[end] = [folder for folder in found if outer.isdisjoint(_folders_above(folder))]
        outer_ones = defaultdict(list)
        # "1" is the patient's folder "001", rather than the first series of every patient.
        for name in (folder for folder in folders if folder):
            typed = _retyped(_key(name.rpartition("/")[2]))[-1]
            namesakes = index.get(typed, [])
            if len(namesakes) > 1 and all(n.count("/") > name.count("/") for n in namesakes):
                outer_ones[typed].append(name)
        return index | {typed: sorted(names) for typed, names in outer_ones.items()}

    @cached_property
    def _by_id(self) -> _Index:
        pairs: list[tuple[str, str]] = []
        for path in self._files:
            keys = set(read_header(self.root / path).keys)
            if match := self._data.patient_pattern and re.search(self._data.patient_pattern, path):
                keys.add(next(filter(None, match.groups()), match[0]))
            pairs += [(_key(key), path) for key in keys]
        return _index(pairs)

    @cached_property
    def _damaged(self) -> _Index:
        """DICOM files that name nobody, by their folders, if those hold one patient."""
        patients, damaged = defaultdict(set), defaultdict(list)
        for path in self._files:
            header = read_header(f"{self.root}/{path}")
            if header.ids.patient:
                patients[folder_of(path)].add(header.ids.patient)
            elif header.damaged:
                damaged[folder_of(path)].append(path)
        return {folder: paths for folder, paths in damaged.items() if len(patients[folder]) == 1}

    @cached_property
    def _by_prefix(self) -> _Index:
        names = ((_key(path.rpartition("/")[2]), path) for path in self._files)
        return _index(
            (name[: gap.start()], path)
            for name, path in names
            for gap in re.finditer(r"[\W_]", name)
        )


def telling_patterns(paths: Sequence[str]) -> list[str]:
    """For namesakes, the folder or else the extension of each path that the others lack."""
    counts = Counter(name for path in paths for name in set(path.split("/")[:-1]))
    return [
        next((n for n in path.split("/")[:-1] if counts[n] == 1), f"*.{path.rpartition('.')[2]}")
        for path in paths
    ]


def _joined(base: Path | str, written: str) -> str:
    return os.path.normpath(os.path.join(base, written.replace("\\", "/")))  # noqa: PTH118


def _index(pairs: Iterable[tuple[str, str]]) -> _Index:
    """Paths by key. "7" finds "007" or "Patient_007" where no "7" exists, and only one of those."""
    index = defaultdict(list)
    for key, path in pairs:
        index[key].append(path)
    known = dict(index)
    padded = [key for key in index if key[:1] == "0"]
    for keys in (padded, filter(_NUMBERED_PERSON.fullmatch, index)):
        meant = defaultdict(list)
        for key in keys:
            for typed in _retyped(key):
                meant[typed].append(index[key])
        known = {typed: found[0] for typed, found in meant.items() if len(found) == 1} | known
    return known


def _key(path: str) -> str:
    names = normalize("NFC", path).casefold().split("/")
    return "/".join(name for name in names if name not in ("", "."))


def _retyped(key: str) -> tuple[str, ...]:
    """An id without its leading zeros and separators, and then as its number alone."""
    if person := _NUMBERED_PERSON.fullmatch(key):
        return person[1] + person[2], person[2]
    number = whole(key)
    return (number.lstrip("0") or "0" if number.isdigit() else key,)


def _ends(path: str) -> Iterator[str]:
    """The path, and what is left as each leading folder is taken off."""
    names = path.split("/")
    return ("/".join(names[at:]) for at in range(len(names)))


def _folders_above(path: str) -> list[str]:
    return [path[:at] for at, letter in enumerate(path) if letter == "/"]
