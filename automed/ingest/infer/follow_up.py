"""Finding the columns of a time and an event. Among several outcomes, none is guessed."""

import re
from collections.abc import Iterator, Mapping, Sequence
from operator import gt
from typing import NamedTuple

from automed.errors import AutomedError
from automed.ingest.follow_up import TIME_TO, means_event
from automed.ingest.label_lists import is_answer
from automed.ingest.spelling import place_of, words
from automed.ingest.tables.column_reader import are_dates
from automed.ingest.tables.sheets import Sheet
from automed.ingest.wording import as_setting, counted
from automed.recipe.data import Data
from automed.text.numerals import is_gap, is_number

_OUTCOMES = {
    "death": "os|overall|deaths?|dead|deadstatus|died|deceased|vital|alive|mortality|dod",
    "progression": "pfs|pfi|progression|progressed",
    "recurrence": "dfs|dfi|rfs|disease free|relapsed?|recurrence|recurred",
    "death from the disease": "dss|css|(disease|cancer) specific",
}
_OUTCOME = "|".join(_OUTCOMES.values())
_TIME = "time|futime|days?|weeks?|months?|years?|surv|survival|follow ?up|fu|duration|os|[pdr]fs"
_EVENT = f"events?|status|fustat|outcome|cens(or(ed|ing|ship)?)?|survived|{_OUTCOME}"
_FILLER = (
    "to|of|or|in|at|is|the|last|until|free|contact|patient|indicator|flag|observed|d|y|mo|yrs?"
)
_WORDS = re.compile(rf"(({_TIME}|{_EVENT}|{_FILLER})( |$))+")
_LAST_SEEN = r"\b(last|follow ?up|fu|end|contact|seen|censor\w*)\b"
_START = (
    r"\b(diagnos\w+|dx|baseline|start|entry|enrol\w+|inclusion|randomi\w+|surgery|operation"
    r"|treatment|scan|study|exam\w*|imaging|ct|mri?|pet)\b"
)
_MOST_VALUES = 6


class FollowUpColumns(NamedTuple):
    """The settings that read one outcome."""

    label_column: str
    event_column: str
    start_column: str | None = None

    def __str__(self) -> str:
        return " and ".join(as_setting(key, name) for key, name in self._asdict().items() if name)


def outcomes_in(sheets: Sequence[Sheet], data: Data) -> list[FollowUpColumns]:
    """The times to an event that some tables may hold, as far as the settings allow them."""
    is_asked = data.task == "survival" or bool(data.event_column)
    classes = (n for n in data.labels.values() if n and means_event(str(n), "") is None)
    if data.task not in ("auto", "survival") or (
        not is_asked and (data.positive or data.order or any(classes))
    ):
        return []
    columns = _columns(sheets)
    variables = [name for name in data.variables if name != data.event_column]
    header = [name for name in columns if not place_of(name, variables)]

    def named(role: str) -> list[str]:
        return [header[at] for name in data.columns_for(role) for at in place_of(name, header)]

    known = {name: [cell for cell in columns[name] if not is_gap(cell)] for name in header}
    dates = [name for name in header if known[name] and are_dates(known[name])]
    events = named("event") or [n for n in header if n not in dates and _are_events(n, known[n])]
    times = [n for n in header if n not in (*dates, *events) and _are_times(n, known[n])]
    ends = [name for name in dates if re.search(_LAST_SEEN, words(name))]
    if (labels := named("label")) and labels[0] not in events:
        is_meant = is_asked or labels[0] in (*times, *dates)
        others = [n for n in times if n not in labels and _says_when(n, columns[n])]
        times = [*(n for n in labels if is_meant and n not in dates), *others]
        ends = [name for name in labels if name in dates]
    starts = named("start") or [
        n for n in dates if re.search(_START, words(n)) and n not in (*ends, *events)
    ]
    whens = [n for n in (*times, *dates) if n not in ends and _says_when(n, columns[n])]
    whens = [] if data.event_column else [name for name in whens if name not in labels]

    def paired(lasts: Sequence[str], own: Sequence[str]) -> Iterator[tuple[str, str]]:
        flags = [n for n in events if not any(_are_twins(n, w, columns) for w in own)]
        for last in (name for name in lasts if name not in own):
            possible = [n for n in (*flags, *own) if len({*_outcome(n), *_outcome(last)}) < 2]
            possible = [n for n in possible if is_asked or not _are_vague(last, n, known[n])]
            same = [name for name in possible if _outcome(name) == _outcome(last) != set()]
            yield from ((last, event) for event in same or possible)

    timed = [FollowUpColumns(*each) for each in paired(times, [n for n in whens if n in times])]
    timed = timed or [FollowUpColumns(*each) for each in paired(times, [])]
    dated = paired(ends, [name for name in whens if name in dates])
    found = timed * (not data.start_column) or [
        FollowUpColumns(*each, start) for each in dated for start in starts
    ]
    return [
        each
        for each in found
        if not labels or labels[0] in each or _are_twins(labels[0], each.event_column, columns)
    ]


