"""`run` and `fit`. A recipe is checked here, before the heavy libraries load."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from automed.api.inputs import Source, as_path, as_source, backbone_named
from automed.errors import AutomedError
from automed.experiment.run_folder import choose_folder
from automed.process.clock import Clock
from automed.recipe.files import shipped_recipes
from automed.recipe.loading import load_experiment, with_data
from automed.recipe.schema import Recipe

if TYPE_CHECKING:
    from automed.api.result import Result


def run(
    recipe: str | Path,
    data: Source | None = None,
    *,
    out: str | Path | None = None,
    set: Mapping[str, Any] | None = None,
    seeds: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Result:
    """Run a recipe file, or a shipped recipe by name.

    Args:
        recipe: The file or name.
        data: What replaces the recipe's `data.source`: a path, or a pandas or Arrow table.
        out: The run's folder, which must be new or empty. By default a new one under `runs/`.
        set: Settings by dotted key, as in `{"train.epochs": 0}`.
        seeds: Fit and test so many times on the one split, and report the spread of the scores.
        workers: How many local Dask workers to start.
        scheduler: The address of a Dask scheduler to use.
    """
    clock = Clock()
    as_path(recipe, "a recipe's name or file first, and then the data")
    with nullcontext() if data is None else as_source(data) as source:
        experiment = load_experiment(recipe, with_data(_with_seeds(set, seeds), source))
        folder = choose_folder(out, experiment.name, experiment.recipe.data.paths)
        from automed.api.result import Result
        from automed.experiment.runner import run_experiment

        run_experiment(experiment, folder, clock=clock, scheduler=scheduler, local=workers)
    return Result(folder)


def _with_seeds(settings: Mapping[str, Any] | None, seeds: int | None) -> dict[str, Any]:
    return dict(settings or {}) | ({} if seeds is None else {"seeds": seeds})


def fit(
    data: Source,
    minutes: float | None = None,
    *,
    backbones: str | Sequence[str | Path] = (),
    out: str | Path | None = None,
    set: Mapping[str, Any] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Result:
    """Find the best model for the data in `minutes`, by default 10.

    `backbones` are tried as well as the usual ones. Each is a backbone's name, a timm model's, an
    OWNER/NAME on the Hugging Face hub, or a folder. The rest is as in `run`.
    """
    if data is None:  # which would leave the recipe's own, the demo
        raise AutomedError("The data is None. Give a folder, a table's file, or a table.")
    settings = dict(set or {}) | ({} if minutes is None else {"optimizer.minutes": minutes})
    if settings.get("optimizer.metric") == "accuracy":  # for which rare classes count for less
        settings.setdefault("evaluation.calibration", "prevalence")
    auto = shipped_recipes()["auto"]
    if backbones:
        names = [backbones] if isinstance(backbones, str) else list(map(str, backbones))
        recipe = load_experiment(auto, settings).recipe
        settings["optimizer.space.backbone"] = _candidates(recipe, names)
        settings.setdefault("optimizer.images_per_second", 0)  # they are wanted, however slow
        settings.setdefault("optimizer.for_outlines", [])
    return run(auto, data, out=out, set=settings, workers=workers, scheduler=scheduler)


def _candidates(recipe: Recipe, names: Sequence[str]) -> list[Any]:
    """The search's backbones, with the named ones first."""
    space = recipe.optimizer.space
    usual = space["backbone"].choices or ()
    trained = (space["train.epochs"].when or {}).get("backbone")

    def choice(name: str) -> Any:
        own = backbone_named(name, recipe.plugins)
        if own in (trained, getattr(recipe.optimizer, "fallback", None)):
            return name  # those may go untried, so a bare name stands for it, frozen
        # A usual candidate moves up, with its options.
        same = (each for each in usual if isinstance(each, dict) and each["use"] == name)
        return next(same, own)

    added = [choice(name) for name in dict.fromkeys(names)]
    return [*added, *(each for each in usual if each not in added)]


def dry_run(
    recipe: str | Path,
    data: str | Path | Sequence[str | Path] | None = None,
    *,
    out: str | Path | None = None,
    set: Mapping[str, Any] | None = None,
    seeds: int | None = None,
) -> str:
    """The recipe with every default, the split and the time that a run would take, as TOML."""
    experiment = load_experiment(recipe, with_data(_with_seeds(set, seeds), data))
    choose_folder(out, experiment.name, experiment.recipe.data.paths)
    from automed.experiment import runner

    return runner.dry_run(experiment)
