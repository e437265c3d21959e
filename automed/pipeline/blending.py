"""Weighing a classifier's answers against the linear model of the variables, out of fold.

Among a thousand features of the images a classifier can lose a strong variable. The blend keeps it.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

import numpy as np
import torch
from scipy.optimize import lsq_linear, minimize
from scipy.special import log_softmax
from torch import Tensor

from automed.arrays import Array
from automed.cache.keys import key
from automed.cache.workspace import Workspace
from automed.cohort.development import Development
from automed.files.storage import read_arrays, write_arrays
from automed.model.head import Head
from automed.model.linear import LinearModel, log_probabilities
from automed.model.variables import Variable, codes_of, encode
from automed.pipeline.linear import fit_linear
from automed.plugin.probabilities import balancing_offsets, log_frequencies
from automed.plugin.task import Fold
from automed.targets.subtargets import Subtarget

_VERSION = 3
_PRIOR_MEAN, _PRIOR_PENALTY = 0.5, 2.0
"""A normal prior on each of the two weights, with a deviation of 0.5, for when cases are few."""
_LOWER_BOUNDS = (0.02, 0.0)
"""The classifier keeps a say, so that heat maps still show what it sees."""


def with_linear_models(
    work: Workspace, dev: Development, head: Head, *, raw: Sequence[Tensor], folds: list[Fold]
) -> tuple[Head, list[Tensor]]:
    """The head and its out-of-fold `raw` answers, if any, blended with the linear models."""
    subtargets = dev.target.objective.subtargets(dev.labels, head.numeric)
    balance = getattr(head.classifier, "balance", True)

    def build(draft: Path) -> None:
        by_fold = [_encoded(dev, fold.fit) for fold in folds]
        whole = _encoded(dev, np.arange(len(dev.cases)))
        for number, subtarget in enumerate(subtargets):
            work.clock.check()
            scores = []
            for rows, (fit, score) in zip(by_fold, folds, strict=True):
                model = fit_linear(rows[fit], subtarget[fit], balance=balance)
                scores.append(model.scores(torch.from_numpy(rows[score])).numpy())
            model = fit_linear(whole, subtarget, balance=balance)
            arrays = vars(model) | {"scores": np.concatenate(scores)}
            write_arrays(draft / f"{number}.safetensors", arrays)

    name = key(_VERSION, dev.content, [vars(each) for each in subtargets], folds, balance)
    entry = work.cache.entry("classifier", name, build)
    scored, models, blended = np.concatenate([fold.score for fold in folds]), [], []
    for number, (subtarget, answers) in enumerate(zip_longest(subtargets, raw)):
        arrays = read_arrays(entry / f"{number}.safetensors")
        scores, model = arrays.pop("scores"), LinearModel(**arrays)
        if answers is not None:
            model, scores = blend(
                model, subtarget[scored], classified=answers.numpy(), scores=scores, balance=balance
            )
        models.append(model)
        blended.append(model.answers(torch.from_numpy(scores), answers))
    return replace(head, linear=models), blended


def fit_variables(dev: Development, cases: Array) -> list[Variable]:
    """The encodings that some of the cases call for."""
    return [Variable.fit(each, [dev.cases[case] for case in cases]) for each in dev.variables]


def _encoded(dev: Development, fitted_to: Array) -> Array:
    variables = fit_variables(dev, fitted_to)
    return encode(variables, codes_of(variables, dev.cases)).numpy()


def blend(
    model: LinearModel, subtarget: Subtarget, *, classified: Array, scores: Array, balance: bool
) -> tuple[LinearModel, Array]:
    """The model with the blend's weights in it, and the scores as that would have given them.

    Args:
        model: Fitted to all the cases.
        subtarget: The labels of the cases that the folds scored.
        classified: The classifier's answers for them, out of fold.
        scores: The linear model's scores for them, out of fold.
        balance: Whether classes get the odds that they would have if equally common.
    """
    if subtarget.numeric:
        each = zip(classified.T, scores.T, subtarget.labels.T, strict=True)
        trust, factor, offsets = np.transpose([_blend_numbers(*output) for output in each])
    else:
        known, labels = subtarget.known, subtarget.labels[subtarget.known]
        logs = log_probabilities(torch.from_numpy(classified[known])).numpy()
        trust, factor, offsets = _blend_classes(logs, scores[known], labels)
        offsets += balance * balancing_offsets(labels, subtarget.outputs)
    weights, own = factor * model.weights, factor * model.offsets + offsets
    blended = replace(model, weights=weights, offsets=own, trust=np.array(trust))
    return blended, factor * scores + offsets


def _blend_numbers(classified: Array, scores: Array, labels: Array) -> tuple[float, float, float]:
    """Least squares. The scores may be log-odds, so they are first put in the labels' units."""
    known = np.isfinite(labels)
    if known.sum() < 2 or not labels[known].std():
        return 1.0, 0.0, 0.0
    both, truth = np.column_stack([classified, scores])[known], labels[known].astype(float)
    means, mean, spread = both.mean(axis=0), truth.mean(), truth.std()
    rows, truth = (both - means) / spread, (truth - mean) / spread
    units = np.array([1, max(rows[:, 1] @ truth, 0) / (rows[:, 1] @ rows[:, 1] + 1e-30)])
    rows *= units
    pull = np.sqrt(2 * _PRIOR_PENALTY) * np.std(_PRIOR_MEAN * rows.sum(axis=1) - truth) + 1e-9
    weights = lsq_linear(
        np.vstack([rows, pull * np.eye(2)]),
        np.append(truth, [pull * _PRIOR_MEAN] * 2),
        bounds=(_LOWER_BOUNDS, np.inf),
        method="bvls",
    ).x
    trust, factor = weights * units
    return trust, factor, mean - means @ [trust, factor]


def _blend_classes(classified: Array, scores: Array, labels: Array) -> tuple[Array, Array, Array]:
    """Logistic regression on the two sets of log-odds, with an offset for each class."""
    classes = scores.shape[1]
    both, truth = np.stack([classified, scores]), np.eye(classes)[labels]
    means = both.sum(axis=1) / max(len(labels), 1)
    both, usual = both - means[:, None], log_frequencies(labels, classes)

    def loss(point: Array) -> tuple[float, Array]:
        weights, shifts = point[:2], point[2:]
        logs = log_softmax(np.tensordot(weights, both, 1) + usual + shifts, axis=1)
        errors, pulled = np.exp(logs) - truth, weights - _PRIOR_MEAN
        slopes = np.tensordot(both, errors, 2) + 2 * _PRIOR_PENALTY * pulled
        prior = _PRIOR_PENALTY * pulled @ pulled + 0.01 * shifts @ shifts
        return prior - np.sum(truth * logs), np.r_[slopes, errors.sum(axis=0) + 0.02 * shifts]

    bounds = [*((least, None) for least in _LOWER_BOUNDS), *[(None, None)] * classes]
    start = np.r_[_PRIOR_MEAN, _PRIOR_MEAN, np.zeros(classes)]
    best = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    return np.full(classes, best[0]), np.full(classes, best[1]), usual + best[2:] - best[:2] @ means
