"""The variables' linear models out of fold, through the cache: all trials share them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from automed.arrays import Array
from automed.cache.keys import key
from automed.cache.workspace import Workspace
from automed.cohort.development import Development
from automed.files.storage import read_arrays, write_arrays
from automed.model.linear import LinearModel
from automed.model.variables import Variable, codes_of, encode
from automed.pipeline.linear import fit_linear
from automed.plugin.task import Fold
from automed.targets.problems import Problem

_VERSION = 3


def cross_fit_linear(
    work: Workspace,
    dev: Development,
    problems: Sequence[Problem],
    *,
    folds: Sequence[Fold],
    balance: bool,
) -> list[tuple[LinearModel, Array]]:
    """For each problem, the model of all the cases, and its scores out of fold."""

    def build(draft: Path) -> None:
        by_fold = [_encoded(dev, fold.fit) for fold in folds]
        whole = _encoded(dev, np.arange(len(dev.cases)))
        for number, problem in enumerate(problems):
            work.clock.check()
            scores = []
            for rows, (fit, score) in zip(by_fold, folds, strict=True):
                model = fit_linear(rows[fit], problem[fit], balance=balance)
                scores.append(model.scores(torch.from_numpy(rows[score])).numpy())
            model = fit_linear(whole, problem, balance=balance)
            arrays = vars(model) | {"scores": np.concatenate(scores)}
            write_arrays(draft / f"{number}.safetensors", arrays)

    name = key(_VERSION, dev.content, [vars(each) for each in problems], folds, balance)
    entry = work.cache.entry("classifier", name, build)
    fits = []
    for number in range(len(problems)):
        arrays = dict(read_arrays(entry / f"{number}.safetensors"))
        scores = arrays.pop("scores")
        fits.append((LinearModel(**arrays), scores))
    return fits


def fit_variables(dev: Development, cases: Array) -> list[Variable]:
    """The encodings that some of the cases call for."""
    return [Variable.fit(each, [dev.cases[case] for case in cases]) for each in dev.variables]


def _encoded(dev: Development, fitted_to: Array) -> Array:
    variables = fit_variables(dev, fitted_to)
    return encode(variables, codes_of(variables, dev.cases)).numpy()
