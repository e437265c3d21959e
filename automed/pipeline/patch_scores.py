"""Fitting a pooling to development cases, and scoring their patches out of fold."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch

from automed.arrays import Array
from automed.cache.keys import key
from automed.cache.workspace import Workspace
from automed.cohort.development import Development
from automed.encoders.embedding import Bags
from automed.files.storage import read_arrays, write_arrays
from automed.model.pooling import Pooler
from automed.plugin.pooling import PatchPooling, PoolingTask
from automed.plugin.task import Fold
from automed.process.progress import progress
from automed.recipe.schema import Recipe

_VERSION = 1
_STREAM = 7


def pooling_task(
    work: Workspace,
    dev: Development,
    bags: Sequence[Array],
    *,
    cases: Array,
    seed: int,
    folds: Sequence[Fold] = (),
) -> PoolingTask:
    """The task that a pooling learns from: some of the development cases, with their bags."""

    def schedule(steps: int) -> Iterator[float]:
        with progress("Learning to pool", steps) as advance:
            for done in work.clock.paced(steps):
                yield done
                advance(1)

    objective = dev.target.objective
    return PoolingTask(
        bags=bags,
        targets=objective.numbers(dev.labels[cases]),
        weights=objective.weights(dev.labels[cases]),
        rng=np.random.default_rng([seed, _STREAM]),
        losses=lambda scores, targets: objective.losses(scores, targets, "cross_entropy"),
        schedule=schedule,
        folds=folds,
    )


def pool_patches(
    work: Workspace, recipe: Recipe, dev: Development, bags: Bags
) -> tuple[Pooler, Array]:
    """The recipe's pooling, and a row for each case that the case's own label has not shaped.

    It is for a pooling that gives scores, or that learns nothing.
    """
    pooling, patches, everyone = recipe.pooling, bags.patches, np.arange(len(dev.labels))
    assert isinstance(pooling, PatchPooling) and patches
    folds, seed = dev.folds(recipe), recipe.seed

    def build(draft: Path) -> None:
        pooler, parts = Pooler(pooling), [(Pooler(pooling), everyone)]
        with work.clock.step("pool"):
            if pooling.gives_scores:
                task = pooling_task(work, dev, patches, cases=everyone, seed=seed, folds=folds)
                pooler = Pooler(pooling, pooling.fit(task))
                states = (pooling.of_fold(pooler.state, fold) for fold in range(len(folds)))
                parts = [(Pooler(pooling, s), f.score) for s, f in zip(states, folds, strict=True)]
            with torch.no_grad():
                rows = torch.cat([each.rows_of(bags[cases]) for each, cases in parts])
        order = np.argsort(np.concatenate([cases for _, cases in parts]))
        write_arrays(draft / "rows.safetensors", {"rows": rows.numpy()[order]})
        write_arrays(draft / "state.safetensors", pooler.state)

    labels = dev.target.description(), dev.labels
    given = bags.features, bags.sizes, bags.outlines
    name = key(_VERSION, given, labels, folds, pooling, seed)
    entry = work.cache.entry("pooling", name, build)
    state, rows = (read_arrays(entry / f"{each}.safetensors") for each in ("state", "rows"))
    return Pooler(pooling, state), rows["rows"]
