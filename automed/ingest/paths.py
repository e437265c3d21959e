"""The folders and ids in paths, which are text with forward slashes."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import takewhile

from automed.imaging.formats import IMAGE_SUFFIX

WITHIN = "within"
"""The name of a pattern's group for the folders that each number their own patients."""


def folder_of(path: str) -> str:
    """A path without its last name."""
    return path.rpartition("/")[0]


def stem_of(path: str) -> str:
    """A path's last name, without an image's extension."""
    return IMAGE_SUFFIX.sub("", path.rpartition("/")[2])


def folders_above(path: str) -> list[str]:
    """The path of each folder that a path lies in, from the top."""
    return [path[:at] for at, letter in enumerate(path) if letter == "/"]


def id_in(path: str, pattern: str, *, within: bool = True) -> str:
    """The pattern's first group that matches, else its match, after any folder it is `within`."""
    if not (match := re.search(pattern, path)):
        return ""
    scope = match.re.groupindex.get(WITHIN)
    groups = (text for number, text in enumerate(match.groups(), 1) if text and number != scope)
    return (match.groupdict().get(WITHIN) or "") * within + next(groups, match[0])


class Folders:
    """The folders that some files lie in."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._files: Counter[str] = Counter()
        for folder, count in Counter(map(folder_of, set(paths))).items():
            names = folder.split("/")
            self._files.update({"/".join(names[: n + 1]): count for n in range(len(names))})

    def own(self, paths: Iterable[str]) -> str:
        """The deepest folder that holds these files, if it holds no others. Else ""."""
        files = set(paths)
        levels = zip(*(path.split("/")[:-1] for path in files), strict=False)
        folder = "/".join(names[0] for names in takewhile(lambda n: len(set(n)) == 1, levels))
        return folder if self._files[folder] == len(files) else ""
