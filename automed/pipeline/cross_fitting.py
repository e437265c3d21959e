"""Fitting the steps after the networks, and refitting them inside each development fold."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from automed.arrays import Array
from automed.cache.keys import key
from automed.cache.workspace import Workspace
from automed.data.development import Development
from automed.errors import AutomedError
from automed.model.head import Head
from automed.plugin.exhibits import Exhibit, pack, unpack
from automed.plugin.selector import Selection
from automed.plugin.task import Fold, Task
from automed.recipe.schema import Recipe
from automed.storage import read_arrays, read_json, write_arrays, write_json

_VERSION = 1
_SELECTOR_STREAM, _CLASSIFIER_STREAM = 4, 5


@dataclass(frozen=True)
class CrossFit:
    """A head fitted to all development cases, and how such heads did on cases left out."""

    head: Head
    width: int
    """How many features there were to choose from."""
    folds: int
    scored: Array
    """The cases that the folds scored."""
    raw: Array
    """Their out-of-fold outputs, before calibration."""
    exhibits: list[Exhibit]
    key: str
    """The name of its entry in the cache."""


def cross_fit(work: Workspace, inputs: Array, dev: Development, recipe: Recipe) -> CrossFit:
    """Select and classify, through the cache. `inputs` has a row for each development case."""
    steps = _Steps(work, inputs, dev, recipe)
    everyone, selector = np.arange(len(inputs)), recipe.selector
    selection = steps.select(everyone if selector.in_folds else np.flatnonzero(~dev.validation))
    task = steps.task(everyone, _CLASSIFIER_STREAM)

    def refit(fold: Fold) -> Array:
        columns = steps.select(fold.fit).columns
        inner = steps.task(fold.fit, _CLASSIFIER_STREAM).with_columns(columns)
        return recipe.classifier.predict(
            recipe.classifier.fit(inner).state, inputs[fold.score][:, columns]
        )

    def build(draft: Path) -> None:
        with work.clock.step("classify"):
            if selector.in_folds and not selector.keeps_all:
                fitted = recipe.classifier.fit(task.with_columns(selection.columns))
                raw = steps.task(everyone, _CLASSIFIER_STREAM).out_of_fold(refit)
            else:
                fitted, raw = recipe.classifier.cross_fit(task.with_columns(selection.columns))
        write_arrays(draft / "state.safetensors", fitted.state)
        write_arrays(draft / "arrays.safetensors", {"raw": raw})
        write_json(draft / "exhibits.json", pack(fitted.exhibits))

    scored, folds = task.scored, len(task.folds)
    name = key(steps.key, task.folds, selector, selection.columns, recipe.classifier)
    entry = work.cache.entry("classifier", name, build)
    return CrossFit(
        head=Head(selection.columns, recipe.classifier, read_arrays(entry / "state.safetensors")),
        width=inputs.shape[1],
        folds=folds,
        scored=scored,
        raw=read_arrays(entry / "arrays.safetensors")["raw"],
        exhibits=[*selection.exhibits, *unpack(read_json(entry / "exhibits.json"))],
        key=name,
    )


class _Steps:
    """Makes tasks of some of the development cases, and selects on them."""

    def __init__(self, work: Workspace, inputs: Array, dev: Development, recipe: Recipe) -> None:
        self.work, self.inputs, self.dev, self.recipe = work, inputs, dev, recipe
        self.key = key(_VERSION, inputs, dev.labels, dev.groups, dev.target.outputs, recipe.seed)

    def task(self, rows: Array, stream: int) -> Task:
        """A task of copies, so that no component can harm the next."""
        rng = np.random.default_rng([self.recipe.seed, stream])
        folds, dev = self._folds(rows), self.dev
        return Task(self.inputs[rows], dev.labels[rows], folds, rng, dev.target.outputs)

    def select(self, rows: Array) -> Selection:
        """The selector's choice on some cases, through the cache."""
        selector, width = self.recipe.selector, self.inputs.shape[1]
        if selector.keeps_all:
            return Selection(np.arange(width))

        def build(draft: Path) -> None:
            with self.work.clock.step("select"):
                selection = self._checked(selector.select(self.task(rows, _SELECTOR_STREAM)))
            write_arrays(draft / "arrays.safetensors", {"columns": selection.columns})
            write_json(draft / "exhibits.json", pack(selection.exhibits))

        self.work.clock.check()
        name = key(self.key, rows, self._folds(rows), selector)
        entry = self.work.cache.entry("selection", name, build)
        columns = read_arrays(entry / "arrays.safetensors")["columns"]
        return Selection(columns, unpack(read_json(entry / "exhibits.json")))

    def _folds(self, rows: Array) -> list[Fold]:
        """They score no case whose label shaped the network, or a selection made only once."""
        recipe, validation = self.recipe, self.dev.validation
        shaped = recipe.train.epochs or not recipe.selector.in_folds
        is_for_that_selection = not (recipe.selector.in_folds or validation[rows].any())
        scorable = validation if shaped and not is_for_that_selection else np.ones_like(validation)
        return self.dev.folds(rows, scorable=scorable, count=recipe.split.folds, seed=recipe.seed)

    def _checked(self, selection: Selection) -> Selection:
        columns, width = np.asarray(selection.columns), self.inputs.shape[1]
        if columns.dtype == bool and columns.shape == (width,):
            columns = np.flatnonzero(columns)
        sound = columns.ndim == 1 and columns.size and columns.dtype.kind in "iu"
        if not (sound and columns.min() >= 0 and columns.max() < width):
            raise AutomedError(
                f'The selector "{self.recipe.selector.name}" must give at least one column '
                f"number, each from 0 to {width - 1}."
            )
        return replace(selection, columns=np.unique(columns).astype(np.int64))
