"""From a recipe file and `--set` to checked recipes, before any work starts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pydantic
import tomli_w

from automed.errors import AutomedError, suggestion
from automed.plugin.backbone import Backbone
from automed.plugin.component import Component
from automed.plugin.options import Options
from automed.plugin.registry import Registry
from automed.plugin.space import Range, Settings
from automed.recipe.files import default_tables, locate, read_tables
from automed.recipe.layering import Tables, overlay, pinning
from automed.recipe.messages import explain
from automed.recipe.schema import Recipe

_SEARCHABLE = {
    "preprocess", "augment", "backbone", "pretraining", "train", "pooling", "selector", "classifier"
}  # fmt: skip


class _PluginFiles(Options):
    plugins: tuple[Path, ...] = ()


@dataclass(frozen=True)
class Experiment:
    """A recipe and the variants that run beside it, on the same split."""

    name: str
    recipe: Recipe
    variants: Mapping[str, Recipe] = field(default_factory=dict)

    def possibilities(self) -> Iterator[Recipe]:
        """The recipe and its variants, and each of them at every end and choice of its search.

        An ensemble stands as its members.
        """
        for recipe in (self.recipe, *self.variants.values()):
            yield from recipe.members
            for _, settings in _extremes(recipe):
                if all(_offers(recipe.optimizer.space[k], v) for k, v in settings.items()):
                    yield without_search(recipe, settings)

    def backbones(self) -> list[Backbone]:
        """Every network that one of the possibilities could build."""
        parts = (part for each in self.possibilities() for part in each.backbone.parts())
        return list({repr(part): part for part in parts}.values())

    @property
    def affords_folds(self) -> bool:
        """Whether repeating the experiment in outer folds costs little, or fits its time budget."""
        return self.recipe.optimizer.plans_time or not any(r.trains for r in self.possibilities())

    def toml(self) -> str:
        """The text of a recipe that repeats this one, with every default filled in."""
        tables = self.recipe.table()
        variants = {name: _changes(tables, each.table()) for name, each in self.variants.items()}
        return tomli_w.dumps(tables | ({"variants": variants} if variants else {}))


def load_experiment(recipe: str | Path, settings: Mapping[str, Any] | None = None) -> Experiment:
    """Read a recipe, lay `settings` and then each variant over it, and check them all."""
    file = locate(recipe)
    where = f"{file.name} with your settings" if settings else file.name
    tables = pinning(read_tables(file), settings or {})
    changes = tables.pop("variants", {})
    if not isinstance(changes, dict) or not all(isinstance(c, dict) for c in changes.values()):
        raise AutomedError(f"{where}: each variant is a table, as in [variants.my_variant].")
    base = checked(tables, where)
    _check_whole(base, where)
    variants = {}
    for name, change in changes.items():
        place = f'{where}, variant "{name}"'
        variant = variants[name] = checked(pinning(tables, change), place)
        _check_whole(variant, place)
        same_folds = variant.split.table() | {"folds": base.split.folds}
        if variant.data != base.data or same_folds != base.split.table():
            raise AutomedError(
                f"{place}: a variant runs on the recipe's own data and split, so of [data] and "
                "[split] it can change only split.folds. Make it a run of its own."
            )
    return Experiment(file.stem, base, variants)


def with_data(
    settings: Mapping[str, Any] | None, data: str | Path | Sequence[str | Path] | None
) -> dict[str, Any]:
    """The settings, with `data` as the source. A folder of the user's outranks a set's name."""
    given = [] if data is None else [data] if isinstance(data, str | Path) else list(data)
    settings = dict(settings or {})
    if given[1:]:
        settings["data.source"] = list(map(Path, given))
    elif given:
        [only] = given
        settings["data.source"] = Path(only) if only and Path(only).exists() else only
    return settings


def default_recipe(settings: Mapping[str, Any] | None, only: tuple[str, ...] = ("",)) -> Recipe:
    """The defaults under some settings, for commands that take no recipe."""
    for key in settings or {}:
        if not key.startswith(only):
            raise AutomedError(f'"{key}" is fixed in the model. Set only: {", ".join(only)}')
    return checked(overlay(default_tables(), settings or {}), "Your settings")


def without_search(recipe: Recipe, *layers: Settings, where: str = "A trial") -> Recipe:
    """The recipe with a trial's settings in place of its optimizer."""
    tables = recipe.table() | {"optimizer": {"use": "none"}}
    for settings in layers:
        tables = overlay(tables, settings)
    return checked(tables, where)


