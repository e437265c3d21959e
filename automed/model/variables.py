"""Clinical variables: from the cells of a table to columns that a classifier can use."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from automed.arrays import Array
from automed.data.cases import Case
from automed.data.sources.names import folded
from automed.errors import AutomedError, suggestion
from automed.numerals import is_gap, is_number, mark_beside_commas, read_numbers

_LEAST_SHARE_OF_NUMBERS = 0.8
_MOST_CATEGORIES = 50
_FURTHEST = 6.0
"""Standard deviations, so that a slip of the pen cannot swamp the other columns."""


@dataclass(frozen=True)
class Variable:
    """How one column is encoded: as a standardised number, or as a flag for each category."""

    name: str
    categories: list[str] | None = None
    """None for a number. A category that is not among them counts as a gap."""
    median: float = 0.0
    """What stands in for a gap among numbers."""
    scale: float = 1.0
    flags_gaps: bool = False
    """Whether the training cases had gaps among their numbers, which a further column marks."""
    decimal: str | None = None
    """The training cases' decimal mark, which settles a doubtful comma as in "3,125"."""

    @classmethod
    def fit(cls, name: str, cases: Sequence[Case]) -> "Variable":
        """The encoding that some training cases call for."""
        known = [cell for cell in cells_of(name, cases) if not is_gap(cell)]
        if _share_of_numbers(known) < 1:
            common = Counter(map(folded, known)).most_common(_MOST_CATEGORIES)
            return cls(name, sorted(category for category, count in common if count > 1))
        numbers = cls(name).codes(cases)
        median, spread = float(np.nanmedian(numbers)), float(np.nanstd(numbers))
        return cls(
            name, None, median, spread or 1.0, len(known) < len(cases), mark_beside_commas(known)
        )

    def codes(self, cases: Sequence[Case]) -> Array:
        """Each case's number, or its category's place among the `categories`. NaN is a gap."""
        cells = cells_of(self.name, cases)
        if self.categories is None:
            paths = [case.path for case in cases]
            column = f'The variable "{self.name}"'
            return np.array(read_numbers(cells, column, paths, usual=self.decimal))
        places = {category: place for place, category in enumerate(self.categories)}
        return np.array([places.get(folded(cell), np.nan) for cell in cells], float)

    def forward(self, codes: Tensor) -> Tensor:
        """Cases × its columns, from cases × 1 codes."""
        if self.categories is not None:
            return (codes == torch.arange(max(len(self.categories), 1))).float()
        gaps = codes.isnan()
        numbers = torch.where(gaps, 0.0, (codes - self.median) / self.scale)
        columns = [numbers.clamp(-_FURTHEST, _FURTHEST), *[gaps.float()] * self.flags_gaps]
        return torch.cat(columns, dim=1)


def check_variable(name: str, cases: Sequence[Case]) -> None:
    """Refuse a column that is missing, or is one of numbers with a cell that cannot be read."""
    known = [cell for cell in cells_of(name, cases) if not is_gap(cell)]
    if _share_of_numbers(known) >= _LEAST_SHARE_OF_NUMBERS:
        Variable(name).codes(cases)


def _share_of_numbers(cells: Sequence[str]) -> float:
    """A scale with lettered steps, as BI-RADS has 4a and 4b, is one of categories."""
    lettered = any(re.fullmatch(r"\d[abc]", folded(cell)) for cell in cells)
    return float(np.mean([is_number(cell) for cell in cells])) if cells and not lettered else 0


def codes_of(variables: Sequence[Variable], cases: Sequence[Case]) -> Tensor:
    """Cases × variables."""
    codes = np.reshape([each.codes(cases) for each in variables], (len(variables), len(cases)))
    return torch.tensor(codes.T, dtype=torch.float32)


def cells_of(name: str, cases: Sequence[Case]) -> list[str]:
    """Each case's value of a variable, whatever the case of the column's name."""
    headings = {column for case in cases for sample in case.samples for column in sample.columns}
    own = [heading for heading in headings if folded(heading) == folded(name)]
    if not own:
        raise AutomedError(
            f'The variable "{name}" is needed, but the data has no such column. '
            + (suggestion(name, headings) if headings else "Give a table of paths that has it.")
        )
    cells = []
    for case in cases:
        written = (sample.columns.get(heading, "") for sample in case.samples for heading in own)
        values = {folded(cell): cell for cell in written if not is_gap(cell)}
        if len(values) > 1:
            raise AutomedError(
                f'The variable "{name}" has several values in the case {case.path}: '
                f"{', '.join(sorted(values.values()))}. Give all its rows the same."
            )
        cells.append(next(iter(values.values()), ""))
    return cells
