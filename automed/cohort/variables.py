"""Cases' clinical variables: finding their cells, reading them, and saying how they were read."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from automed.arrays import Array
from automed.cohort.cases import Case
from automed.cohort.identifiers import private_cells
from automed.ingest.tables.column_reader import ColumnReader
from automed.ingest.wording import counted, quoted, some
from automed.text.numerals import Unreadable, decimal_mark, is_gap, numeral


class Values(NamedTuple):
    """The values of some cases' variables."""

    codes: Array
    """Cases × variables: a number, or a category's place. NaN is a gap, or was not read."""
    errors: list[str | None]
    """For each case, why it could not be read."""


def cells_of(name: str, cases: Sequence[Case]) -> list[str]:
    """The distinct cells that each case has in a column, case after case."""
    return [cell for case in cases for cell in _own_cells(name, case) or [""]]


def owners_of(name: str, cases: Sequence[Case]) -> list[Case]:
    """The case of each of the cells that `cells_of` gives."""
    return [case for case in cases for _ in cells_of(name, [case])]


def trained_reader(reader: ColumnReader, cases: Sequence[Case]) -> ColumnReader:
    """The reader that a model of some cases keeps. It knows no category of a single patient."""
    private = _private_cells(reader, cases)
    return reader.among(cell for cell in cells_of(reader.name, cases) if cell not in private)


def decimal_mark_of(cases: Sequence[Case]) -> str | None:
    """The decimal mark that the cases' table shows, in any of its columns."""
    return decimal_mark({cell for case in cases for cell in case.samples[0].columns.values()})


def read_variables(
    readers: Sequence[ColumnReader], cases: Sequence[Case], *, new: bool = False
) -> Values:
    """Read the cases of the readers' own table or, if `new`, of another."""
    values = Values(np.full((len(cases), len(readers)), np.nan), [None] * len(cases))
    beside = decimal_mark_of(cases) if new and readers else None
    for column, reader in enumerate(readers):
        read = reader.reading(cells_of(reader.name, cases) if new else None, beside=beside)
        for row, case in enumerate(cases):
            try:
                values.codes[row, column] = _code(read, reader.name, case, needs_row=new)
            except Unreadable as error:
                values.errors[row] = values.errors[row] or str(error)
    return values


def in_words(reader: ColumnReader, cases: Sequence[Case]) -> str:
    """A sentence on how a variable was read, for the terminal."""
    cells, read = Counter(cells_of(reader.name, cases)), reader.reading()
    private, codes = _private_cells(reader, cases), {}
    for cell in cells:
        with suppress(Unreadable):
            codes[cell] = read(cell)
    gaps = [cell for cell, code in codes.items() if math.isnan(code)]
    missing = {*gaps, *private}
    known = {cell: code for cell, code in codes.items() if cell not in missing}
    describe = _numbers_in_words if reader.categories is None else _categories_in_words
    parts = list(describe(reader, known, cells))
    if gaps:
        written = f" ({quoted(sorted(filter(None, gaps)), 4)})" * any(gaps)
        parts.append(f"{sum(cells[cell] for cell in gaps):,} missing{written}")
    if private:
        count = counted(sum(cells[cell] for cell in private), "cell")
        parts.append(f"{count} too rare to keep, and so missing ({quoted(sorted(private), 4)})")
    return f'The variable "{reader.name}" is read as {"; ".join(parts)}.'


def _numbers_in_words(
    reader: ColumnReader, known: dict[str, float], counts: Counter[str]
) -> Iterator[str]:
    unit = f"in {reader.unit}" if reader.unit else "with no unit"
    yield f"numbers {unit}, from {min(known.values()):g} to {max(known.values()):g}"
    found = {cell: parts for cell in known if (parts := numeral(cell))}
    limits = sorted(cell for cell, parts in found.items() if parts.limit)
    converted = sorted(c for c, parts in found.items() if parts.unit not in (None, reader.unit))
    for noun, own in (("a limit", limits), ("another unit", converted)):
        if own:
            count = counted(sum(counts[cell] for cell in own), "cell")
            yield f'{count} with {noun}: "{own[0]}" is {known[own[0]]:g}'
    if reader.decimal == ",":
        yield "decimal commas"


def _categories_in_words(
    reader: ColumnReader, known: dict[str, float], counts: Counter[str]
) -> Iterator[str]:
    spellings: list[dict[str, None]] = [{name: None} for name in reader.categories or ()]
    for cell, place in sorted(known.items()):
        spellings[int(place)][" ".join(cell.casefold().split())] = None
    kept = set(known.values())
    names = [" = ".join(each) for place, each in enumerate(spellings) if place in kept]
    if reader.steps:
        yield f"a scale: {' < '.join(names[: reader.steps])}"
    if others := names[reader.steps :]:
        yield f"{'off the scale' if reader.steps else 'categories'}: {some(others, 12)}"


def _private_cells(reader: ColumnReader, cases: Sequence[Case]) -> set[str]:
    if reader.categories is None:
        return set()
    cells, owners = cells_of(reader.name, cases), owners_of(reader.name, cases)
    return private_cells(reader.name, cells, owners, values=list(map(reader.key, cells)))


def _own_cells(name: str, case: Case) -> list[str]:
    return list(dict.fromkeys(s.columns[name] for s in case.samples if name in s.columns))


def _code(read: Callable[[str], float], name: str, case: Case, *, needs_row: bool) -> float:
    """A blank cell is a gap, but a new case that no table lists was overlooked."""
    cells, codes = _own_cells(name, case), set()
    if needs_row and not cells:
        raise Unreadable(
            f'{case.path} has no row that gives the variable "{name}". Add one to the table.'
        )
    for cell in cells:
        try:
            if not math.isnan(code := read(cell)):
                codes.add(code)
        except Unreadable as cause:
            raise Unreadable(
                f'In the variable "{name}", "{cell}" for {case.path} {cause}, or leave it blank.'
            ) from None
    if len(codes) > 1:
        raise Unreadable(
            f'The variable "{name}" has several values in the case {case.path}: '
            f"{', '.join(sorted(c for c in cells if not is_gap(c)))}. Give all its rows the same."
        )
    return codes.pop() if codes else math.nan
