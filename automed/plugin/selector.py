"""Selectors choose which features the classifier sees."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from automed.arrays import Array
from automed.plugin.component import Component
from automed.plugin.exhibits import Exhibit
from automed.plugin.task import Task


@dataclass(frozen=True)
class Selection:
    """The numbers of the columns to keep."""

    columns: Array
    exhibits: Sequence[Exhibit] = ()


class Selector(Component):
    """Chooses columns of the features."""

    kind: ClassVar[str] = "selector"
    keeps_all: ClassVar[bool] = False
    """True only of a selector that selects nothing away."""
    regresses: ClassVar[bool] = False
    """Whether it also takes `numeric` tasks. If not, it is given two-class tasks in their place,
    and what it selects for any of them is kept."""
    in_folds: ClassVar[bool] = True
    """The engine selects anew inside each fold. Unset it if that costs too much: the selector then
    gets the train rows alone, and development scores come from the validation rows."""

    @abstractmethod
    def select(self, task: Task) -> Selection:
        """Choose at least one column."""
