"""What the usual words in folder names and table cells mean."""

import json
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from automed.ingest.manifest import Part
from automed.units import split_heading

WITHIN = "within"
"""The name of a pattern's group for the folders that each number their own patients."""
SEGMENTATION = (
    "The images have masks but no labels, as in a segmentation study, and automed does not learn "
    "outlines. To classify them, add a table of their labels."
)
_PARTS: dict[Part, str] = {
    "train": "train|training|trn|train ?val|(?<=images )tr",
    "validation": "val|valid|validate|validation|dev|tune|tuning",
    "test": "test|testing|tst|holdout|heldout|hold out|held out|(?<=images )ts",
}
FILLER = "(?:sets?|data|dataset|images?|imgs?|split|folder|dir|files)"
_NOT_KNOWN = {"", "na", "n/a", "<na>", "nan", "null", "?"}
_EXCEL_ERRORS = {"#n/a", "#ref!", "#value!", "#name?", "#div/0!", "#num!", "#null!"}
_WHOLE = re.compile(
    r"(-?(?:0|[1-9]\d*))(?:[.,]0{1,2}|(?:[.,]0+)?[eE]\+00?)|(0)(?:\.0+)?[eE][-+]\d\d?"
)


def words(name: str) -> str:
    """The name's words in lower case, without digits or punctuation: "TestSet_2" is "test set"."""
    name = unicodedata.normalize("NFKC", name)
    return " ".join(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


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


def folder_of(path: str) -> str:
    """A path without its last name."""
    return path.rpartition("/")[0]


def folders_above(path: str) -> list[str]:
    """The path of each folder that a path lies in, from the top."""
    return [path[:at] for at, letter in enumerate(path) if letter == "/"]


def is_split(parts: Iterable[Part | None]) -> bool:
    """Whether these parts make a split: train, and at least one other."""
    given = set(parts) - {None}
    return "train" in given and len(given) > 1


def whole(cell: str) -> str:
    """The cell, with 1.0 as 1: pandas writes whole numbers so once a column has a gap."""
    return number[1] or number[2] if (number := _WHOLE.fullmatch(cell)) else cell


def is_blank(cell: str) -> bool:
    """Whether a cell is empty, or holds what programs write for a missing value."""
    return cell.casefold() in _NOT_KNOWN or cell.casefold() in _EXCEL_ERRORS


def folded(name: str) -> str:
    """The name without the differences of case and spacing that typing brings."""
    return "".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".")


def cell_key(cell: str) -> str:
    """What is the same in all the ways of typing a cell. That of a blank is empty."""
    return "" if is_blank(cell.strip()) else folded(whole(cell.strip()))


def usual_spellings(names: Iterable[str]) -> dict[str, str]:
    """For each name, the commonest of those that differ from it only in case or spaces."""
    alike = defaultdict(list)
    for name, count in Counter(names).items():
        alike[folded(name)].append((-count, name))
    return {
        name: " ".join(unicodedata.normalize("NFC", min(group)[1]).split())
        for group in alike.values()
        for _, name in group
    }


def plain(name: str) -> str:
    """A column's name without case, spaces or punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


def place_of(name: str, header: Sequence[str]) -> list[int]:
    """The columns of this name, or else those that differ from it only in case and spacing."""
    exact = [at for at, cell in enumerate(header) if cell == name]
    return exact or [at for at, cell in enumerate(header) if cell and plain(cell) == plain(name)]


def place_of_measure(name: str, header: Sequence[str]) -> list[int]:
    """As `place_of`, or else the columns whose headings differ from the name only in a unit."""
    return place_of(name, header) or place_of(
        split_heading(name)[0], [split_heading(cell)[0] for cell in header]
    )


def id_in(path: str, pattern: str, *, within: bool = True) -> str:
    """The pattern's first group that matches, else its match, after any folder it is `within`."""
    if not (match := re.search(pattern, path)):
        return ""
    scope = match.re.groupindex.get(WITHIN)
    groups = (text for number, text in enumerate(match.groups(), 1) if text and number != scope)
    return (match.groupdict().get(WITHIN) or "") * within + next(groups, match[0])


def as_setting(key: str, value: object) -> str:
    """A setting of [data] as a recipe or --set takes it."""

    def written(each: object) -> str:
        if isinstance(each, Mapping):
            return f"{{ {', '.join(f'{written(k)} = {written(v)}' for k, v in each.items())} }}"
        is_pattern = isinstance(each, str) and "\\" in each and "'" not in each
        return f"'{each}'" if is_pattern else json.dumps(each, ensure_ascii=False)

    return f"data.{key} = {written(value)}"


def some(items: Sequence[object], most: int = 5) -> str:
    """The first few items, and how many are left."""
    shown = ", ".join(str(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def quoted(names: Iterable[str], most: int = 20) -> str:
    """The first few names, each in quotes."""
    return some([f'"{name}"' for name in names], most)


def counted(count: int, noun: str) -> str:
    """A count with its noun: "1 file", "2 files"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
