"""The tasks, and which of them some labels or a stored description call for."""

from collections.abc import Mapping, Sequence
from typing import Any

from automed.recipe.data import Data
from automed.targets.base import Target
from automed.targets.classes.target import Classes

TASKS: dict[str, type[Target]] = {each.task: each for each in (Classes,)}


def target_of(labels: Sequence[str], data: Data) -> Target:
    """The target of a data set's labels."""
    return Classes.of(labels, data)


def read_target(description: Mapping[str, Any]) -> Target:
    """The target that a results.json or a model.json describes."""
    return TASKS[description["task"]].read(description)
