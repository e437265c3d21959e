"""The file that a table's cell means."""

import os
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from unicodedata import normalize

from automed.data.dataset import Part
from automed.data.readers.formats import IMAGE_SUFFIX
from automed.data.sources.headers import holds_image
from automed.data.sources.listing import Listing, is_excluded, list_folder, walk
from automed.data.sources.names import folded, looks_like_mask, part_named, some
from automed.errors import AutomedError


class Locator:
    """Finds images under a root, by paths that may lack leading folders or the extension."""

    def __init__(self, root: Path, exclude: Sequence[str]) -> None:
        self.root = root
        self._exclude = exclude

    def locate(self, cell: str, table: Path, label: str, part: Part | None) -> list[Path]:
        """One file, which may be missing, or all the images of the folder that the cell names."""
        written = cell.replace("\\", "/")
        direct = [Path(os.path.normpath(base / written)) for base in (self.root, table.parent)]
        if file := next((file for file in direct if os.path.isfile(file)), None):  # noqa: PTH113
            return [file]
        matches = self._matches(written)
        if len(matches) > 1:
            matches = self._likeliest(matches, written, label, part)
        if len(matches) > 1:
            raise AutomedError(
                f'"{cell}" in {table} could be any of {some(matches)}. Write more of the path, '
                "or set data.images or data.exclude."
            )
        if matches:
            return [self.root / matches[0]]
        if os.path.isdir(direct[0]) and direct[0] != self.root:  # noqa: PTH112
            return [direct[0] / path for path in list_folder(direct[0], ()).images] or direct[:1]
        return direct[:1]

    def name(self, file: Path) -> str:
        """How a sample names the file."""
        try:
            return Path(os.path.relpath(file, self.root)).as_posix()
        except ValueError:  # on another drive
            return file.as_posix()

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        index = defaultdict(list)
        for path in walk(Listing(self.root), ()):
            name = _key(path).rpartition("/")[2]
            for key in {name, IMAGE_SUFFIX.sub("", name)}:
                index[key].append(path)
        return index

    def _matches(self, written: str) -> list[str]:
        """The files whose paths end as the written one does, or that it ends with."""
        *folders, name = [n for n in _key(written).split("/") if n not in ("", ".")] or [""]
        inside, outside = [], {}
        for path in self._by_name.get(name, ()):
            own = _key(path).split("/")[:-1]
            shared = min(len(own), len(folders))
            if own[len(own) - shared :] != folders[len(folders) - shared :]:
                continue
            # A mask of the same name must not stand in for an image that is missing.
            if looks_like_mask("/".join(own[: len(own) - shared])):
                continue
            if len(own) >= len(folders):
                inside.append(path)
            else:  # written on another machine, or from a folder above
                outside[path] = shared
        return inside or [path for path in outside if outside[path] == max(outside.values())]

    def _likeliest(
        self, paths: list[str], written: str, label: str, part: Part | None
    ) -> list[str]:
        for fits in (
            lambda path: not is_excluded(path, self._exclude) and holds_image(self.root / path),
            lambda path: written in (path, IMAGE_SUFFIX.sub("", path)),
            lambda path: part and part in map(part_named, path.split("/")[:-1]),
            lambda path: folded(label) in map(folded, path.split("/")[:-1]),
        ):
            paths = [path for path in paths if fits(path)] or paths
        return paths


def _key(path: str) -> str:
    return normalize("NFC", path).casefold()
