"""The one path: features, selection, classifier. It sees development rows only."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from automed.arrays import Array
from automed.cache.keys import key
from automed.cache.workspace import Workspace
from automed.encoders.learning import Learner
from automed.errors import AutomedError
from automed.pipeline.development import Development
from automed.plugin import probabilities
from automed.plugin.exhibits import Exhibit, pack, unpack
from automed.plugin.selector import Selection, Selector
from automed.plugin.task import Fold, Task
from automed.recipe.schema import Recipe
from automed.storage import read_arrays, read_json, write_arrays, write_json


@dataclass(frozen=True)
class Candidate:
    """A recipe fitted to the development rows."""

    recipe: Recipe
    learners: Sequence[Learner]
    width: int
    """How many features there were to choose from."""
    columns: Array
    state: dict[str, Array]
    folds: int
    scored: Array
    """The rows that the folds scored."""
    out_of_fold: Array
    """Their probabilities, before calibration."""
    exhibits: list[Exhibit]


def learners_for(work: Workspace, recipe: Recipe, dev: Development) -> list[Learner]:
    """A learner for each part of the recipe's backbone."""
    return [Learner(work, recipe, part, dev) for part in recipe.backbone.parts()]


def develop(work: Workspace, recipe: Recipe, dev: Development, trial: bool = False) -> Candidate:
    """Learn the networks, choose features and fit the classifier."""
    learners = learners_for(work, recipe, dev)
    inputs = joined([learner.inputs(trial) for learner in learners], recipe.classifier.uses_head)
    folds = dev.folds(recipe)
    given = key(
        sys.modules[__name__],
        probabilities,
        inputs,
        dev.labels,
        folds,
        recipe.seed,
        recipe.selector,
    )

    def task(stream: int) -> Task:  # a copy each time, so that no component can harm the next
        rng = np.random.default_rng([recipe.seed, stream])
        return Task(inputs.copy(), dev.labels.copy(), dev.folds(recipe), rng, dev.classes)

    def select(draft: Path) -> None:
        with work.clock.step("select"):
            selection = _select(recipe.selector, task(4))
        write_arrays(draft / "arrays.safetensors", {"columns": selection.columns})
        write_json(draft / "exhibits.json", pack(selection.exhibits))

    selected = work.cache.entry("selection", given, select)
    columns = read_arrays(selected / "arrays.safetensors")["columns"]

    def classify(draft: Path) -> None:
        with work.clock.step("classify"):
            if recipe.selector.in_folds:
                fitted = recipe.classifier.fit(task(5).with_columns(columns))
                out_of_fold = _selecting_in_folds(recipe, task(4))
            else:
                fitted, out_of_fold = recipe.classifier.cross_fit(task(5).with_columns(columns))
        _check_probabilities(recipe, out_of_fold, sum(len(f.score) for f in folds), dev.classes)
        write_arrays(draft / "state.safetensors", fitted.state)
        write_arrays(draft / "arrays.safetensors", {"out_of_fold": out_of_fold})
        write_json(draft / "exhibits.json", pack(fitted.exhibits))

    classified = work.cache.entry("classifier", key(given, columns, recipe.classifier), classify)
    shown = (read_json(entry / "exhibits.json") for entry in (selected, classified))
    return Candidate(
        recipe,
        learners,
        inputs.shape[1],
        columns,
        read_arrays(classified / "state.safetensors"),
        len(folds),
        np.concatenate([fold.score for fold in folds]),
        read_arrays(classified / "arrays.safetensors")["out_of_fold"],
        [exhibit for packed in shown for exhibit in unpack(packed)],
    )


def joined(outputs: Sequence[Array], are_scores: bool) -> Array:
    """Several networks' features side by side, or the mean of their class scores."""
    return np.mean(outputs, axis=0) if are_scores else np.hstack(outputs)


def _select(selector: Selector, task: Task) -> Selection:
    selection, width = selector.select(task), task.features.shape[1]
    columns = np.asarray(selection.columns)
    if columns.dtype == bool and columns.shape == (width,):
        columns = np.flatnonzero(columns)
    sound = columns.ndim == 1 and columns.size and columns.dtype.kind in "iu"
    if not (sound and columns.min() >= 0 and columns.max() < width):
        raise AutomedError(
            f'The selector "{selector.name}" must give at least one column number, '
            f"each from 0 to {width - 1}."
        )
    return replace(selection, columns=np.unique(columns).astype(np.int64))


def _selecting_in_folds(recipe: Recipe, task: Task) -> Array:
    def predict(fold: Fold) -> Array:
        inner = task.within(fold)
        columns = _select(recipe.selector, inner).columns
        state = recipe.classifier.fit(inner.with_columns(columns)).state
        return recipe.classifier.predict(state, task.features[fold.score][:, columns])

    return task.out_of_fold(predict)


def _check_probabilities(recipe: Recipe, given: Array, rows: int, classes: int) -> None:
    if given.shape != (rows, classes) or not np.allclose(given.sum(axis=1), 1, atol=1e-3):
        raise AutomedError(
            f'The classifier "{recipe.classifier.name}" must give {rows} × {classes} '
            f"probabilities that sum to 1 in each row. It gave an array of {given.shape}."
        )
