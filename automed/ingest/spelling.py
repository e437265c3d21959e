"""Normalising the different ways of typing a cell, a heading or a name."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from automed.arrays import grouped
from automed.text.units import split_heading

_NOT_KNOWN = {"", "na", "n/a", "<na>", "nan", "null", "?"}
_EXCEL_ERRORS = {"#n/a", "#ref!", "#value!", "#name?", "#div/0!", "#num!", "#null!"}
_WHOLE = re.compile(
    r"(-?(?:0|[1-9]\d*))(?:[.,]0{1,2}|(?:[.,]0+)?[eE]\+00?)|(0)(?:\.0+)?[eE][-+]\d\d?"
)


def words(name: str) -> str:
    """The name's words in lower case, without digits or punctuation: "TestSet_2" is "test set"."""
    name = unicodedata.normalize("NFKC", name)
    return " ".join(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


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
    """The key that all the ways of typing a cell share. A blank's key is empty."""
    return "" if is_blank(cell.strip()) else folded(whole(cell.strip()))


def usual_spellings(names: Iterable[str]) -> dict[str, str]:
    """For each name, the commonest of those that differ from it only in case or spaces."""
    alike = grouped((folded(name), (-count, name)) for name, count in Counter(names).items())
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
    """The columns that `place_of` finds, or else those that differ from the name only in a unit."""
    return place_of(name, header) or place_of(
        split_heading(name)[0], [split_heading(cell)[0] for cell in header]
    )
