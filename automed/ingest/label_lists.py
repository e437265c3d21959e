"""Several labels to an image, brought to one spelling: "Edema|Mass", with "Mass?" if unknown."""

from collections.abc import Iterable, Mapping

from automed.ingest.spelling import folded, is_blank, whole

NO_LABELS = "|"
"""An empty list, while it must still be told from a blank cell."""
_YES = {"1", "true", "yes", "y", "positive", "pos", "present", "+"}
_NO = {"0", "false", "no", "n", "negative", "neg", "absent"}
_UNKNOWN = {"unknown"}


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
