"""Pooling patches out of fold, with any outline drawn by a network that never saw the case."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from automed.arrays import Array
from automed.cache.keys import key
from automed.cache.lesions import LesionStore
from automed.cache.workspace import Workspace
from automed.cohort.development import Development
from automed.encoders.decoder_training import decoder_loop, mirrored, outline_loss
from automed.encoders.embedding import Bags
from automed.encoders.encoder import weights_of
from automed.encoders.epochs import Loop
from automed.encoders.outliner import as_channels
from automed.encoders.tiles import sampling_weights
from automed.errors import AutomedError
from automed.files.storage import read_arrays, write_arrays
from automed.model.localiser import SHAPE, Localiser, new_networks, scores_of
from automed.model.pooling import Pooler
from automed.plugin.decoder import Decoder
from automed.plugin.patches import STEP, Patches
from automed.plugin.pooling import PatchPooling, PoolingTask
from automed.plugin.task import Fold
from automed.process.progress import progress
from automed.recipe.schema import Recipe

_VERSION = 1
_STREAM = 7
_MOST_SLICES = 2000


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

    The pooling must give scores, or learn nothing.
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


class Examples(NamedTuple):
    """Slices that have masks, held in memory."""

    patches: Tensor
    """Slices × side × side × channels of int8."""
    shares: Tensor
    """Slices × 1 × the masks' grid, of bytes."""
    learners: Array
    """Folds × slices: whether a fold's network may learn from a slice."""


def outline_out_of_fold(
    work: Workspace, recipe: Recipe, dev: Development, bags: Bags
) -> tuple[Localiser, Bags]:
    """The localiser, and the bags with each case marked by a network that never saw it."""
    decoder, patches = recipe.decoder.for_pooling(), bags.patches
    everyone, counts = np.arange(len(dev.cases)), bags.sizes.sum(axis=1)
    folds, store = dev.folds(recipe), LesionStore(work.cache, recipe.preprocess)
    assert patches

    def build(draft: Path) -> None:
        with work.clock.step("read"):
            masks = _masks(store, dev, bags.slices)
        with work.clock.step("train"):
            learners = np.array([np.isin(everyone, fold.fit) for fold in folds])
            examples = _examples(patches, masks, learners, np.random.default_rng(recipe.seed))
            loop = localiser_loop(decoder, examples, seed=recipe.seed)
            loop.run(recipe.seed, work.clock, draft / "resume")
        state = {name: each.numpy() for name, each in weights_of(loop.module).items()}
        state[SHAPE] = np.array([len(folds), *examples.patches.shape[:1:-1]])
        localiser, chances = Localiser(decoder, state), {}
        with work.clock.step("outline"):
            for number, fold in enumerate(folds):
                for case in fold.score.tolist():
                    chances[case] = localiser.probabilities(torch.from_numpy(patches[case]), number)
        write_arrays(draft / "state.safetensors", state)
        joined = torch.cat([chances[case] for case in everyone]).numpy()
        write_arrays(draft / "chances.safetensors", {"chances": joined})

    masks = store.name, store.images(dev.cases).digests
    name = key(_VERSION, bags.features, bags.sizes, masks, folds, decoder, recipe.seed)
    entry = work.cache.entry("decoder", name, build)
    by_case = np.split(read_arrays(entry / "chances.safetensors")["chances"], np.cumsum(counts))

    def marked(case: int) -> Array:
        return np.concatenate([patches[case], by_case[case]], axis=3)

    localiser = Localiser(decoder, read_arrays(entry / "state.safetensors"))
    return localiser, replace(bags, patches=Patches(marked, everyone.tolist()), outlines=name)


def localiser_loop(decoder: Decoder, examples: Examples, *, seed: int) -> Loop:
    """The training of all the folds' networks side by side, so that it can be hurried as one."""
    _, _, side, channels = examples.patches.shape
    networks = new_networks(decoder, len(examples.learners), channels, side, seed=seed)
    is_marked = examples.shares.flatten(1).any(dim=1).numpy()

    def loss(count: int, rng: np.random.Generator) -> Tensor:
        losses = []
        for network, learns in zip(networks, examples.learners, strict=True):
            rows = rng.choice(np.flatnonzero(learns), count, p=sampling_weights(is_marked[learns]))
            pair = [as_channels(examples.patches[rows]), examples.shares[rows] / 255]
            patches, masks = mirrored(pair, rng) if decoder.mirror else pair
            losses.append(outline_loss(scores_of(network, patches.permute(0, 2, 3, 1)), masks))
        return torch.stack(losses).mean()

    return decoder_loop(decoder, networks, loss)


def _masks(store: LesionStore, dev: Development, slices: Sequence[int]) -> list[dict[int, Array]]:
    """For each case, its slices that have a mask, by their places among all of its slices."""
    counts, masks = iter(slices), []
    for lesions in store.lesions(dev.cases):
        own, start = dict[int, Array](), 0
        for lesion, count in zip(lesions, counts, strict=False):
            own.update(enumerate(lesion.shares if lesion else (), start))
            start += count
        masks.append(own)
    return masks


def _examples(
    patches: Patches, masks: Sequence[dict[int, Array]], learners: Array, rng: np.random.Generator
) -> Examples:
    """As many slices of each case as there is room for, the marked ones sooner."""
    has_lesion = np.array([any(each.any() for each in own.values()) for own in masks])
    if not (learners & has_lesion).any(axis=1).all():
        raise AutomedError(
            "Too few development cases have a mask that marks anything, so the lesion cannot be "
            'learnt in every fold. Add masks, or set pooling.use = "patches", which needs none.'
        )
    cases = rng.permutation([case for case, own in enumerate(masks) if own])[:_MOST_SLICES]
    grids, shares, owners = [], [], []
    for case in cases.tolist():
        own = masks[case]
        chances = sampling_weights([bool(each.any()) for each in own.values()])
        places = rng.choice(list(own), min(_MOST_SLICES // len(cases), len(own)), False, chances)
        grids.append(np.rint(patches[case][places] / STEP).astype(np.int8))
        shares += [own[place] for place in places]
        owners += [case] * len(places)
    held, marked = torch.from_numpy(np.concatenate(grids)), torch.from_numpy(np.stack(shares))
    return Examples(held, marked[:, None], learners[:, owners])
