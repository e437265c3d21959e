"""How a task's results are put into words, tables and figures, in terms that a report can draw."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from automed.arrays import Array
from automed.recipe.schema import Evaluation
from automed.targets.exhibits import Grid, Matrix, Plot
from automed.targets.part import Part
from automed.targets.predictions import Predictions

Results = Mapping[str, Any]
HEAT = (
    "Beside each image, red to yellow marks {}. It is a rough guide: heat outside the anatomy "
    "hints at a shortcut, but heat inside proves nothing."
)


class Presenter(Part, ABC):
    """A target's words, tables and figures. Stored results are enough for all but the figures."""

    meanings: ClassVar[Mapping[str, str]]
    """The metrics of the main table, each with what it means."""
    noun: ClassVar[str] = ""
    """The noun for one of the target's `classes`."""
    model: ClassVar[str]
    """The model card's name for the model."""
    limits: ClassVar[str]
    """The model card's items on what the answers cannot be trusted for."""
    mistakes_title: ClassVar[str] = "The largest errors"
    successes_title: ClassVar[str] = "Some of the best answers"
    legend: ClassVar[str] = HEAT.format("what swayed the model's answer, either way")
    """How to read the page of scans."""
    disagreement_is: ClassVar[str]
    """The words for the quantity that the target's `disagreement` measures."""
    about_calibration: ClassVar[str] = (
        "A slope under 1 means that the probabilities are too sure, and an intercept under 0 that "
        "they are too high. Perfect calibration gives 1 and 0."
    )

    @property
    def brief(self) -> tuple[str, ...]:
        """The metrics that folds and comparisons show."""
        return self.target.scorer.headline

    @property
    def leading(self) -> tuple[str, ...]:
        """The metrics of the first screen."""
        return self.brief

    @property
    def of_subgroups(self) -> tuple[str, ...]:
        """The metrics that each subgroup gets."""
        return self.brief

    @abstractmethod
    def subject(self) -> str:
        """The words on how the cases are labelled, to follow "We used so many images, "."""

    @abstractmethod
    def tally(self, labels: Array) -> str:
        """A line for the terminal on how some labels were read."""

    @abstractmethod
    def facts(self) -> dict[str, Any]:
        """The model card's facts on what is predicted."""

    @abstractmethod
    def calibration(self, options: Evaluation, folds: int) -> str:
        """The methods' sentences on how raw outputs became answers."""

    def decision_rule(self, calibration: Results) -> str:
        """How `predicted` follows from the outputs. Empty if it is the likeliest."""
        return ""

    def threshold(self, results: Results) -> str | None:
        """The methods' sentence on the threshold, if `calibration` does not state it."""
        return None

    @abstractmethod
    def remark(self, results: Results) -> str:
        """The remark that a reader needs in order to read the scores."""

    def details(self, results: Results) -> list[Grid]:
        """The tables that follow the main one."""
        return []

    def afterword(self, results: Results) -> str | None:
        """The text that follows the subgroups."""
        return None

    def figures(self, predictions: Predictions) -> list[Matrix | Plot]:
        """The figures of the test cases, besides the ROC and calibration curves."""
        return []

    def examples(self, predictions: Predictions) -> tuple[Array, Array]:
        """Rows to look at: the mistakes from the worst down, and a success of each kind."""
        closer, further = np.array_split(self.target.scorer.disagreement(predictions).argsort(), 2)
        return further[::-1], first_of_each(closer, predictions.predicted)

    @abstractmethod
    def verdict(self, predictions: Predictions, row: int) -> str:
        """The truth about one case and the answer, in a few words."""

    def _counts(self, labels: Array) -> str:
        return ", ".join(f"{name} ({count})" for name, count in self.target.counts(labels).items())


def first_of_each(rows: Array, kinds: Array) -> Array:
    """The first of each kind among some rows. `kinds` has a value for every row there is."""
    return rows[np.unique(kinds[rows], return_index=True)[1]]
