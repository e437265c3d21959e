"""The commands that start from data: run, fit and audit."""

import json
from typing import Any

import click

import automed
from automed.cli import options
from automed.report.sections import show
from automed.text.terminal import printable


@click.command()
@click.argument("recipe")
@click.option(
    "--data",
    multiple=True,
    metavar="PATH",
    callback=lambda context, option, given: given or None,
    help="A folder, a table, or a known set's name. Repeat it for several sites.",
)
@options.out
@options.settings
@click.option(
    "--seeds",
    type=click.IntRange(1),
    metavar="N",
    help="Train N times on the one split, and report the spread of the scores.",
)
@click.option("--dry-run", is_flag=True, help="Check everything and estimate the time; no more.")
@options.workers
@options.scheduler
def run(dry_run: bool, workers: int | None, scheduler: str | None, **given: Any) -> None:
    """Run RECIPE: a file, or the name of a shipped recipe."""
    from automed.api import running

    if dry_run:
        click.echo(printable(running.dry_run(**given)))
    else:
        show(running.run(**given, workers=workers, scheduler=scheduler).sections())


@click.command()
@click.argument("data", nargs=-1, required=True)
@click.option("--minutes", type=float, metavar="N", help="The time to spend. [default: 10]")
@click.option(
    "--backbone",
    "backbones",
    multiple=True,
    metavar="NAME",
    help="Also try this backbone, timm model, OWNER/NAME on the hub, or folder. Repeatable.",
)
@options.out
@options.settings
@options.workers
@options.scheduler
def fit(**given: Any) -> None:
    """Find the best model for DATA in the time given. Ctrl-C keeps the best so far."""
    show(automed.fit(**given).sections())


@click.command()
@click.argument("data", nargs=-1, required=True)
@click.option(
    "--manifest",
    metavar="FILE.csv",
    help="Write what was read of each file, to correct and give back as the data.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with every file concerned.")
@options.settings
def audit(as_json: bool, **given: Any) -> None:
    """Look in DATA for copies, look-alikes, overlap and shortcuts. It trains no network."""
    found = automed.audit(**given)
    if as_json:
        click.echo(json.dumps(found.results, indent=2))
    else:
        show(found.sections())


COMMANDS = [run, fit, audit]
