"""Clinical variables: from the values that were read to columns that a classifier can use."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from automed.cohort.cases import Case
from automed.cohort.variables import read_variables, trained_reader
from automed.ingest.tables.column_reader import ColumnReader

_MOST_FLAGS = 50
_FURTHEST = 6.0
"""Standard deviations, so that a slip of the pen cannot swamp the other columns."""


@dataclass(frozen=True)
class Variable(ColumnReader):
    """A column's reader with its encoding: a standardised number, or a flag for each category.

    A scale has both, so that a model can learn its trend and also how each step departs from it.
    """

    median: float = 0.0
    """The value that stands in for a gap among numbers or steps."""
    scale: float = 1.0
    flags_gaps: bool = False
    """Whether the training cases had gaps among their numbers, which a further column marks."""
    flagged: list[int] = field(default_factory=list)
    """The places of the categories that have a flag. The others were too rare to learn from."""

    @classmethod
    def fit(cls, reader: ColumnReader, cases: Sequence[Case]) -> "Variable":
        """The encoding that some training cases call for, with the categories that they share."""
        variable = cls(**vars(trained_reader(reader, cases)))
        codes = read_variables([variable], cases).codes[:, 0]
        numbers = codes[~np.isnan(codes)]
        if variable.categories is None:
            variable = replace(variable, flags_gaps=len(numbers) < len(codes))
        else:
            common = Counter(numbers.astype(int).tolist()).most_common(_MOST_FLAGS)
            variable = replace(variable, flagged=sorted(at for at, count in common if count > 1))
            numbers = numbers[numbers < variable.steps]
        if not len(numbers):
            return variable
        scale = float(numbers.std()) or 1.0
        # Rounded, so that among numbers of many digits it is no patient's own.
        median = round(float(np.median(numbers)), 2 - math.ceil(math.log10(scale)))
        return replace(variable, median=median, scale=scale)

    def forward(self, codes: Tensor) -> Tensor:
        """Cases × its columns, from cases × 1 codes."""
        numbers = ((codes - self.median) / self.scale).clamp(-_FURTHEST, _FURTHEST)
        if self.categories is None:
            gaps = codes.isnan()
            columns = [torch.where(gaps, 0.0, numbers), *[gaps.float()] * self.flags_gaps]
        else:
            trend = [torch.where(codes < self.steps, numbers, 0.0)] if self.steps else []
            columns = [*trend, (codes == codes.new_tensor(self.flagged or [-1])).float()]
        return torch.cat(columns, dim=1)


def encode(variables: Sequence[Variable], codes: Tensor) -> Tensor:
    """Cases × all the variables' columns, from cases × variables of codes."""
    return torch.cat([each.forward(codes[:, at : at + 1]) for at, each in enumerate(variables)], 1)


def codes_of(variables: Sequence[Variable], cases: Sequence[Case]) -> Tensor:
    """Cases × variables, for cases of the study that the variables were fitted in.

    Its table has been checked, so all that can fail is a category that too few training cases
    had. That counts as a gap, because a run must score every test case.
    """
    return torch.tensor(read_variables(variables, cases).codes, dtype=torch.float32)
