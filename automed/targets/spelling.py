"""Labels as people type them."""

import unicodedata
from collections.abc import Sequence

from automed.errors import AutomedError
from automed.numerals import is_number, read_numbers

_LARGEST = 1e15
_IF_NAMES = 'If the labels are only names, set data.task = "classes".'


def plain(name: str) -> str:
    """A name without its case, spaces and underscores."""
    return "".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def written(number: float) -> str:
    """A number as a label: in full, and without a decimal point if it is whole."""
    return repr(float(number) + 0.0).removesuffix(".0")


def is_bare_number(label: str) -> bool:
    """Whether it is a number with no letter after it, unlike the grade "4a"."""
    return is_number(label) and label.rstrip()[-1].isdigit()


def measurements(labels: Sequence[str], rows: Sequence[str]) -> list[float]:
    """Labels as numbers. Anything else is an error that names its row."""
    for label, row in zip(labels, rows, strict=True):
        if not is_number(label):
            raise AutomedError(
                f'The labels are numbers, but that of {row} is "{label}". Correct it, or drop its '
                f'rows with data.labels = {{ "{label}" = false }}. {_IF_NAMES}'
            )
    try:
        values = read_numbers(labels, "The column of labels", rows)
    except AutomedError as error:
        raise AutomedError(f"{str(error).replace(', or leave it blank', '')} {_IF_NAMES}") from None
    for label, row, value in zip(labels, rows, values, strict=True):
        if not abs(value) < _LARGEST:
            raise AutomedError(f'The label "{label}" of {row} is too large. Correct it.')
    return values
