"""Running the selector and the classifier on a target's subtargets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from automed.arrays import Array
from automed.cache.keys import key
from automed.cache.workspace import Workspace
from automed.encoders.embedding import rows_of
from automed.errors import AutomedError
from automed.model.head import Head, Solution
from automed.plugin.classifier import Classifier, Fitted
from automed.plugin.exhibits import Exhibit, pack, unpack
from automed.plugin.probabilities import balancing_offsets, fit_temperature
from automed.plugin.selector import Selection, Selector
from automed.plugin.task import Fold, Task
from automed.recipe.schema import Recipe
from automed.targets.subtargets import Subtarget

_VERSION = 2
_SELECTOR_STREAM, _CLASSIFIER_STREAM = 4, 5


@dataclass(frozen=True)
class Rows:
    """The rows of some cases: one for each or, where scores are pooled, one for each image."""

    inputs: Array
    counts: Array
    """The number of rows that each case has."""
    folds: list[Fold]
    """The folds of the cases."""
    variables: int = 0

    @property
    def scored(self) -> Array:
        """The cases that the folds score, fold after fold."""
        return np.concatenate([fold.score for fold in self.folds] or [np.empty(0, int)])

    def task(self, subtarget: Subtarget, rng: np.random.Generator) -> Task:
        """A task of copies, so that no component can harm the next. Unknown cases stay out."""
        known = np.repeat(subtarget.known, self.counts)
        place = np.cumsum(known) - 1

        def places(cases: Array) -> Array:
            return place[rows_of(cases[subtarget.known[cases]], self.counts)]

        folds = (Fold(places(fit), places(score)) for fit, score in self.folds)
        own = subtarget[np.repeat(np.arange(len(self.counts)), self.counts)[known]]
        return Task(
            features=self.inputs[known],
            labels=own.labels,
            folds=[fold for fold in folds if len(fold.fit) and len(fold.score)],
            rng=rng,
            classes=subtarget.outputs,
            numeric=subtarget.numeric,
            variables=self.variables,
            positive=subtarget.positive,
            follow_up=own.follow_up,
        )

    def padded(self, answers: Array, subtarget: Subtarget, otherwise: Array) -> Array:
        """A task's out-of-fold answers, with `otherwise` for the scored rows that it left out."""
        known = [subtarget.known[score] & subtarget.known[fit].any() for fit, score in self.folds]
        given = np.repeat(np.concatenate([np.empty(0, bool), *known]), self.counts[self.scored])
        every = np.tile(otherwise.astype(float), (len(given), 1))
        every[given] = answers
        return every


def _is_degenerate(task: Task) -> bool:
    """Whether a task's rows, or the rows that one of its folds fits on, are all of one class."""
    fitted = [task.labels, *(task.labels[fold.fit] for fold in task.folds)]
    return not task.numeric and any(len(np.unique(labels)) < 2 for labels in fitted)


def select(
    work: Workspace, recipe: Recipe, rows: Rows, subtargets: Sequence[Subtarget]
) -> Selection:
    """The columns that the selector keeps for any of the subtargets."""
    selector, width = recipe.selector, rows.inputs.shape[1]

    def run() -> tuple[Array, list[dict[str, Any]]]:
        chosen = []
        exhibits: list[Exhibit] = []
        for subtarget in subtargets:
            task = rows.task(subtarget, np.random.default_rng([recipe.seed, _SELECTOR_STREAM]))
            if len(subtargets) == 1 or not _is_degenerate(task):
                work.clock.check()
                with work.clock.step("select"):
                    selection = selector.select(task)
                chosen.append(_checked_columns(selector, np.asarray(selection.columns), width))
                exhibits += selection.exhibits
        return np.unique(np.concatenate(chosen or [np.arange(width)])), pack(exhibits)

    name = key(_VERSION, vars(rows), [vars(each) for each in subtargets], recipe.seed, selector)
    columns, exhibits = work.cache.value("selection", name, run)
    return Selection(np.array(columns), unpack(exhibits))


