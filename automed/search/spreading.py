"""Having a cluster's workers fill the cache, for `fit` to find its steps there."""

from collections.abc import Sequence
from dataclasses import replace

from automed.cache.decoding import shards
from automed.cache.workspace import Workspace
from automed.cohort.development import Development
from automed.encoders.embedding import images_of
from automed.encoders.plan import EncoderPlan
from automed.pipeline.fit import fit
from automed.recipe.schema import Recipe
from automed.search.workers import Workers


def spread(work: Workspace, workers: Workers, jobs: Sequence[tuple[Recipe, Development]]) -> None:
    """The workers embed for frozen networks in shards, then take whole fits."""
    if workers.client:
        spread_embedding(work, workers, jobs)
        workers.map(_fit, work, jobs)


def spread_embedding(
    work: Workspace, workers: Workers, jobs: Sequence[tuple[Recipe, Development]]
) -> None:
    """The workers share out the images that frozen networks have yet to embed."""
    pieces = []
    claimed: set[tuple[str, str]] = set()
    for recipe, dev in (job for job in jobs if not job[0].trains):
        for part, plan in enumerate(EncoderPlan.for_recipe(work, recipe, dev)):
            embedder = plan.embedder(trial=False)
            name, digests = embedder.store(mirrored=False).name, images_of(dev.cases).digests
            wanted = {(name, each) for each in embedder.missing(digests, mirrored=False)} - claimed
            cases = [case for case in dev.cases if (name, case.digests[0]) in wanted]
            claimed |= wanted
            pieces += [(recipe, replace(dev, cases=few), part) for few in shards(cases)]
    workers.map(_embed, work, pieces)


def _embed(work: Workspace, recipe: Recipe, dev: Development, part: int) -> None:
    EncoderPlan.for_recipe(work, recipe, dev)[part].bags(trial=False)


def _fit(work: Workspace, recipe: Recipe, dev: Development) -> None:
    fit(work, dev, recipe)
