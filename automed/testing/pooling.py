"""Checking a pooling on small cases."""

from collections.abc import Mapping

import numpy as np
import torch

from automed.arrays import Array
from automed.plugin.pooling import Pooling, PoolingTask
from automed.testing.contract import CHANGES_ITS_TASK, require, same, saved


def _pooling_task(seed: int) -> PoolingTask:
    rng, targets = np.random.default_rng(seed), np.eye(2)[np.arange(30) % 2]
    bags = [rng.normal(size=(1 + case % 7, 12)).astype(np.float32) for case in range(30)]
    for bag in bags[::2]:
        bag[0, seed] += 4
    targets[3, 0] = np.nan
    return PoolingTask(bags, targets, np.ones(30), rng)


def check_pooling(pooling: Pooling) -> None:
    def pooled(state: Mapping[str, Array], rows: Array) -> Array:
        given = torch.tensor(rows, requires_grad=True).clone()
        row = pooling.pool(state, given)
        require(np.array_equal(given.detach(), rows), "pool changes its rows. Work on a copy.")
        require(
            isinstance(row, torch.Tensor) and row.requires_grad,
            "pool must be written in torch from end to end, so that it trains and exports.",
        )
        require(
            row.shape == rows.shape[1:] and row.isfinite().all(),
            "pool must give one finite number for each column, even of a single image.",
        )
        return row.detach().numpy()

    task = _pooling_task(0)
    state, again = pooling.fit(task), pooling.fit(_pooling_task(0))
    require(pooling.learns or not state, "Its fit is never called. Set learns = True.")
    before, after = (
        np.concatenate([*t.bags, t.targets, t.weights], axis=None) for t in (_pooling_task(0), task)
    )
    require(np.array_equal(before, after, equal_nan=True), CHANGES_ITS_TASK)
    stored, rows = saved(state), np.random.default_rng(1).normal(size=(9, 12)).astype(np.float32)
    pooled(state, rows[:1])
    row = pooled(state, rows)
    require(same(row, pooled(again, rows)), "The same seed gave another row. Use task.rng.")
    require(
        same(row, pooled(state, rows[[4, 8, 0, 6, 2, 7, 1, 5, 3]])),
        "The order of a case's images changes its row. Treat them as a set.",
    )
    pooling.fit(_pooling_task(1))
    require(
        same(row, pooled(stored, rows)),
        "It pools otherwise from its saved state. Return all that it learns from fit.",
    )
