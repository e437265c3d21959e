"""Finding the column of a table that holds the labels. It is never guessed among several."""

import json
import re
from collections.abc import Sequence

from automed.errors import AutomedError
from automed.ingest.infer import headings
from automed.ingest.infer.follow_up import FollowUpColumns
from automed.ingest.infer.headings import describes_the_setting, named_as_labels, names_ids, rank
from automed.ingest.infer.joins import numbers_the_rows
from automed.ingest.label_lists import is_answer, is_yes
from automed.ingest.plan import Table
from automed.ingest.spelling import folded, whole, words
from automed.ingest.wording import as_setting, quoted
from automed.recipe.data import Data
from automed.text.numerals import is_number

_MOST_CLASSES = 100
_MOST_CLASSES_UNHEADED = 5
_LOOSE_NAME = 3  # the rank of "grade" and "outcome", which may as well describe the patient
_EVENT = re.compile(
    r"\b(event|status|dead|death|died|deceased|censor\w*|outcome|relapse|recurrence)\b"
)
_TIME = re.compile(r"\b(time|days|months|survival|follow ?up|fu|os|pfs|dfs)\b")
_RISK_FACTOR = re.compile(r"\b(smok\w+|menopaus\w+|pregnan\w+|alcohol|history|contrast)\b")
_FLAGS = {"1", "true", "yes", "0", "false", "no", "-1"}


def sure_labels(table: Table, data: Data) -> tuple[int, ...]:
    """The column that the recipe or its own name marks as the labels, or else one-hot columns."""
    sheet, header = table.sheet, table.sheet.header
    if data.label_column:
        places = headings.named_places("label", sheet, data)
        return tuple(places) if len(places) == len(data.columns_for("label")) else ()
    ranks = headings.ranked("label", sheet, _free(table))
    if any(name.casefold() == "x" for name in header):  # then "y" is a coordinate
        ranks = {at: r for at, r in ranks.items() if header[at].casefold() != "y"}
    if varied := {at for at in ranks if len(_classes(table, at)) > 1}:
        ranks = {at: r for at, r in ranks.items() if at in varied or r == 0}
    possible = possible_labels(table)
    if ranks:
        best = min(ranks, key=ranks.__getitem__)
        is_loose = ranks[best] == _LOOSE_NAME
        plausible = (at for at in possible if is_loose or named_as_labels(header[at]))
        rivals = {*ranks, *plausible} - {best}
        if ranks[best] == 0:  # a column that is called "label" is no guess
            rivals = {at for at in rivals if ranks.get(at) == 0}
        others = [at for at in rivals if not same_classes(sheet.column(best), sheet.column(at))]
        if others:
            raise headings.several_columns("label", sorted([best, *others]), sheet)
        if ranks[best]:
            _check_is_no_event(table, best)
        return (best,)
    runs = _one_hot_runs(table)
    if len(runs) == 1 and (len(runs[0]) > 2 or set(possible) <= set(runs[0])):
        return runs[0]
    if sheet.headless and len(possible) == 1:  # a bare list exists to give its labels
        return tuple(at for at in possible if len(_classes(table, at)) <= _MOST_CLASSES_UNHEADED)
    return ()


def plainly_labels(heading: str) -> bool:
    """Whether a heading means labels, and not a trait of the patient as a grade may."""
    return rank("label", heading) in range(_LOOSE_NAME)


def likely_labels(table: Table) -> int | None:
    """Where nothing else gives labels, the column that alone could. Several are refused."""
    possible, header = possible_labels(table), table.sheet.header
    if not possible:
        return None
    _check_is_no_event(table, possible[0])
    if possible[1:] or measurements(table) or _RISK_FACTOR.search(words(header[possible[0]])):
        raise no_sure_labels(table)
    return possible[0]


def measurements(table: Table) -> list[int]:
    """The columns without a role that hold numbers which could be predicted."""
    sheet, classes = table.sheet, possible_labels(table)
    return [
        at
        for at in _free(table)
        if at not in classes
        and not (describes_the_setting(name := sheet.header[at]) or names_ids(name) or name == "y")
        and len(values := sheet.values(at)) > 1
        and 2 * sum(map(is_number, values)) > len(values)
        and not numbers_the_rows(values)
    ]


