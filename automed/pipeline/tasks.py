"""The tasks that selectors and classifiers are given: a target's problems, on rows with folds."""

from dataclasses import dataclass

import numpy as np

from automed.arrays import Array
from automed.encoders.embedding import rows_of
from automed.plugin.task import Fold, Task
from automed.targets.problems import Problem


@dataclass(frozen=True)
class Rows:
    """The rows of some cases: one for each or, where scores are pooled, one for each image."""

    inputs: Array
    counts: Array
    """How many each case has."""
    folds: list[Fold]
    """The folds of the cases."""
    variables: int = 0

    @property
    def scored(self) -> Array:
        """The cases that the folds score, fold after fold."""
        return np.concatenate([fold.score for fold in self.folds] or [np.empty(0, int)])

    def task(self, problem: Problem, rng: np.random.Generator) -> Task:
        """A task of copies, so that no component can harm the next. Unknown cases stay out."""
        known = np.repeat(problem.known, self.counts)
        place = np.cumsum(known) - 1

        def places(cases: Array) -> Array:
            return place[rows_of(cases[problem.known[cases]], self.counts)]

        folds = (Fold(places(fit), places(score)) for fit, score in self.folds)
        own = problem[np.repeat(np.arange(len(self.counts)), self.counts)[known]]
        return Task(
            features=self.inputs[known],
            labels=own.labels,
            folds=[fold for fold in folds if len(fold.fit) and len(fold.score)],
            rng=rng,
            classes=problem.outputs,
            numeric=problem.numeric,
            variables=self.variables,
            positive=problem.positive,
            follow_up=own.follow_up,
        )

    def spread(self, answers: Array, problem: Problem, otherwise: Array) -> Array:
        """A task's out-of-fold answers, with `otherwise` for the scored rows that it left out."""
        known = [problem.known[score] & problem.known[fit].any() for fit, score in self.folds]
        given = np.repeat(np.concatenate([np.empty(0, bool), *known]), self.counts[self.scored])
        every = np.tile(otherwise.astype(float), (len(given), 1))
        every[given] = answers
        return every


def is_degenerate(task: Task) -> bool:
    """Whether a task's rows, or the rows that one of its folds fits on, are all of one class."""
    fitted = [task.labels, *(task.labels[fold.fit] for fold in task.folds)]
    return not task.numeric and any(len(np.unique(labels)) < 2 for labels in fitted)
