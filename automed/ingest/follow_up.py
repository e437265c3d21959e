"""From a table's times, events and dates to the labels of the task "survival"."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime

from dateutil import parser
from dateutil.relativedelta import relativedelta

from automed.errors import AutomedError
from automed.ingest.label_lists import is_answer, is_yes
from automed.ingest.labels import renamer
from automed.ingest.manifest import Manifest, Reason, Sample
from automed.ingest.spelling import cell_key, plain, whole, words
from automed.ingest.tables.column_reader import are_dates
from automed.ingest.wording import as_setting, counted
from automed.recipe.data import Data
from automed.targets.spelling import as_label, time_and_event
from automed.text.numerals import is_gap, is_number, with_unit
from automed.text.units import split_heading, unit_named

_EVENT = (
    r"(the )?event|dead|deceased|died|deaths?|expired|fail(ed|ure)|relapsed?|recur(red|rence)"
    r"|progress(ed|ion)|(dead|died) (of|with) (disease|cancer|tumou?r)|dod|recurred progressed"
)
_CENSORED = (
    rf"censored|alive( with(out)? \w+)?|living|surviv(ed|or)|lost( to follow ?up)?|ltfu|ned|awd"
    rf"|(no|not|non) ({_EVENT})|\w+ ?free"
)
_YES_IS_CENSORED = re.compile(r"(is )?(censored|alive|living|survived|survivor|event free)")
_YES_IS_UNCLEAR = re.compile(r"\bcens|\b(alive|living|surviv(ed|or)|free|[01])\b|^(\w+ )?survival$")
_NO_ANSWER = re.compile(r"pos(itive)?|neg(ative)?|unk(nown)?|not known|missing")
TIME_TO = re.compile(r"(time|days|weeks|months|years) (to|until) ")
"""Begins the heading of a column that says when an event came, and is blank if it did not."""
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d\d)(\d\d)?")
_MID_MONTH = datetime(2000, 1, 15)
_ADVICE = "Write them all as in 2021-03-31."


def means_event(cell: str, heading: str) -> bool | None:
    """Whether a cell of a column of events says that there was one. None if that is in doubt."""
    if re.fullmatch(_EVENT, said := words(cell)) or re.fullmatch(_CENSORED, said):
        return not re.fullmatch(_CENSORED, said)
    is_inverse = bool(_YES_IS_CENSORED.fullmatch(words(heading)))
    if not is_answer(cell) or (_YES_IS_UNCLEAR.search(words(heading)) and not is_inverse):
        return None
    return None if _NO_ANSWER.fullmatch(said) else is_yes(cell) != is_inverse


def with_follow_up(manifest: Manifest, remembered: Collection[str]) -> Manifest:
    """The samples with their times and events as labels, and no longer as columns."""
    data = manifest.data
    if not data.event_column:
        return manifest
    codes = {whole(sample.row.cell(data.event_column) or "") for sample in manifest.samples}
    named = {cell_key(code) for code, meant in data.labels.items() if meant and code != "*"}
    if "labels" in remembered and len(codes) > 1 and not named <= set(map(cell_key, codes)):
        data = data.model_copy(update={"labels": {}})  # this hospital has other codes
    columns = [name for name in (data.event_column, data.start_column) if name]
    own = set(map(plain, (*columns, *data.columns_for("label"))))
    cells = [c for s in manifest.samples for c in (s.label, *map(s.row.cell, columns)) if c]
    reader = _Reader(data, _read_dates(cells if data.start_column else ()))
    kept, dropped = list[Sample](), list[Sample]()
    for sample in manifest.samples:
        others = {n: c for n, c in sample.columns.items() if plain(n) not in own}
        sample, label = replace(sample, columns=others), None
        try:
            label = reader.label(sample)
        except AutomedError as error:  # which matters only if data.where keeps the row
            sample = replace(sample, row=replace(sample.row, fault=sample.row.fault or str(error)))
        (dropped if label == "" else kept).append(replace(sample, label=label or sample.label))
    for name in data.variables:
        if plain(name) in own or (not remembered and _tells_the_event(name, kept)):
            raise AutomedError(f'data.variables names "{name}", a part of the label. Leave it out.')
    if dropped:
        manifest = manifest.noting(f"data.labels drops {counted(len(dropped), 'image')}.")
    left_out = [*manifest.left_out, *(replace(s, excluded=Reason.DROPPED_LABEL) for s in dropped)]
    return replace(manifest, samples=kept, left_out=left_out, applied=[*manifest.applied, "labels"])


def _tells_the_event(column: str, samples: Sequence[Sample]) -> bool:
    """Whether a column has two values that go with the event, or is blank just without it."""
    cells = [sample.row.cell(column) or "" for sample in samples]
    events = [time_and_event(sample.label)[1] for sample in samples]
    return len(set(events)) == 2 and any(
        len(set(own)) == len(set(zip(own, events, strict=True))) == 2
        for own in (list(map(cell_key, cells)), list(map(is_gap, cells)))
    )


@dataclass(frozen=True)
class _Reader:
    data: Data
    dates: Mapping[str, date]

    def label(self, sample: Sample) -> str:
        """The label of a sample's row. It is empty if data.labels drops it."""
        heading, rename = self.data.event_column or "", renamer(self.data.labels)
        cell, time = sample.row.cell(heading) or "", sample.label
        is_event: bool | None
        if self.dates.keys() & {cell} or self.says_when:
            if _NO_ANSWER.fullmatch(words(cell)):
                raise self._blank(sample, heading)
            is_event = not is_gap(cell)
            time = cell if is_event else time
        elif (meant := rename("" if is_gap(cell) else whole(cell))) is False:
            return ""
        elif not meant:
            raise self._blank(sample, heading)
        elif (is_event := means_event(str(meant), heading)) is None:
            raise _unclear(sample, heading, cell)
        start = sample.row.cell(self.data.start_column) if self.data.start_column else "0"
        if is_gap(time) or is_gap(start or ""):
            if rename("") is False:
                return ""
            raise self._blank(sample, self.data.start_column if not is_gap(time) else None)
        if self.data.start_column:
            return as_label(f"{self._days(sample, start or '', time)} days", is_event)
        return as_label(with_unit(time, _unit_of(heading if time is cell else self.time)), is_event)

    @property
    def time(self) -> str:
        """The heading of the times."""
        return next(iter(self.data.columns_for("label")), "")

    @property
    def says_when(self) -> bool:
        """Whether the column of events holds their times or dates, and is blank for none."""
        heading = words(self.data.event_column or "")
        return bool(TIME_TO.match(heading) or (self.dates and re.search(r"date|\bdod\b", heading)))

    def _days(self, sample: Sample, start: str, end: str) -> int:
        if unread := [cell for cell in (start, end) if cell not in self.dates]:
            raise AutomedError(f'{sample.row}: "{unread[0]}" is no date. Write it as 2021-03-31.')
        if (days := (self.dates[end] - self.dates[start]).days) < 0:
            raise AutomedError(
                f"{sample.row}: the follow-up ends on {end}, before its start on {start}. Correct "
                "the dates."
            )
        return days

    def _blank(self, sample: Sample, column: str | None) -> AutomedError:
        cell = sample.row.cell(column or self.time)
        written = f' but "{cell}"' if cell else ""
        return AutomedError(
            f'{sample.row} has nothing in the column "{column or self.time}"{written}. A patient '
            "without the event needs the time of their last contact, since leaving them out biases "
            'the model. Drop rows that are truly unknown with data.labels = { "" = false }.'
        )


