"""The commands about this machine and others: doctor and download."""

from pathlib import Path
from typing import Any

import click

from automed.cli import options
from automed.report.sections import Grid, show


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


COMMANDS = [doctor, download]
