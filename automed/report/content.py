"""A report's content. It holds no path of an image and no patient id that gets shown."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from automed.arrays import Array
from automed.evaluation.results import Results
from automed.plugin.component import Component
from automed.plugin.exhibits import Exhibit
from automed.recipe.schema import Recipe
from automed.targets.predictions import Predictions


@dataclass(frozen=True)
class Example:
    """One test case to look at."""

    row: int
    verdict: str
    """The case's truth and the model's answer, in a few words."""
    key_image: str
    """The image or slice that spoke most for the answer, if the case has several."""
    picture: Array | None = None
    heat: Array | None = None
    outline: Array | None = None
    """The model's outline, over the picture, if it draws one."""
    truth: Array | None = None
    """The true outline, where that is the answer."""

    @property
    def caption(self) -> str:
        """The case in a sentence."""
        where = f", above all for {self.key_image}" * bool(self.key_image)
        return f"Row {self.row}: {self.verdict}{where}."


@dataclass(frozen=True)
class TrainingRecord:
    """How a run made its model."""

    recipe: Recipe
    fitted: Recipe
    """The recipe that gave the saved model: after a search, the winner."""
    exhibits: Mapping[str, Sequence[Exhibit]]
    """By variant, with the recipe's own under the empty name."""
    trials: pa.Table | None


@dataclass(frozen=True)
class ExternalModel:
    """A model that was made elsewhere."""

    about: Mapping[str, Any]
    """The model's own description."""
    components: Sequence[Component]
    """The model's backbones, and its decoder or each member's classifier and any pooling."""


@dataclass(frozen=True)
class Content:
    """All that a report shows."""

    results: Results
    predictions: Predictions
    origin: TrainingRecord | ExternalModel
    finding_rows: Sequence[Sequence[int]]
    mistakes: Sequence[Example]
    successes: Sequence[Example]
    doubted: Sequence[Example]
    """The first of the cases whose labels are worth another look."""
    pools: bool
    """Whether a case may have several images or slices."""
    volumes: bool
    pictures: bool
