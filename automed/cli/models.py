"""The commands that start from a finished run."""

import secrets
import socket
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click

import automed
from automed.cli import options
from automed.cli.output import echo_file
from automed.errors import AutomedError
from automed.files.drafts import replacing
from automed.process.progress import note, silence
from automed.report.sections import show
from automed.text.spreadsheets import as_csv
from automed.text.terminal import printable

_MOST_ERRORS = 10


@click.command()
@click.argument("run")
@click.argument("paths", nargs=-1, required=True)
@click.option("--out", type=click.Path(path_type=Path), metavar="FILE.csv", help="Else stdout.")
@click.option("--masks", metavar="DIR", help="A new folder for the outlines, as PNG or NIfTI.")
@click.option("--seg", is_flag=True, help="With --masks, also write DICOM SEG for DICOM images.")
@options.settings
@options.plugins
def predict(run: str, paths: tuple[str, ...], out: Path | None, **given: Any) -> None:
    """Predict for each case in files, folders or a table. Exits with 1 if one cannot be read."""
    if out and not _may_write(out):
        raise AutomedError(
            f"{out} must be a new file in a folder that exists, or earlier predictions."
        )
    predictor = automed.load(run, given.pop("plugins"))
    table = predictor.predict(paths, **given)
    text = as_csv([table.column_names, *(row.values() for row in table.to_pylist())])
    if out:
        with replacing(out) as draft:
            draft.write_bytes(text.encode())
    else:
        echo_file(text)
    if predictor.rule:
        note(predictor.rule)
    if predictor.model.about["synthetic"]:
        note("This model was trained on synthetic scans.")
    if unlike := table["unlike_training"].to_pylist().count(True):
        note(f"Unlike the training data: {unlike} of {len(table)}. Do not trust their predictions.")
    _stop_for(table["error"].to_pylist(), ", and so not predicted")


def _stop_for(errors: Sequence[str | None], outcome: str = "") -> None:
    if found := list(filter(None, errors)):
        heading = f"Unreadable or incomplete{outcome}: {len(found):,}."
        note("\n  ".join([heading, *found[:_MOST_ERRORS]]))
        raise SystemExit(1)


def _may_write(file: Path) -> bool:
    """Whether the file is new or holds predictions, and so is no table of the user's."""
    if not file.is_file():
        return file.parent.is_dir() and not file.is_dir()
    with file.open("rb") as earlier:
        header = earlier.readline(100_000)
    return not header or header.rstrip().endswith(b",unlike_training,error")


@click.command()
@click.argument("run")
@click.argument("data", nargs=-1, required=True)
@options.out
@options.settings
@options.plugins
def evaluate(**given: Any) -> None:
    """Test the model of RUN on other labelled DATA, with the full report."""
    show(automed.evaluate(**given).sections())


@click.command()
@click.argument("run")
@click.argument("data", nargs=-1, required=True)
@options.out
@options.settings
@options.plugins
def adapt(**given: Any) -> None:
    """Adapt the model of RUN to a few dozen labelled local cases, and write a new run."""
    show(automed.adapt(**given).sections())


@click.command()
@click.argument("runs", nargs=-1, required=True, metavar="RUN RUN...")
def compare(runs: tuple[str, ...]) -> None:
    """Compare runs with the first: as pairs, where they share their test rows."""
    show(automed.compare(*runs).sections())


@click.command()
@click.argument("run")
@click.option("--onnx", "file", required=True, metavar="FILE", help="The graph to write.")
@options.plugins
def export(run: str, file: str, plugins: tuple[Path, ...]) -> None:
    """Write the model of RUN as one ONNX graph, from preprocessed pixels to probabilities."""
    difference = automed.load(run, plugins).export(file)
    agreement = f"In ONNX Runtime it agrees with the model within {difference:.1g}."
    click.echo(f"Wrote {printable(file)}. {agreement}")


@click.command()
@click.argument("source", metavar="RUN_OR_BACKBONE")
@click.argument("paths", nargs=-1, required=True)
@click.option("--out", required=True, metavar="FILE.parquet", help="The table to write.")
@options.settings
@options.plugins
def embed(source: str, paths: tuple[str, ...], out: str, **given: Any) -> None:
    """Write each case's features, from a run's networks or a backbone such as dinov2."""
    table = automed.embed(source, *paths, out=out, **given)
    if len(rows := table["features"].drop_null()):
        click.echo(printable(f"Wrote {out}: {len(rows):,} × {len(rows[0]):,} features."))
    _stop_for(table["error"].to_pylist())


@click.command()
@click.argument("run")
@click.argument("paths", nargs=-1, required=True)
@click.option("--out", required=True, metavar="DIR", help="A new or empty folder for the pictures.")
@options.settings
@options.plugins
def explain(run: str, paths: tuple[str, ...], **given: Any) -> None:
    """Draw where the model of RUN looked, as a PNG for each case."""
    explanations = automed.explain(run, *paths, **given)
    for each in (each for each in explanations if each.file):
        click.echo(printable(f"{each.file}: {each.caption}"))
    _stop_for([each.error for each in explanations])


@click.command()
@click.argument("run", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8000, help="8000, or 0 for any free one."
)
@options.settings
@options.plugins
def serve(run: Path, port: int, set: dict[str, Any], plugins: tuple[Path, ...]) -> None:
    """Open a page on this machine, to try the model of RUN and review its mistakes."""
    if not all(map(find_spec, ("fastapi", "uvicorn", "python_multipart"))):
        raise AutomedError('Serving needs FastAPI. Install the extra: pip install ".[serve]"')
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise AutomedError(
            f"Port {port} cannot be used: {error.strerror}. Give another, or --port 0."
        ) from None
    with listener:
        token = secrets.token_urlsafe(24)
        click.echo(f"http://127.0.0.1:{listener.getsockname()[1]}/{token}/")
        note("Loading the model. The page opens when it is ready.")

        import uvicorn

        from automed.serve.app import make_app
        from automed.serve.guard import Guard

        app = Guard(make_app(run, automed.load(run, plugins), set), token)
        note("Ready. Press Ctrl-C to stop.")
        silence()
        config = uvicorn.Config(
            app, lifespan="off", ws="none", log_level="warning", proxy_headers=False
        )
        uvicorn.Server(config).run([listener])


COMMANDS = [predict, evaluate, adapt, compare, export, embed, explain, serve]
