"""Several labels to an image, brought to one spelling: "Edema|Mass", with "Mass?" if unknown."""

import re
from collections.abc import Collection, Iterable, Mapping

from automed.ingest.spelling import folded, is_blank, usual_spellings, whole
from automed.recipe.data import Data
from automed.targets.tasks import are_measurements

NO_LABELS = "|"
"""An empty list, while it must still be told from a blank cell."""
_YES = {"1", "true", "yes", "y", "positive", "pos", "present", "+"}
_NO = {"0", "false", "no", "n", "negative", "neg", "absent"}
_UNKNOWN = {"unknown"}
_BRACKETS = re.compile(r"\[(.*)\]|\{(.*)\}|\((.*,.*)\)")
_DECIMAL = re.compile(r"[+−-]?\d+([.,]\d+)+\s*[^\W\d]*")
_LOOSE_MARKS = (",", "+", "&", " ")
_IN_QUOTES = re.compile(r"""(?:^|(?<=[,;|]))\s*(?:'(.+?)'|"(.+?)"|“(.+?)”)\s*(?=[,;|]|$)""")


def as_list(names: Iterable[str]) -> str:
    """The names as one label, whatever their order."""
    return "|".join(sorted(set(filter(None, names)))) or NO_LABELS


def names_in(label: str) -> list[str]:
    """The reverse of `as_list`."""
    return list(filter(None, label.split("|")))


def is_yes(cell: str) -> bool:
    """Whether a cell says yes."""
    return whole(folded(cell)) in _YES


def is_answer(cell: str) -> bool:
    """Whether a cell says yes, no or nothing."""
    return is_blank(cell) or whole(folded(cell)) in _YES | _NO | _UNKNOWN


def from_answers(answers: Mapping[str, str]) -> str:
    """The label of a row, from its cell in each label's column."""
    said = {column: whole(folded(cell)) for column, cell in answers.items()}
    names = (name + "?" * (cell not in _YES) for name, cell in said.items() if cell not in _NO)
    return "|".join(names) or NO_LABELS


def read_lists(labels: Collection[str], data: Data) -> dict[str, list[str]]:
    """The names in each label, if any of the labels is a list. Else nothing.

    A bar, a semicolon or brackets make a list. A comma, a plus, an ampersand or a space may be
    part of a name, so they do only between names that also stand alone, and never within quotes.
    Under the task "multi_label" any comma does, unless bars or semicolons divide the lists.
    """
    if data.task not in ("auto", "multi_label") or data.order:
        return {}
    if data.task == "auto" and are_measurements(labels):  # so text among them is a slip
        return {}
    lists = {label: _marked(label) for label in sorted(labels) if not is_blank(label)}
    alone = {folded(name) for names in lists.values() for name in names}
    whole_names = {name for label in lists for name in _divided(label)[0]}
    has_bars = any(len(_pieces(label.replace(";", "|"), "|")) > 1 for label in lists)

    def joins_known(name: str, mark: str) -> bool:
        pieces = set(map(folded, _pieces(name, mark)))
        return len(pieces) > 1 and pieces <= alone

    for mark in _LOOSE_MARKS:
        names = {name for each in lists.values() for name in each} - whole_names
        joined = {name for name in names if joins_known(name, mark)}
        if data.task == "multi_label" or any(not _DECIMAL.fullmatch(name) for name in joined):
            numbered = {name for name in names if "".join(_pieces(name, mark)).isdecimal()}
            joined |= names if mark == "," and (joined or not has_bars) else numbered
            lists = {
                label: [p for n in each for p in (_pieces(n, mark) if n in joined else [n])]
                for label, each in lists.items()
            }
    if all(len(names) == 1 for names in lists.values()) and data.task == "auto":
        return {}
    usual = usual_spellings(name for names in lists.values() for name in names)
    return {label: [usual[name] for name in names] for label, names in lists.items()}


def _marked(label: str) -> list[str]:
    quoted, others = _divided(label)
    return [*quoted, *others]


def _divided(label: str) -> tuple[list[str], list[str]]:
    """The names that a label has in quotes, and the others that a sure mark sets apart."""
    if inside := _BRACKETS.fullmatch(label):
        label = next(each for each in inside.groups() if each is not None)
        label = re.sub(r"""(?<=['"])\s+(?=['"])""", ",", label)  # as numpy prints a list
        label = re.sub(r"""np\.str_\(('.*?'|".*?")\)""", r"\1", label)
    quoted = ["".join(groups).strip() for groups in _IN_QUOTES.findall(label)]
    marks = "[,;|]" if inside or quoted else "[;|]"
    return quoted, _pieces(re.sub(marks, "|", _IN_QUOTES.sub("", label)), "|")


def _pieces(text: str, mark: str) -> list[str]:
    return [piece.strip() for piece in text.split(mark) if piece.strip()]