def _unclear(sample: Sample, heading: str, cell: str) -> AutomedError:
    """One word can be explained by itself. A code cannot: beside 2, 1 may be either."""
    if is_answer(cell) or is_number(cell):
        meanings = as_setting("labels", {"VALUE": "event", "*": "censored"})
        advice = f"Name the value that does, as in {meanings}."
    else:
        censored, event = (as_setting("labels", {cell: each}) for each in ("censored", "event"))
        advice = (
            f"If it does not, set {censored}. If it does, set {event}. To learn the column as "
            f"classes, set {as_setting('task', 'classes')} and "
            f"{as_setting('label_column', heading)}."
        )
    return AutomedError(
        f'{sample.row}: it is unclear whether "{cell}" in the column "{heading}" means that the '
        f"event happened. {advice}"
    )


def _unit_of(heading: str) -> str | None:
    found = re.search(r"\b(days|weeks|months|years)\b", words(heading))
    return split_heading(heading)[1] or (found and unit_named(found[1]))


def _read_dates(cells: Iterable[str]) -> dict[str, date]:
    """The cells that are dates. Together they must show whether the day or the month is first."""
    written = sorted(cell for cell in set(cells) if are_dates([cell]))
    short = {cell: found for cell in written if (found := _YEAR_LAST.match(cell))}
    days_first = any(int(each[1]) > 12 or each[2] == "." for each in short.values())
    if short and days_first == any(int(each[3]) > 12 for each in short.values()):
        raise AutomedError(
            f'The dates, such as "{min(short)}", leave it in doubt whether the day or the month '
            f"comes first. {_ADVICE}"
        )
    this_year = date.today().year
    if short and all(_may_begin_with_the_year(each, this_year) for each in short.values()):
        raise AutomedError(
            f'The dates, such as "{min(short)}", leave it in doubt whether the year comes first '
            f"or last. {_ADVICE}"
        )
    if short and (others := [cell for cell in written if re.match(r"\d{4}-", cell)]):
        raise AutomedError(
            f'The dates are written both as "{min(short)}" and as "{others[0]}". A spreadsheet '
            f"does that when it has swapped the day and the month of some. {_ADVICE}"
        )
    dates = {}
    for cell in written:
        try:
            read = parser.parse(cell, default=_MID_MONTH, dayfirst=days_first and cell in short)
        except parser.ParserError:
            continue
        is_ahead = read.year > this_year and str(read.year) not in cell  # as "65" may be
        dates[cell] = (read - relativedelta(years=100 * is_ahead)).date()
    return dates


def _may_begin_with_the_year(found: re.Match[str], this_year: int) -> bool:
    first, mark, month, last, more = found.groups()
    is_valid = int(first) <= this_year % 100 and int(month) <= 12 and int(last) <= 31
    return is_valid and len(first) == 2 and mark != "." and not more
