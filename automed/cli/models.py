"""The commands that start from a finished run: predict, evaluate, adapt, compare and export."""

from pathlib import Path
from typing import Any

import click

from automed.cli import options
from automed.cli.output import echo_file
from automed.errors import AutomedError
from automed.process.progress import note
from automed.report.sections import show
from automed.text.spreadsheets import as_csv
from automed.text.terminal import printable


@click.command()
@click.argument("run")
@click.argument("paths", nargs=-1, required=True)
@click.option("--out", type=click.Path(path_type=Path), metavar="FILE.csv", help="Else stdout.")
@click.option("--masks", metavar="DIR", help="A new folder for the outlines, as PNG or NIfTI.")
@click.option("--seg", is_flag=True, help="With --masks, also write DICOM SEG for DICOM images.")
@options.settings
@options.plugins
def predict(
    run: str,
    paths: tuple[str, ...],
    out: Path | None,
    masks: str | None,
    seg: bool,
    set: dict[str, Any],
    plugins: tuple[Path, ...],
) -> None:
    """Predict for each case in files, folders or a table. Exits with 1 if one cannot be read."""
    if out and not _may_write(out):
        raise AutomedError(
            f"{out} must be a new file in a folder that exists, or earlier predictions."
        )
    from automed.api.predicting import load
    from automed.files.drafts import replacing

    predictor = load(run, plugins)
    table = predictor.predict(paths, set=set, masks=masks, seg=seg)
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
    if errors := table["error"].drop_null().to_pylist():
        note(
            "\n  ".join(
                [f"Unreadable or incomplete, and so not predicted: {len(errors)}.", *errors[:10]]
            )
        )
        raise SystemExit(1)


def _may_write(file: Path) -> bool:
    """Never over a file of the user's, such as their table of labels."""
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
    from automed.api import evaluating

    show(evaluating.evaluate(**given).sections())


@click.command()
@click.argument("run")
@click.argument("data", nargs=-1, required=True)
@options.out
@options.settings
@options.plugins
def adapt(**given: Any) -> None:
    """Adapt the model of RUN to a few dozen labelled local cases, and write a new run."""
    from automed.api import evaluating

    show(evaluating.adapt(**given).sections())


@click.command()
@click.argument("runs", nargs=-1, required=True, metavar="RUN RUN...")
def compare(runs: tuple[str, ...]) -> None:
    """Compare runs with the first: as pairs, where they share their test rows."""
    from automed.api import comparing

    show(comparing.compare(*runs).sections())


@click.command()
@click.argument("run")
@click.option("--onnx", "file", required=True, metavar="FILE", help="The graph to write.")
@options.plugins
def export(run: str, file: str, plugins: tuple[Path, ...]) -> None:
    """Write the model of RUN as one ONNX graph, from preprocessed pixels to probabilities."""
    from automed.api.predicting import load

    difference = load(run, plugins).export(file)
    agreement = f"In ONNX Runtime it agrees with the model within {difference:.1g}."
    click.echo(f"Wrote {printable(file)}. {agreement}")


COMMANDS = [predict, evaluate, adapt, compare, export]