def _checked_columns(selector: Selector, columns: Array, width: int) -> Array:
    if columns.dtype == bool and columns.shape == (width,):
        columns = np.flatnonzero(columns)
    sound = columns.ndim == 1 and columns.size and columns.dtype.kind in "iu"
    if not (sound and columns.min() >= 0 and columns.max() < width):
        raise AutomedError(
            f'The selector "{selector.name}" must give at least one column number, '
            f"each from 0 to {width - 1}."
        )
    return columns.astype(np.int64)


class Solved(NamedTuple):
    """A solution, with its answers and exhibits."""

    solution: Solution
    answers: Tensor | None
    """Out of fold, for the cases that the folds score, if they were wanted."""
    exhibits: list[Exhibit]


def solve(
    head: Head, rows: Rows, subtarget: Subtarget, *, seed: int, out_of_fold: bool, optional: bool
) -> Solved:
    """Fit the head's classifier and, where scores are pooled, what makes probabilities of them.

    Args:
        head: All but its solutions.
        rows: The classifier's inputs.
        subtarget: The labels to learn.
        seed: The recipe's seed.
        out_of_fold: Whether out-of-fold answers are wanted.
        optional: Whether a constant will do where there is too little to learn from, as for one
            rare label among several.
    """
    task, classifier = (
        rows.task(subtarget, np.random.default_rng([seed, _CLASSIFIER_STREAM])),
        head.classifier,
    )
    shares = _shares(task)
    solution = Solution({}, numeric=subtarget.numeric, positive=subtarget.positive)
    if optional and _is_degenerate(task):
        fitted, held_out = Fitted({}), np.tile(shares, (len(task.scored), 1))
        solution = replace(solution, constant=shares.tolist())
    elif out_of_fold or head.pooler.of_scores:
        fitted, held_out = classifier.cross_fit(task)
        _check_answers(classifier, held_out, task)
    else:
        fitted = classifier.fit(task)
        return Solved(replace(solution, state=fitted.state), None, list(fitted.exhibits))
    solution = replace(solution, state=fitted.state)
    given = torch.from_numpy(rows.padded(held_out, subtarget, shares))
    if head.pooler.of_scores:
        if len(given):
            given = solution.pooled(given, head.pooler, rows.counts[rows.scored].tolist())
        if not subtarget.numeric:
            known, labels = subtarget.known[rows.scored], subtarget.labels[rows.scored]
            solution = _calibrated(solution, given.numpy()[known], labels[known])
        given = solution.calibrated(given)
    return Solved(solution, given, list(fitted.exhibits))


def _shares(task: Task) -> Array:
    if task.numeric:
        return np.zeros(task.classes)
    counts = np.bincount(task.labels, minlength=task.classes) + 1
    return counts / counts.sum()


def _calibrated(solution: Solution, scores: Array, labels: Array) -> Solution:
    """The highest of many scores is high even for a healthy case, so the odds need offsets.

    They are those of equally common classes, like the bundled classifiers' own.
    """
    sharpness, offsets = fit_temperature(scores, labels, offsets=True)
    offsets = offsets + balancing_offsets(labels, len(offsets))
    return replace(solution, sharpness=sharpness, offsets=offsets.tolist())


def _check_answers(classifier: Classifier, given: Array, task: Task) -> None:
    shape = (len(task.scored), task.classes)
    sound = given.shape == shape and np.isfinite(given).all()
    if not (sound and (task.numeric or np.allclose(given.sum(axis=1), 1, atol=1e-3))):
        wanted = "estimates" if task.numeric else "probabilities that sum to 1 in each row"
        raise AutomedError(
            f'The classifier "{classifier.name}" must give {shape[0]} × {shape[1]} {wanted}. It '
            f"gave an array of {given.shape}."
        )
