"""`run` and `fit`. A recipe is checked here, before the heavy libraries load."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from automed.clock import Clock
from automed.experiment.run_folder import choose_folder
from automed.recipe.files import shipped_recipes
from automed.recipe.loading import load_experiment, with_data

if TYPE_CHECKING:
    from automed.api.result import Result


def run(
    recipe: str | Path,
    data: str | Path | None = None,
    *,
    out: str | Path | None = None,
    set: Mapping[str, Any] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Result:
    """Run a recipe file, or a shipped recipe by name.

    Args:
        recipe: The file or name.
        data: What replaces the recipe's `data.source`.
        out: The run's folder, which must be new or empty. By default a new one under `runs/`.
        set: Settings by dotted key, as in `{"train.epochs": 0}`.
        workers: How many local Dask workers to start.
        scheduler: The address of a Dask scheduler to use.
    """
    clock = Clock()
    experiment = load_experiment(recipe, with_data(set, data))
    folder = choose_folder(out, experiment.name, experiment.recipe.data.source)
    from automed.api.result import Result
    from automed.experiment.runner import run_experiment

    run_experiment(experiment, folder, clock=clock, scheduler=scheduler, local=workers)
    return Result(folder)


def fit(
    data: str | Path,
    minutes: float | None = None,
    *,
    out: str | Path | None = None,
    set: Mapping[str, Any] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Result:
    """Find the best model for the data in `minutes`, by default 10. The rest is as in `run`."""
    settings = dict(set or {}) | ({} if minutes is None else {"optimizer.minutes": minutes})
    auto = shipped_recipes()["auto"]
    return run(auto, data, out=out, set=settings, workers=workers, scheduler=scheduler)


def dry_run(
    recipe: str | Path,
    data: str | Path | None = None,
    *,
    out: str | Path | None = None,
    set: Mapping[str, Any] | None = None,
) -> str:
    """The recipe with every default, the split and the time that a run would take, as TOML."""
    experiment = load_experiment(recipe, with_data(set, data))
    choose_folder(out, experiment.name, experiment.recipe.data.source)
    from automed.experiment import runner

    return runner.dry_run(experiment)
