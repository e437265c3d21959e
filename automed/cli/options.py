"""Options that several commands share."""

from pathlib import Path

import click

from automed.recipe.layering import parse_assignments

settings = click.option(
    "--set",
    "set",
    multiple=True,
    metavar="KEY=VALUE",
    callback=lambda context, option, given: parse_assignments(given),
    help="Change a setting, as in train.epochs=0. May be repeated.",
)
out = click.option(
    "--out",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="The run's folder, new or empty. By default a new one under runs/.",
)
workers = click.option(
    "--workers", type=click.IntRange(1), metavar="N", help="Start N local Dask workers."
)
scheduler = click.option("--scheduler", metavar="ADDRESS", help="Use a Dask cluster's workers.")
plugins = click.option(
    "--plugin",
    "plugins",
    multiple=True,
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="A Python file that supplies components. May be repeated.",
)
