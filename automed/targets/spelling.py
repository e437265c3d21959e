"""Labels as people type them."""

import unicodedata
from collections.abc import Sequence

from automed.errors import AutomedError
from automed.text.numerals import Notation, Unreadable, is_number

_IF_NAMES = 'If the labels are only names, set data.task = "classes".'


def plain(name: str) -> str:
    """A name without its case, spaces and underscores."""
    return "".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def written(number: float) -> str:
    """A number as a label: in full, and without a decimal point if it is whole."""
    return repr(float(number) + 0.0).removesuffix(".0")


def is_bare_number(label: str) -> bool:
    """Whether a label is a number with no letter after it, unlike the grade "4a"."""
    return is_number(label) and label.rstrip()[-1].isdigit()


def measurements(labels: Sequence[str], rows: Sequence[str]) -> list[float]:
    """Labels as numbers, in their commonest unit. Anything else is an error that names its row."""
    for label, row in zip(labels, rows, strict=True):
        if not is_number(label):
            raise AutomedError(
                f'The labels are numbers, but that of {row} is "{label}". Correct it, or drop its '
                f'rows with data.labels = {{ "{label}" = false }}. {_IF_NAMES}'
            )
    notation, values = Notation.of(labels), []
    for label, row in zip(labels, rows, strict=True):
        try:
            values.append(notation.read(label))
        except Unreadable as cause:
            raise AutomedError(
                f'The labels are numbers, but "{label}" for {row} {cause}. {_IF_NAMES}'
            ) from None
    return values
