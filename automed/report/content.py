"""What a report is made from. It holds no path of an image and no patient id that gets shown."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from automed.arrays import Array
from automed.plugin.exhibits import Exhibit
from automed.recipe.schema import Recipe
from automed.targets.base import Predictions


@dataclass(frozen=True)
class Case:
    """One test row to look at."""

    row: int
    label: str
    predicted: str
    confidence: float
    picture: Array | None = None
    heat: Array | None = None


@dataclass(frozen=True)
class Content:
    """A run's report has the recipes. An evaluation's has the model's description instead."""

    results: dict[str, Any]
    predictions: Predictions
    recipe: Recipe | None = None
    fitted: Recipe | None = None
    """The recipe that gave the model: after a search, the winner."""
    exhibits: Mapping[str, Sequence[Exhibit]] = field(default_factory=dict)
    """By variant, with the recipe's own under the empty name."""
    trials: pa.Table | None = None
    model: Mapping[str, Any] | None = None
    finding_rows: Sequence[Sequence[int]] = ()
    cases: Sequence[Case] = ()
    pictures: bool = False
