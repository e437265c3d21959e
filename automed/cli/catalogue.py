"""The commands about the installation: its plugins, recipes, cache and weights."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

import click

from automed.cli import options
from automed.cli.output import echo_file
from automed.errors import AutomedError, suggestion
from automed.plugin.registry import KINDS, Registry
from automed.recipe import reference
from automed.recipe.files import locate, read_tables, shipped_recipes
from automed.report.sections import Grid, Section, show


@click.command()
@click.argument("name", required=False)
@options.plugins
def plugins(name: str | None, plugins: tuple[Path, ...]) -> None:
    """List the components, or show the options of NAME."""
    registry = Registry(plugins)
    entries = sorted(registry.entries, key=lambda entry: entry.component.name)
    sections: list[Section] = []
    if name is None:
        for kind in KINDS:
            of_kind = [(e.component, e.package) for e in entries if e.component.kind == kind]
            rows = [[each.name, package, each.summary()] for each, package in of_kind]
            sections.append(Grid(kind, ["name", "package", "what it does"], rows))
        sections += registry.clashes()
    for entry in (each for each in entries if each.component.name == name):
        component = entry.component
        title = f"{component.kind} {name}, from {entry.package}: {component.summary()}"
        sections.append(Grid(title, ["option", "default", "meaning"], reference.options(component)))
    failures = [f"The plugin {n} failed to load: {why}" for n, why in registry.failures.items()]
    if name and not sections:
        hint = suggestion(name, {entry.component.name for entry in entries})
        raise AutomedError("\n".join([f'There is no component "{name}". {hint}', *failures]))
    show([*sections, *failures])


@click.command()
@click.argument("name", required=False)
@click.option("--schema", is_flag=True, help="Print a JSON Schema of recipes, for editors.")
def recipes(name: str | None, schema: bool) -> None:
    """List the shipped recipes, or print NAME to start from."""
    if schema:
        click.echo(json.dumps(reference.json_schema(Registry()), indent=2))
    elif name:
        echo_file(locate(name).read_bytes().decode("utf-8-sig"))
    else:
        rows = [[each, read_tables(file)["title"]] for each, file in shipped_recipes().items()]
        show([Grid("Shipped recipes", ["name", "title"], rows)])


@click.command("new-plugin")
@click.argument("name")
@click.option("--kind", type=click.Choice(list(KINDS)), default="selector", show_default=True)
def new_plugin(name: str, kind: str) -> None:
    """Write a working plugin package in the new folder NAME."""
    from automed.plugin.scaffold import write_package

    folder = write_package(name, kind, Path())
    click.echo(
        f"Wrote {folder}. To try it:\n  pip install -e './{folder}[test]'\n  pytest {folder}\n"
        f"  automed run {folder / 'recipe.toml'}"
    )


@click.command()
@click.option("--clear", is_flag=True, help="Remove all that no live run is using.")
def cache(clear: bool) -> None:
    """Show what the cache holds, or clear it."""
    from automed.cache.store import Cache, size_limit

    store = Cache()
    if clear:
        click.echo(f"Removed {store.shrink(0) / 1e6:,.1f} MB.\n")
    contents, sizes = store.contents(), Counter[str]()
    for entry, size in contents.items():
        sizes[entry.parent.name] += size
    counts = Counter(entry.parent.name for entry in contents)
    rows = [[step, str(counts[step]), f"{size / 1e6:,.1f}"] for step, size in sizes.items()]
    total = f"{sizes.total() / 1e9:.2f} GB in {store.folder}, of at most {size_limit() / 1e9:g} GB."
    show([*([Grid("Cached steps", ["step", "entries", "MB"], rows)] if rows else []), total])


@click.command()
def doctor() -> None:
    """Print what a bug report needs: versions, the device, the cache, weights and plugins."""
    from automed.api.diagnosing import diagnose

    show(diagnose())


@click.command()
@click.argument("recipe")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="weights",
    show_default=True,
    metavar="DIR",
    help="The folder. What it holds for other recipes is kept.",
)
@options.settings
def download(recipe: str, out: Path, set: dict[str, Any]) -> None:
    """Fetch RECIPE's weights into a folder, for a machine with no network. fit's is "auto"."""
    from automed.experiment.offline import gather_weights
    from automed.recipe.loading import load_experiment

    gathered = gather_weights(load_experiment(recipe, set), out.expanduser())
    rows = [[", ".join(users), f"{f.stat().st_size / 1e6:,.0f}"] for f, users in gathered.items()]
    advice = (
        "Copy the folder to the other machine. There, set HF_HOME and TORCH_HOME to its full "
        "path, and HF_HUB_OFFLINE to 1."
    )
    show([Grid(f"Weights in {out}", ["for", "MB"], rows), advice])


COMMANDS = [plugins, recipes, new_plugin, cache, doctor, download]
