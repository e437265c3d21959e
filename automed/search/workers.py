"""Where jobs run: in this process, or on the workers of a Dask cluster."""

import math
import os
import pickle
import subprocess
import sys
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from automed.cache.decoding import shards
from automed.cache.keys import library_versions
from automed.cache.store import Cache
from automed.cache.workspace import Workspace
from automed.cohort.development import Development
from automed.encoders.devices import Runtime, threads
from automed.encoders.embedding import images_of
from automed.encoders.plan import EncoderPlan
from automed.errors import AutomedError
from automed.pipeline.fit import fit
from automed.plugin.registry import loaded_readers
from automed.process.machine import cores
from automed.recipe.layering import Tables
from automed.recipe.loading import checked
from automed.recipe.schema import Recipe

Result = TypeVar("Result")
_ONE_JOB_AT_A_TIME = threading.Lock()  # torch's generator is the whole process's
_SECONDS_TO_WAIT_FOR_A_WORKER = 600


@dataclass(frozen=True)
class Workers:
    """Runs jobs. Without a client, one after another in this process."""

    client: Any = None
    count: int = 1

    def map(
        self, job: Callable[..., Result], work: Workspace, arguments: Sequence[tuple[Any, ...]]
    ) -> list[Result]:
        """`job(work, recipe, ...)` for each tuple of a recipe and further arguments."""
        if not self.client:
            return [job(work, *each) for each in arguments]
        jobs = [_Job(job, work, *each) for each in arguments]
        return self.client.gather(self.client.map(_Job.run, jobs, pure=False))

    def check(self, work: Workspace, recipes: Sequence[Recipe], dev: Development) -> None:
        """Stop at once if a worker can't see the cache or the data, or would work in vain."""
        if not self.client:
            return
        token = work.cache.folder / f"seen-{uuid.uuid4().hex}"
        token.touch(0o600)
        try:
            setups = [(recipe.table(), _setup(recipe)) for recipe in recipes]
            faults = self.client.run(_incompatibility, token, dev.cases[0].samples[0].file, setups)
        except ModuleNotFoundError as error:
            raise AutomedError(f"A worker cannot run automed: {error}. Install it there.") from None
        finally:
            token.unlink()
        if lines := [f"The worker {name} {text}" for name, text in faults.items() if text]:
            raise AutomedError("\n".join(lines))


def survives(job: Callable[..., Any], work: Workspace, recipe: Recipe, *arguments: Any) -> bool:
    """Run a job in a process of its own, for what it leaves in the cache. Says if it lived."""
    sent = pickle.dumps(_Job(job, work, recipe, *arguments))
    program = "import pickle, sys; pickle.load(sys.stdin.buffer).run()"
    return not subprocess.run([sys.executable, "-c", program], input=sent, check=False).returncode


@contextmanager
def connect(scheduler: str | None, local: int | None) -> Iterator[Workers]:
    """The workers of a scheduler, or so many new local ones, or none."""
    if not (scheduler or local):
        yield Workers()
        return
    if scheduler and local:
        raise AutomedError("Give either --scheduler or --workers, not both.")
    try:
        import dask.config
        from distributed import Client, LocalCluster
    except ImportError:
        raise AutomedError(
            'Workers need Dask. Install the extra: pip install ".[cluster]"'
        ) from None
    with ExitStack() as stack:
        address: Any = scheduler
        if local:
            share = {"OMP_NUM_THREADS": str(max(cores() // local, 1))}
            # Dask would write its thread counts into this process whenever a worker starts.
            stack.enter_context(dask.config.set({"distributed.nanny.pre-spawn-environ": {}}))
            address = stack.enter_context(
                LocalCluster(
                    n_workers=local, threads_per_worker=1, memory_limit=0,
                    dashboard_address="127.0.0.1:0", scheduler_kwargs={"dashboard": False},
                    host="127.0.0.1", env=share, silence_logs=50,
                )
            )  # fmt: skip
        try:
            client = stack.enter_context(Client(address, timeout=15, set_as_default=False))
            client.wait_for_workers(1, timeout=_SECONDS_TO_WAIT_FOR_A_WORKER)
        except (OSError, ValueError) as error:
            raise AutomedError(f"No workers answer at {scheduler}: {error}") from None
        yield Workers(client, len(client.nthreads()))


class _Job:
    """A job on its way. Its recipe goes as plain tables, for the worker's own plugins to fill."""

    def __init__(self, job: Callable[..., Any], work: Workspace, recipe: Recipe, *rest: Any):
        self.job, self.tables, self.arguments = job, recipe.table(), rest
        self.cache, self.run_id = work.cache.folder, work.cache.run
        self.seconds = work.clock.deadline - work.clock.elapsed

    def run(self) -> Any:
        work = Workspace(Cache(self.cache, self.run_id))
        work.clock.deadline = self.seconds
        with _ONE_JOB_AT_A_TIME, threads(cores()), threadpool_limits(cores()):
            return self.job(work, checked(self.tables, "On a worker"), *self.arguments)


def _setup(recipe: Recipe) -> dict[str, object]:
    """The machine's contribution to the cache's keys. Work under other keys is never found."""
    runtime = asdict(Runtime.choose(recipe.compute).for_work(math.inf, 224))
    return runtime | library_versions() | {"the readers": [r.name for r in loaded_readers()]}


def _incompatibility(
    token: Path, image: Path, setups: Sequence[tuple[Tables, dict[str, object]]]
) -> str | None:
    for what, file in (("cache", token), ("data", image)):
        if not os.access(file, os.R_OK):
            return f"cannot see the {what} in {file.parent}. Put it on a shared file system."
    for tables, wanted in setups:
        try:
            recipe = checked(tables, "its recipe")
        except AutomedError as error:
            return f"lacks a plugin. {error}"
        try:
            own = _setup(recipe)
        except AutomedError as error:
            return f"lacks the device. {error}"
        if other := [f"{n} {own.get(n)}, not {v}" for n, v in wanted.items() if own.get(n) != v]:
            return (
                f"has {'; '.join(other)}, so this process could not use its results. Start the "
                "run on a machine like the workers, with the same packages, or set "
                "compute.device and compute.precision to what all of them have."
            )
    return None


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
