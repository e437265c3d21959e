"""Labels as text: names, numbers, lists and times to events.

The list "Edema|Mass?" has edema, may have a mass, and has nothing else. A time to an event is
written "event at 638 days" or "censored at 421 days".
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence

from automed.errors import AutomedError
from automed.recipe.data import Data
from automed.text.numerals import Notation, Unreadable, is_number

_IF_NAMES = 'If the labels are only names, set data.task = "classes".'
PRESENT, ABSENT, UNKNOWN = 1, 0, -1
SEPARATOR = "|"
_LABEL = re.compile(r"(event|censored) at (.+)", re.IGNORECASE)
_MOST_GRADES = 10
"""Fewer distinct numbers, some with a plus, may be grades such as "2+"."""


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


def split_list(label: str, names: Container[str] = ()) -> Iterator[tuple[str, int]]:
    """Each name in a list, with its state. `names` are plain ones that may end in "?" too."""
    for item in filter(None, (" ".join(each.split()) for each in label.split(SEPARATOR))):
        if item.endswith("?") and len(item) > 1 and plain(item) not in names:
            yield item[:-1].rstrip(), UNKNOWN
        else:
            yield item, PRESENT


def join_list(states: Iterable[tuple[str, int]]) -> str:
    """The reverse of `split_list`."""
    return SEPARATOR.join(n + "?" * (state == UNKNOWN) for n, state in states if state != ABSENT)


def listed_names(labels: Iterable[str], data: Data) -> Mapping[str, str]:
    """Each label's commonest spelling, by its plain one: those of columns first, then by name."""
    columns: tuple[str, ...] = data.label_column if isinstance(data.label_column, tuple) else ()
    changed = set(map(plain, data.labels))
    kept = {plain(each): each for each in columns if not changed & {plain(each), "*"}}
    counts = Counter(name for label in labels for name, _ in split_list(label, kept))
    usual = {plain(name): name for name in sorted(counts, key=lambda name: (counts[name], name))}
    return kept | dict(sorted(usual.items(), key=lambda pair: pair[1]))


def respelt_list(label: str, names: Mapping[str, str]) -> str:
    """A list with each name once, as `names` spells and orders it. Others are left out."""
    states = {
        plain(name): state for name, state in sorted(split_list(label, names), key=lambda i: i[1])
    }
    return join_list((name, states[key]) for key, name in names.items() if key in states)


def as_label(time: str, is_event: bool) -> str:
    """The label of a time, which may have a unit."""
    return f"{'event' if is_event else 'censored'} at {time}"


def time_and_event(label: str) -> tuple[str, bool]:
    """The reverse of `as_label`. As in print, "421+" is censored and a bare time is an event."""
    if found := _LABEL.fullmatch(label):
        return found[2], found[1].lower() == "event"
    time, marks = re.subn(r"(?<=\w) ?\+(?= |$)", "", label)
    return time, not marks


def are_times_to_events(labels: Collection[str]) -> bool:
    """Whether some distinct labels are plainly such times."""
    if any(_LABEL.fullmatch(each) and is_number(time_and_event(each)[0]) for each in labels):
        return True
    times = [own for own in map(time_and_event, labels) if is_number(own[0])]
    is_mostly_times = len(times) > max(_MOST_GRADES, len(labels) / 2)
    return is_mostly_times and sum(not is_event for _, is_event in times) > 1
