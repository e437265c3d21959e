"""Fitting the classifier to one of a target's problems."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from automed.arrays import Array
from automed.errors import AutomedError
from automed.model.head import Head, Solution
from automed.pipeline.tasks import Rows, is_degenerate
from automed.plugin.classifier import Classifier, Fitted
from automed.plugin.exhibits import Exhibit
from automed.plugin.probabilities import balancing_offsets, fit_temperature
from automed.plugin.task import Task
from automed.targets.problems import Problem

_STREAM = 5


class Solved(NamedTuple):
    """A solution, with its answers and exhibits."""

    solution: Solution
    answers: Tensor | None
    """Out of fold, for the cases that the folds score, if they were wanted."""
    exhibits: list[Exhibit]


def solve(
    head: Head, rows: Rows, problem: Problem, *, seed: int, out_of_fold: bool, optional: bool
) -> Solved:
    """Fit the head's classifier and, where scores are pooled, what makes probabilities of them.

    Args:
        head: All but its solutions.
        rows: The classifier's inputs.
        problem: The labels to learn.
        seed: The recipe's.
        out_of_fold: Whether out-of-fold answers are wanted.
        optional: Whether a constant will do where there is too little to learn from, as for one
            rare label among several.
    """
    task, classifier = rows.task(problem, np.random.default_rng([seed, _STREAM])), head.classifier
    shares = _shares(task)
    solution = Solution({}, numeric=problem.numeric, positive=problem.positive)
    if optional and is_degenerate(task):
        fitted, held_out = Fitted({}), np.tile(shares, (len(task.scored), 1))
        solution = replace(solution, constant=shares.tolist())
    elif out_of_fold or head.pooler.of_scores:
        fitted, held_out = classifier.cross_fit(task)
        _check(classifier, held_out, task)
    else:
        fitted = classifier.fit(task)
        return Solved(replace(solution, state=fitted.state), None, list(fitted.exhibits))
    solution = replace(solution, state=fitted.state)
    given = torch.from_numpy(rows.spread(held_out, problem, shares))
    if head.pooler.of_scores:
        if len(given):
            given = solution.pooled(given, head.pooler, rows.counts[rows.scored].tolist())
        if not problem.numeric:
            known, labels = problem.known[rows.scored], problem.labels[rows.scored]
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


def _check(classifier: Classifier, given: Array, task: Task) -> None:
    shape = (len(task.scored), task.classes)
    sound = given.shape == shape and np.isfinite(given).all()
    if not (sound and (task.numeric or np.allclose(given.sum(axis=1), 1, atol=1e-3))):
        wanted = "estimates" if task.numeric else "probabilities that sum to 1 in each row"
        raise AutomedError(
            f'The classifier "{classifier.name}" must give {shape[0]} × {shape[1]} {wanted}. It '
            f"gave an array of {given.shape}."
        )
