"""Checking a pooling on small cases."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch

from automed.arrays import Array
from automed.plugin.patches import Patches
from automed.plugin.pooling import PatchPooling, Pooling, PoolingTask
from automed.plugin.task import Fold
from automed.testing.contract import CHANGES_ITS_TASK, require, same, saved

_CASES = 30


def _pooling_task(seed: int, shape: tuple[int, ...]) -> PoolingTask:
    """`shape` is that of an image's features or patches."""
    rng, cases = np.random.default_rng(seed), np.arange(_CASES)
    bags = [rng.normal(size=(1 + case % 7, *shape)).astype(np.float32) for case in cases]
    for bag in bags[::2]:
        bag[0, ..., seed] += 4
    bags = list(map(_with_chances, bags))
    targets = np.eye(2)[cases % 2]
    targets[3, 0] = np.nan
    folds = [Fold(cases[cases % 3 != fold], cases[fold::3]) for fold in range(3)]
    given = Patches(np.copy, bags) if len(shape) > 1 else bags
    return PoolingTask(given, targets, np.ones(_CASES), rng, folds=folds)


def _with_chances(rows: Array) -> Array:
    """The rows, with a last channel that could be an outline."""
    return np.concatenate([rows[..., :-1], np.tanh(np.abs(rows[..., -1:]))], axis=-1)


def check_pooling(pooling: Pooling) -> None:
    of_patches = isinstance(pooling, PatchPooling)
    shape = (4, 4, 12) if of_patches else (12,)

    def pooled(state: Mapping[str, Array], rows: Array) -> Array:
        given = torch.tensor(rows, requires_grad=True).clone()
        row = pooling.pool(state, given[None] if of_patches else given)
        require(np.array_equal(given.detach(), rows), "pool changes its rows. Work on a copy.")
        require(
            isinstance(row, torch.Tensor) and row.requires_grad,
            "pool must be written in torch from end to end, so that it trains and exports.",
        )
        is_a_row = row.shape[:-1] == (1,) if of_patches else row.shape == shape
        due = "a finite row for each case" if of_patches else "one finite number for each column"
        require(is_a_row and row.isfinite().all(), f"pool must give {due}, even of a single image.")
        return row.detach().numpy()

    task, fresh = _pooling_task(0, shape), _pooling_task(0, shape)
    state, again = pooling.fit(task), pooling.fit(_pooling_task(0, shape))
    require(pooling.learns or not state, "Its fit is never called. Set learns = True.")
    before, after = (
        np.concatenate([*t.bags, t.targets, t.weights], axis=None) for t in (fresh, task)
    )
    require(np.array_equal(before, after, equal_nan=True), CHANGES_ITS_TASK)
    stored = saved(state)
    rows = _with_chances(np.random.default_rng(1).normal(size=(9, *shape)).astype("f4"))
    pooled(state, rows[:1])
    row = pooled(state, rows)
    require(same(row, pooled(again, rows)), "The same seed gave another row. Use task.rng.")
    require(
        same(row, pooled(state, rows[[4, 8, 0, 6, 2, 7, 1, 5, 3]])),
        "The order of a case's images changes its row. Treat them as a set.",
    )
    pooling.fit(_pooling_task(1, shape))
    require(
        same(row, pooled(stored, rows)),
        "It pools otherwise from its saved state. Return all that it learns from fit.",
    )
    if isinstance(pooling, PatchPooling):
        _check_patches(pooling, fresh, state, torch.tensor(rows).unflatten(0, (3, 3)))


@torch.no_grad()
def _check_patches(
    pooling: PatchPooling, task: PoolingTask, state: Mapping[str, Array], cases: torch.Tensor
) -> None:
    rows = pooling.pool(state, cases)
    require(
        same(rows.numpy(), np.concatenate([pooling.pool(state, each[None]) for each in cases])),
        "A case's row depends on the other cases in its batch. Pool each by itself.",
    )
    require(
        pooling.evidence(state, cases, torch.ones(rows.shape[1])).shape == cases.shape[:4],
        "evidence must give cases × images × side × side.",
    )
    if not pooling.gives_scores:
        return
    require(
        pooling.learns and rows.shape[1] == task.targets.shape[1],
        "With gives_scores it must learn, and give a score for each column of the targets.",
    )
    targets, left_out = task.targets.copy(), task.folds[0].score
    targets[left_out] = 1 - targets[left_out]
    with torch.enable_grad():
        other = pooling.fit(replace(task, targets=targets))
    require(
        same(*(pooling.pool(pooling.of_fold(each, 0), cases).numpy() for each in (state, other))),
        "The state of a fold depends on the targets of the cases that it scores. Learn it from "
        "the fold's cases to fit alone.",
    )