def _check_is_no_event(table: Table, at: int) -> None:
    """Whether an event was seen depends on how long a patient was followed, so it is no class."""
    sheet = table.sheet
    times = [
        sheet.header[other]
        for other in _free(table)
        if other != at
        and _TIME.search(words(sheet.header[other]))
        and all(map(is_number, sheet.values(other)))
    ]
    if times and _EVENT.search(words(sheet.header[at])) and len(_classes(table, at)) == 2:
        raise AutomedError(
            f'{sheet} has a time, "{times[0]}", beside an event, "{sheet.header[at]}". Either '
            "column alone ignores that some patients were followed for longer. To learn both, set "
            f"{FollowUpColumns(times[0], sheet.header[at])}. To learn classes all the same, set "
            f'{as_setting("label_column", sheet.header[at])} and data.task = "classes".'
        )


def possible_labels(table: Table) -> list[int]:
    """The columns without a role whose values could be classes: a few, which repeat."""
    header, rows = table.sheet.header, len(table.sheet.rows)
    return [
        at
        for at in _free(table)
        if not describes_the_setting(header[at])
        and (named_as_labels(header[at]) or not names_ids(header[at]))
        and header[at].casefold() != "y"
        and len(classes := _classes(table, at)) <= min(_MOST_CLASSES, max(2, rows / 2))
        and (len(classes) > 1 or (classes == {"1"} and "" in table.sheet.column(at)))
        and not any(re.fullmatch(r"-?\d+[.,]\d{2,}", name) for name in classes)
    ]


def same_classes(one: Sequence[str], other: Sequence[str]) -> bool:
    """Whether two sets of labels divide the rows alike, as a class's name and its number do."""
    pairs = {(folded(a), folded(b)) for a, b in set(zip(one, other, strict=True))}
    return len(pairs) == len({a for a, _ in pairs}) == len({b for _, b in pairs})


def no_sure_labels(table: Table, advice: str = "") -> AutomedError:
    """The refusal of a table whose labels cannot be told."""
    sheet = table.sheet
    names = [sheet.header[at] for at in sorted([*possible_labels(table), *measurements(table)])]
    flags = _flags(table)
    if any(sum(is_yes(cells[at]) for at in flags) > 1 for _, cells in sheet.rows):
        listed = json.dumps([sheet.header[at] for at in flags], ensure_ascii=False)
        doubtful = not all(is_answer(cell) for at in flags for cell in _classes(table, at))
        return AutomedError(
            f"{sheet} has a column for each of several labels. To learn them all, set "
            f"data.label_column = {listed}"
            + ', with data.labels = { "-1" = false } to leave -1 unknown' * doubtful
            + f". To learn one, name that column alone.{advice}"
        )
    if names:
        return AutomedError(
            f"{sheet} names the images, and its labels could be in {quoted(names)}. "
            f"{headings.choose_among('label', names)}{advice}"
        )
    columns = "It has no header, so its" if sheet.headless else "Its"
    return AutomedError(
        f"{sheet} has no column that is plainly one of labels. Name it with data.label_column."
        f"{advice} {columns} columns are {quoted(sheet.header)}."
    )


def _free(table: Table) -> list[int]:
    sheet, taken = table.sheet, {*table.taken, *table.variables, table.case}
    return [at for at in range(len(sheet.header)) if at not in taken and not sheet.is_unnamed(at)]


def _classes(table: Table, at: int) -> set[str]:
    return {whole(folded(cell)) for cell in table.sheet.values(at)}


def _flags(table: Table) -> list[int]:
    header = table.sheet.header
    return [
        at
        for at in _free(table)
        if set() < _classes(table, at) <= _FLAGS
        and header[at].casefold() not in ("sex", "gender", "fold")
    ]


def _one_hot_runs(table: Table) -> list[tuple[int, ...]]:
    """Neighbouring columns of 0 and 1 of which exactly one is 1 in each row."""
    flags = [at for at in _flags(table) if "-1" not in _classes(table, at)]
    marked = {
        at: {n for n, cell in enumerate(table.sheet.column(at)) if is_yes(cell)} for at in flags
    }
    used = [at for at in flags if marked[at]]
    runs: list[tuple[int, ...]] = []
    rows = len(table.sheet.rows)
    for start in range(len(used)):
        seen: set[int] = set()
        run = []
        for at in used[start:]:
            if seen & marked[at]:
                break
            seen |= marked[at]
            run.append(at)
        nearly = len(run) > 2 and len(seen) >= 0.9 * rows  # the rest then have blank labels
        part_of_last = bool(runs) and set(run) <= set(runs[-1])
        if len(run) > 1 and (len(seen) == rows or nearly) and not part_of_last:
            runs.append(tuple(run))
    return runs
