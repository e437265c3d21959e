"""Optimizers propose settings. The engine runs, records and resumes the trials."""

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
import pydantic

from automed.plugin.backbone import Backbone
from automed.plugin.component import Component
from automed.plugin.exhibits import Exhibit
from automed.plugin.space import Range, Settings, Space

Metric = Literal[
    "auto",
    "balanced_accuracy",
    "accuracy",
    "auc",
    "mcc",
    "log_loss",
    "average_precision",
    "kappa",
    "mae",
    "rmse",
    "c_index",
    "uno_c",
]


class Proposal(NamedTuple):
    """Settings, with a name for the part of the search that they belong to."""

    settings: Settings
    stage: str = ""


@dataclass(frozen=True)
class Trial:
    """Settings that were proposed, and how they did on development rows."""

    settings: Settings
    status: Literal["done", "failed", "running"] = "done"
    loss: float = math.nan
    """Lower is better. A number only when done, and on the same rows for all trials."""
    log_loss: float = math.nan
    """Cross-entropy after calibration: a steadier guide than accuracy where rows are few."""
    seconds: float = 0.0
    stage: str = ""


class Cost(NamedTuple):
    """Estimated seconds on this machine, in all outer folds, given what is in the cache."""

    trial: float
    """The seconds to try the settings."""
    finish: float
    """The seconds to save, test and report them if they win. Infinite if the model is too slow."""


@dataclass(frozen=True)
class Search:
    """The state of a search. An optimizer keeps none of its own."""

    space: Space
    history: Sequence[Trial]
    rng: np.random.Generator
    """Seeded anew for each proposal."""
    seed: int = 0
    """A seed that all proposals share, for designs that span several."""
    seconds_left: float = math.inf
    cost: Callable[[Settings], Cost] = lambda settings: Cost(0.0, 0.0)
    cases: float = math.inf
    """How many development cases there are: under cross-validation, in the smallest fold."""

    @property
    def done(self) -> list[Trial]:
        """The trials that gave a loss, best first."""
        finished = [trial for trial in self.history if trial.status == "done"]
        return sorted(finished, key=lambda trial: trial.loss)

    def has_tried(self, settings: Settings) -> bool:
        """Whether these settings were proposed before."""
        return any(trial.settings == settings for trial in self.history)


class Optimizer(Component):
    """Proposes what to try next."""

    kind: ClassVar[str] = "optimizer"
    kept_on_change: ClassVar = (
        "trials", "minutes", "metric", "prefer_simple", "ensemble", "images_per_second",
        "space", "combine", "trial", "for_outlines",
    )  # fmt: skip
    searches: ClassVar[bool] = True
    """False only of an optimizer that stands for no search."""
    plans_time: ClassVar[bool] = False
    """Whether it picks its trials by their cost. Cross-validation is then affordable, and so is
    the default even where a trial may train a network."""

    trials: pydantic.PositiveInt | None = None
    """The most trials to run."""
    minutes: pydantic.PositiveFloat | None = None
    """The time for the whole run, downloads aside."""
    metric: Metric = "auto"
    """The metric that judges trials, on development cases. "auto" is the task's own: balanced
    accuracy, mean AUC, kappa, mean absolute error or Harrell's C."""
    prefer_simple: bool = False
    """Let the simpler of two trials that nearly tie win. An ensemble has no winner."""
    ensemble: bool = False
    """In place of one winner, average the trials that do best together."""
    images_per_second: pydantic.NonNegativeFloat = 0
    """With `minutes`, start no trial after which the model might predict more slowly than this on
    this machine."""
    space: Mapping[str, Range] = pydantic.Field(default_factory=dict)
    """Ranges by dotted key."""
    combine: Mapping[str, str] = pydantic.Field(default_factory=dict)
    """For a searched key, a component that can hold several of its choices as its `members`."""
    trial: Mapping[str, Any] = pydantic.Field(default_factory=dict)
    """Settings by dotted key that hold in trials but not in the final fit."""
    for_outlines: tuple[Backbone, ...] = ()
    """With `minutes`, richer backbones for a decoder on patches, from cheap to costly. It takes the
    last that there is time for, and that outlines ten pictures a second on this machine."""

    @abstractmethod
    def propose(self, search: Search) -> Settings | Proposal | None:
        """The next settings to try, or None if there are none until running trials end."""

    def search_space(self) -> Space:
        """The space that its searches are given."""
        space = Space(self.space)
        space.combine = self.combine
        return space

    def most_trials(self) -> int | None:
        """The most trials that there can be. An optimizer that ends by itself says when."""
        return self.trials

    def exhibits(self, search: Search) -> Sequence[Exhibit]:
        """The finished search's exhibits for the report."""
        return ()
