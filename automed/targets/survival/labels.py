"""A time to an event as a label: "event at 638 days", or "censored at 421 days"."""

import re
from collections.abc import Collection

from automed.text.numerals import is_number

_LABEL = re.compile(r"(event|censored) at (.+)", re.IGNORECASE)
_MOST_GRADES = 10
"""Fewer distinct numbers, some with a plus, may be grades such as "2+"."""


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
