"""The commands that look inside a model: embed and explain."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from automed.cli import options
from automed.process.progress import note
from automed.text.terminal import printable

_MOST_ERRORS = 10


@click.command()
@click.argument("source", metavar="RUN_OR_BACKBONE")
@click.argument("paths", nargs=-1, required=True)
@click.option("--out", required=True, metavar="FILE.parquet", help="The table to write.")
@options.settings
@options.plugins
def embed(source: str, paths: tuple[str, ...], out: str, **given: Any) -> None:
    """Write each case's features, from a run's networks or a backbone such as dinov2."""
    from automed.api import embedding

    table = embedding.embed(source, *paths, out=out, **given)
    if len(rows := table["features"].drop_null()):
        click.echo(printable(f"Wrote {out}: {len(rows):,} × {len(rows[0]):,} features."))
    _stop_for(table["error"].drop_null().to_pylist())


@click.command()
@click.argument("run")
@click.argument("paths", nargs=-1, required=True)
@click.option(
    "--out",
    required=True,
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="A new or empty folder for the pictures.",
)
@options.settings
@options.plugins
def explain(run: str, paths: tuple[str, ...], **given: Any) -> None:
    """Draw where the model of RUN looked, as a PNG for each case."""
    from automed.api import explaining

    explanations = explaining.explain(run, *paths, **given)
    for each in (each for each in explanations if each.file):
        click.echo(printable(f"{each.file}: {each.caption}"))
    _stop_for([each.error for each in explanations if each.error])


def _stop_for(errors: Sequence[str]) -> None:
    if errors:
        note("\n  ".join([f"Unreadable or incomplete: {len(errors):,}.", *errors[:_MOST_ERRORS]]))
        raise SystemExit(1)


COMMANDS = [embed, explain]
