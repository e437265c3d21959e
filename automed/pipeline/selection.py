"""Selecting features, through the cache."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from automed.arrays import Array
from automed.cache.keys import key
from automed.cache.workspace import Workspace
from automed.errors import AutomedError
from automed.pipeline.tasks import Rows, is_degenerate
from automed.plugin.exhibits import Exhibit, pack, unpack
from automed.plugin.selector import Selection, Selector
from automed.recipe.schema import Recipe
from automed.targets.problems import Problem

_VERSION = 2
_STREAM = 4


def select(work: Workspace, recipe: Recipe, rows: Rows, problems: Sequence[Problem]) -> Selection:
    """The columns that the selector keeps for any of the problems."""
    selector, width = recipe.selector, rows.inputs.shape[1]

    def run() -> tuple[Array, list[dict[str, Any]]]:
        chosen = []
        exhibits: list[Exhibit] = []
        for problem in problems:
            task = rows.task(problem, np.random.default_rng([recipe.seed, _STREAM]))
            if len(problems) == 1 or not is_degenerate(task):
                work.clock.check()
                with work.clock.step("select"):
                    selection = selector.select(task)
                chosen.append(_checked(selector, np.asarray(selection.columns), width))
                exhibits += selection.exhibits
        return np.unique(np.concatenate(chosen or [np.arange(width)])), pack(exhibits)

    name = key(_VERSION, vars(rows), [vars(each) for each in problems], recipe.seed, selector)
    columns, exhibits = work.cache.value("selection", name, run)
    return Selection(np.array(columns), unpack(exhibits))


def _checked(selector: Selector, columns: Array, width: int) -> Array:
    if columns.dtype == bool and columns.shape == (width,):
        columns = np.flatnonzero(columns)
    sound = columns.ndim == 1 and columns.size and columns.dtype.kind in "iu"
    if not (sound and columns.min() >= 0 and columns.max() < width):
        raise AutomedError(
            f'The selector "{selector.name}" must give at least one column number, '
            f"each from 0 to {width - 1}."
        )
    return columns.astype(np.int64)