def checked(tables: Tables, where: str) -> Recipe:
    """The tables as a recipe, or an error that names each wrong place."""
    try:
        files = _PluginFiles.model_validate({"plugins": tables.get("plugins", ())}).plugins
        return Recipe.model_validate(tables, context=Registry(files))
    except pydantic.ValidationError as error:
        problems = explain(error, tables)
        raise AutomedError("\n".join(f"{where}: {each}" for each in problems)) from None


def _check_whole(recipe: Recipe, where: str) -> None:
    """Check what no single table can tell: that files exist, and that the search can run."""
    tables = (each for member in recipe.members for _, each in member)
    for component in (each for each in tables if isinstance(each, Component)):
        for value in component.walk():
            if isinstance(value, Path) and not value.exists():
                raise AutomedError(f"{where}: [{component.kind}] names {value}, which is missing.")
    optimizer = recipe.optimizer
    if not optimizer.searches:
        return
    if not optimizer.space:
        raise AutomedError(f"{where}: [optimizer.space] is empty. Give it a range to search.")
    if not (optimizer.most_trials() or optimizer.minutes):
        raise AutomedError(f"{where}: [optimizer] needs a budget. Set trials or minutes.")
    for key in (*optimizer.space, *optimizer.trial):
        if (table := key.partition(".")[0]) not in _SEARCHABLE:
            raise AutomedError(
                f'{where}: [optimizer] cannot vary "{key}", only what lies after the split. '
                + suggestion(table, _SEARCHABLE)
            )
    for key in optimizer.combine.keys() & optimizer.space.keys():
        choices = optimizer.space[key].choices or ()
        if len(choices) > 1:
            together = {key: optimizer.search_space().combined(key, choices)}
            without_search(recipe, together, where=f'{where}, combining "{key}"')
    for key, each in optimizer.space.items():
        for other in each.when or ():
            if other not in optimizer.space:
                raise AutomedError(
                    f'{where}: [optimizer.space] "{key}" depends on "{other}", which is not '
                    f"searched. {suggestion(other, optimizer.space)}"
                )
    for key, settings in _extremes(recipe):
        without_search(recipe, settings, dict(optimizer.trial), where=f'{where}, searching "{key}"')


def _extremes(recipe: Recipe) -> Iterator[tuple[str, Settings]]:
    """Each range's ends or choices, together with the settings that make it apply."""
    space = recipe.optimizer.space if recipe.optimizer.searches else {}

    def one_of(key: str, wanted: Any) -> Any:
        values = wanted if isinstance(wanted, list) else [wanted]
        return next((each for each in values if _offers(space[key], each)), values[0])

    for key, each in space.items():
        needed = {other: one_of(other, wanted) for other, wanted in (each.when or {}).items()}
        for value in each.choices or (each.value(0), each.value(0.37), each.value(1)):
            yield key, needed | {key: value}


def _offers(options: Range, value: Any) -> bool:
    return not options.choices or value in options.choices


def _changes(base: Tables, variant: Tables) -> Tables:
    """The changes to lay over `base` to get `variant`."""
    if base.get("use") != variant.get("use"):
        return variant
    return {
        key: _changes(old, value)
        if isinstance(old, dict) and key not in ("space", "trial")
        else value
        for key, value in variant.items()
        if value != (old := base.get(key))
    }
