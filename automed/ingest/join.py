"""A table's rows joined to the images: each row gets those that all its key columns name."""

import filecmp
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from automed.ingest.manifest import Part
from automed.ingest.matching import FOLDER, PLACES, ImageIndex
from automed.ingest.part_names import FILLER, part_named, part_of_folder
from automed.ingest.paths import folder_of
from automed.ingest.scan import is_excluded
from automed.ingest.spelling import folded, is_blank
from automed.ingest.tables.sheets import Sheet
from automed.ingest.wording import quoted, some

_MOST_COPIES = 20
Matches = dict[str, list[str]]
"""The files or folders that a cell could mean, each with its images. An id has one."""


@dataclass(frozen=True, eq=False)
class Join:
    """Each column that names a file or a folder adds images to a row. The others narrow them."""

    sheet: Sheet
    ways: Mapping[int, str]
    """For each key column, how it names images."""
    index: ImageIndex
    split: int | None = None
    exclude: Sequence[str] = ()

    @property
    def setting(self) -> dict[str, str]:
        """The join, as the setting `data.join`."""
        return {self.sheet.header[at]: way for at, way in self.ways.items()}

    @cached_property
    def leading(self) -> list[int]:
        """The columns that give a row its images."""
        return [at for at, way in self.ways.items() if way in PLACES] or list(self.ways)[:1]

    @cached_property
    def matches(self) -> list[dict[int, Matches]]:
        """For each row, what each of its filled leading cells could mean."""
        sheet, index = self.sheet, self.index
        found = {
            at: index.look_up(set(sheet.column(at)), way, sheet.file)
            for at, way in self.ways.items()
        }
        meant = {
            at: {c: self._expanded(at, c, each) for c, each in found[at].items()}
            for at in self.leading
        }
        allowed = {
            at: {cell: set(paths) for cell, paths in found[at].items()}
            for at in self.ways.keys() - meant.keys()
        }
        every = [
            [path for inside in matches.values() for path in inside]
            for own in meant.values()
            for matches in own.values()
        ]
        has_namesakes = any(paths[1:] for paths in every)
        in_scope = self._scope(every)

        def narrowed(at: int, cells: list[str]) -> Matches:
            matches = meant[at].get(cells[at], {})
            for other, sets in allowed.items():
                if not is_blank(cells[other]):
                    matches = _only(matches, sets.get(cells[other], set()).__contains__)
            return in_scope(matches, at, cells) if has_namesakes else matches

        return [
            {at: narrowed(at, cells) for at in meant if not is_blank(cells[at])}
            for _, cells in sheet.rows
        ]

    @cached_property
    def images(self) -> list[list[str]]:
        """For each row, the images that were found."""
        return [
            [path for matches in row.values() for inside in matches.values() for path in inside]
            for row in self.matches
        ]

    @property
    def finds_images(self) -> bool:
        """Whether any of the images that the table lists was found."""
        return any(self.images)

    @cached_property
    def is_ambiguous(self) -> bool:
        """Whether some cell could mean several files or folders."""
        return any(len(matches) > 1 for row in self.matches for matches in row.values())

    @cached_property
    def rows(self) -> list[tuple[list[tuple[str, int]], str]]:
        """For each row, the path and column of each of its images, and what is wrong with it.

        A file that is named but absent is among them. An id may well have no images.
        """
        return list(map(self._row, range(len(self.matches))))

    @cached_property
    def paths(self) -> list[str]:
        """The images of all the rows, each once."""
        return list(dict.fromkeys(path for images, _ in self.rows for path, _ in images if path))

    def _row(self, n: int) -> tuple[list[tuple[str, int]], str]:
        (number, cells), images, fault = self.sheet.rows[n], [], ""
        if not self.matches[n]:
            name = self.sheet.header[self.leading[0]]
            return [("", self.leading[0])], (
                f'{self.sheet} has a blank path (column "{name}") in row {number}. Fill it in, '
                "or remove the row."
            )
        for at, matches in self.matches[n].items():
            if len(matches) > 1 and not self._are_copies(list(matches.values())):
                fault = self._ambiguity(cells[at], list(matches))
            paths = next(iter(matches.values()), [])
            if not paths and self.ways[at] in PLACES:
                path = self.index.as_written(cells[at])
                is_a_folder = "/" in path or self.ways[at] == FOLDER
                inside = self.index.images_in(path) if is_a_folder else []
                is_narrowed = len(self.ways) > len(self.leading)
                paths = [] if inside and is_narrowed else inside or [path]
            images += [(path, at) for path in paths]
        return images, fault

    def _expanded(self, at: int, cell: str, found: list[str]) -> Matches:
        if self.ways[at] not in PLACES:
            return {cell: found}
        if found[1:]:
            found = [path for path in found if not is_excluded(path, self.exclude)] or found[:1]
            found = [p for p in found if re.search(rf"{re.escape(cell)}(\.|$)", p)] or found
        return {p: self.index.images_in(p) if self.ways[at] == FOLDER else [p] for p in found}

    def _scope(self, by_cell: list[list[str]]) -> Callable[[Matches, int, list[str]], Matches]:
        """Where parts or hospitals reuse names, a row looks only among its own images."""
        sheet, own_part = self.sheet, self.sheet.part
        home = f"{self.index.name(str(sheet.file.parent))}/"
        titles = (sheet.file.stem, sheet.title)
        said = {folded(each) for title in titles for each in (title, *re.split(r"[\W_]", title))}
        said = {word for word in said if not re.fullmatch(FILLER, word)}

        @lru_cache(maxsize=4096)
        def is_home(folder: str) -> bool:
            is_named = not said.isdisjoint(map(folded, filter(None, folder.split("/"))))
            return f"{folder}/".startswith(home) or (is_named and not own_part)

        namesakes = [paths for paths in by_cell if paths[1:]]
        homes = [set(map(is_home, map(folder_of, paths))) for paths in by_cell if namesakes]
        both, away = homes.count({True, False}), homes.count({False})
        homes_recur = both > 0 and (not away or both > away)
        parts_recur = any(len(set(map(_part_of, each)) - {None}) > 1 for each in namesakes)

        def in_scope(matches: Matches, at: int, cells: list[str]) -> Matches:
            if homes_recur or len(matches) > 1:
                at_home = _only(matches, lambda path: is_home(folder_of(path)))
                matches = at_home if homes_recur else at_home or matches
            part = (self.split is not None and part_named(cells[self.split])) or own_part
            if part and parts_recur and not _part_of(cells[at].replace("\\", "/")):
                near = (part, None) if part == "test" else ("train", "validation", None)
                matches = _only(matches, lambda path: _part_of(path) in near)
            if part and (parts_recur or len(matches) > 1):
                matches = _only(matches, lambda path: _part_of(path) == part) or matches
            return matches

        return in_scope

    def _are_copies(self, namesakes: list[list[str]]) -> bool:
        if any(len(paths) > 1 for paths in namesakes):
            return False
        first, *others = (self.index.root / paths[0] for paths in namesakes)
        try:
            return first.stat().st_size > 0 and all(filecmp.cmp(first, f, False) for f in others)
        except OSError:
            return False

    def _ambiguity(self, cell: str, paths: list[str]) -> str:
        advice = f", or keep the first with data.exclude = [{quoted(self._surplus)}]"
        return (
            f'"{cell}" in {self.sheet} could be any of {some(paths)}. Write more of the path'
            f"{advice if 0 < len(self._surplus) <= _MOST_COPIES else ', or set data.images'}."
        )

    @cached_property
    def _surplus(self) -> list[str]:
        """The patterns that would leave each row the first of its namesakes."""
        namesakes = (list(found) for row in self.matches for found in row.values())
        rows = [_distinguishing_names(paths) for paths in namesakes if len(paths) > 1]
        return sorted({name for names in rows for name in names} - {names[0] for names in rows})


def _only(matches: Matches, is_kept: Callable[[str], bool]) -> Matches:
    return {name: kept for name, paths in matches.items() if (kept := list(filter(is_kept, paths)))}


def _part_of(path: str) -> Part | None:
    return part_of_folder(folder_of(path))


def _distinguishing_names(paths: Sequence[str]) -> list[str]:
    """For namesakes, the folder or else the extension of each path that the others lack."""
    counts = Counter(name for path in paths for name in set(path.split("/")[:-1]))
    return [
        next((n for n in path.split("/")[:-1] if counts[n] == 1), f"*.{path.rpartition('.')[2]}")
        for path in paths
    ]
