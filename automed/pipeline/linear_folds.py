"""The variables' linear models out of fold, which all trials share, and their blend."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from automed.arrays import Array
from automed.cache.keys import key
from automed.cache.workspace import Workspace
from automed.cohort.development import Development
from automed.files.storage import read_arrays, write_arrays
from automed.model.head import Head
from automed.model.linear import LinearModel
from automed.model.variables import Variable, codes_of, encode
from automed.pipeline.blending import blend
from automed.pipeline.linear import fit_linear
from automed.plugin.task import Fold

_VERSION = 3


def with_linear_models(
    work: Workspace, dev: Development, head: Head, *, raw: Sequence[Tensor], folds: list[Fold]
) -> tuple[Head, list[Tensor]]:
    """The head and its out-of-fold `raw` answers, if any, blended with the linear models."""
    problems = dev.target.objective.problems(dev.labels, head.numeric)
    balance = getattr(head.classifier, "balance", True)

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
    scored, models, blended = np.concatenate([fold.score for fold in folds]), [], []
    for number, (problem, answers) in enumerate(zip_longest(problems, raw)):
        arrays = read_arrays(entry / f"{number}.safetensors")
        scores, model = arrays.pop("scores"), LinearModel(**arrays)
        if answers is not None:
            model, scores = blend(
                model, problem[scored], classified=answers.numpy(), scores=scores, balance=balance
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