def as_survival(outcomes: Sequence[FollowUpColumns], data: Data, sheets: Sequence[Sheet]) -> Data:
    """The settings with the one outcome's columns."""
    if outcomes[1:]:
        raise AutomedError(
            f"The data has several times to an event. Set {'; or '.join(map(str, outcomes[:6]))}."
        )
    columns, when = _columns(sheets), outcomes[0].event_column
    for flag in (name for name in columns if _are_twins(name, when, columns)):
        if lacking := sum(map(gt, _events(flag, columns), _filled(columns[when]))):
            raise AutomedError(
                f'"{when}" is blank in {counted(lacking, "row")} where "{flag}" has the event, '
                "which would count as censored. Fill it in, or remove those rows."
            )
    return data.model_copy(update=outcomes[0]._asdict() | {"task": "survival"})


def _columns(sheets: Sequence[Sheet]) -> dict[str, list[str]]:
    columns: dict[str, list[str]] = {}
    for sheet in sheets:
        for at, name in enumerate(sheet.header):
            columns.setdefault(name, []).extend(sheet.column(at))
    return columns


def _outcome(heading: str) -> set[str]:
    found = (n for n, said in _OUTCOMES.items() if re.search(rf"\b({said})\b", words(heading)))
    return set(list(found)[-1:])


def _is_headed(heading: str, kind: str) -> bool:
    """Whether a heading has a word of some kind, and none about anything but an outcome."""
    return bool(_WORDS.fullmatch(words(heading)) and re.search(rf"\b({kind})\b", words(heading)))


def _are_events(heading: str, cells: Sequence[str]) -> bool:
    """A mere "status" or "outcome" counts only if its values say so."""
    values = set(cells)
    if not (_is_headed(heading, _EVENT) and 0 < len(values) <= _MOST_VALUES):
        return False
    is_read = all(means_event(cell, "") is not None for cell in values)
    in_words = {means_event(cell, "") for cell in values if not is_answer(cell)}
    is_shown = values <= set("012") or in_words >= {True, False}  # as "dead" and "alive" show it
    is_vague = words(heading) in ("status", "outcome") and not is_shown
    is_time = _is_headed(heading, _TIME) and not _is_headed(heading, "status|event")
    return is_read or not (is_vague or is_time)


def _are_times(heading: str, cells: Sequence[str]) -> bool:
    is_headed = _is_headed(heading, _TIME) and words(heading) not in ("year", "month", "day")
    return is_headed and 2 * sum(map(is_number, cells)) > len(cells)


def _says_when(heading: str, cells: Sequence[str]) -> bool:
    """Whether a column of times or dates is filled in only for those who had the event."""
    is_headed = TIME_TO.match(words(heading)) or re.search(r"date|\bdod\b", words(heading))
    is_of_event = _outcome(heading) or "event" in words(heading)
    is_apart = not re.search(_LAST_SEEN, words(heading))
    return bool(is_headed and is_of_event and is_apart) and any(map(is_gap, cells))


def _are_twins(flag: str, when: str, columns: Mapping[str, Sequence[str]]) -> bool:
    """Whether one column flags the events whose times or dates another holds."""
    if flag == when or not (_is_headed(flag, _EVENT) and _says_when(when, columns[when])):
        return False
    events, filled = _events(flag, columns), _filled(columns[when])
    is_alike = len({*_outcome(flag), *_outcome(when)}) < 2 and len(events) == len(filled)
    return is_alike and any(filled) and not any(map(gt, filled, events))


def _are_vague(time: str, event: str, cells: Sequence[str]) -> bool:
    """Whether two columns may as well be about something else, as "weeks" and "status" may."""
    is_bare = re.fullmatch(
        "(days|weeks|months|years|duration) (status|outcome)", words(f"{time} {event}")
    )
    return bool(is_bare) and all(map(is_answer, cells))


def _events(flag: str, columns: Mapping[str, Sequence[str]]) -> list[bool]:
    return [bool(means_event(cell, flag)) and not is_gap(cell) for cell in columns[flag]]


def _filled(cells: Sequence[str]) -> list[bool]:
    return [not is_gap(cell) for cell in cells]
