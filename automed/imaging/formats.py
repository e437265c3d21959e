"""Choosing the reader for a file."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from automed.errors import Refusal
from automed.plugin.reader import Reader
from automed.plugin.registry import loaded_readers

HEAD = 512
ReaderOptions = Mapping[str, Mapping[str, Any]]


class Format(NamedTuple):
    name: str
    reader: Reader


class _Suffixes:
    """A regular expression for how the files of some readers end, which follows the plugins."""

    def __init__(self, is_meant: Callable[[type[Reader]], bool]) -> None:
        @lru_cache(maxsize=1)
        def pattern(kinds: Sequence[type[Reader]]) -> re.Pattern[str]:
            ends = (re.escape(end) for kind in kinds if is_meant(kind) for end in kind.suffixes)
            return re.compile(f"({'|'.join(ends)})$", re.IGNORECASE)

        self._pattern = pattern

    def search(self, name: str) -> re.Match[str] | None:
        return self._pattern(loaded_readers()).search(name)

    def sub(self, replacement: str, name: str) -> str:
        return self._pattern(loaded_readers()).sub(replacement, name)


IMAGE_SUFFIX = _Suffixes(lambda reader: True)
VOLUME_SUFFIX = _Suffixes(lambda reader: reader.holds_volumes)


def readers(options: ReaderOptions | None = None) -> Sequence[Reader]:
    """Each reader, with any options that it is given by name."""
    return _readers(loaded_readers(), json.dumps(options, default=str) if options else "{}")


@lru_cache(maxsize=16)
def _readers(kinds: Sequence[type[Reader]], options: str) -> Sequence[Reader]:
    return [kind.model_validate(json.loads(options).get(kind.name, {})) for kind in kinds]


def sniff(file: Path, options: ReaderOptions | None = None) -> Format | None:
    """The file's format, whatever its name says. The readers of its suffix are asked first."""
    with file.open("rb") as stream:
        head = stream.read(HEAD)
    name = file.name.lower()
    for reader in sorted(readers(options), key=lambda each: not name.endswith(each.suffixes)):
        if found := reader.format_of(file, head):
            return Format(found, reader)
    return None


def checked_format(file: Path, options: ReaderOptions | None = None) -> Format:
    """The format of a file that is all there, and is one that some reader knows."""
    found, _ = _format_and_parts(file, options)
    if not found:
        ends = ", ".join(sorted(each.suffixes[0] for each in readers() if each.suffixes))
        raise Refusal(
            f"is damaged, or is not an image in a format that automed reads, such as {ends}. "
            "Convert it, or name the plugin that reads it."
        )
    return found


def parts_of(file: Path) -> Sequence[Path]:
    """The files of an image, such as a header and its voxels. They must all be there."""
    return _format_and_parts(file, None)[1]


def _format_and_parts(
    file: Path, options: ReaderOptions | None
) -> tuple[Format | None, Sequence[Path]]:
    size = file.stat().st_size
    if not file.is_file():
        raise Refusal("is not a file. Name the image files themselves.")
    if not size:
        raise Refusal("is empty (0 bytes). Copy or export it again.")
    parts = found.reader.parts(file) if (found := sniff(file, options)) else [file]
    if missing := [part for part in parts if part != file and not part.is_file()]:
        raise Refusal(
            f'needs its data file "{missing[0].name}", which is missing. Copy the two together.'
        )
    return found, parts
