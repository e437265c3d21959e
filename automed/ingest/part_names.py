"""The words for train, validation and test, in cells and in the names of files and folders."""

import re
from collections.abc import Iterable
from functools import lru_cache

from automed.ingest.manifest import Part
from automed.ingest.spelling import words

_PARTS: dict[Part, str] = {
    "train": "train|training|trn|train ?val|(?<=images )tr",
    "validation": "val|valid|validate|validation|dev|tune|tuning",
    "test": "test|testing|tst|holdout|heldout|hold out|held out|(?<=images )ts",
}
FILLER = "(?:sets?|data|dataset|images?|imgs?|split|folder|dir|files)"


@lru_cache(maxsize=4096)
def part_named(name: str) -> Part | None:
    """The part that a folder's name or a table's cell stands for."""
    said = words(name)
    for part, spellings in _PARTS.items():
        if re.fullmatch(rf"(\w+ )?({spellings})( ?{FILLER})*", said):
            return part
    return None


def part_mentioned(name: str) -> Part | None:
    """The one part that a file's name mentions, as "train_COVIDx9A.txt" does."""
    said = re.sub(r"\btrain val\b", "train", words(name))
    parts = {part for word in said.split() if (part := part_named(word))}
    return parts.pop() if len(parts) == 1 else None


@lru_cache(maxsize=4096)
def part_of_folder(folder: str) -> Part | None:
    """The part that a folder lies in: that of the first name in its path to be or mention one."""
    told = (tell(name) for tell in (part_named, part_mentioned) for name in folder.split("/"))
    return next(filter(None, told), None)


def is_split(parts: Iterable[Part | None]) -> bool:
    """Whether these parts make a split: train, and at least one other."""
    given = set(parts) - {None}
    return "train" in given and len(given) > 1
