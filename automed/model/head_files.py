"""A head's files, in a model's folder or an entry of the cache."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from automed.files.storage import read_arrays, write_arrays
from automed.model.head import Head, Solution
from automed.model.linear import LinearModel
from automed.model.pooling import Pooler
from automed.model.variables import Variable
from automed.plugin.classifier import Classifier
from automed.plugin.pooling import Pooling


def write_head(folder: Path, head: Head, prefix: str = "") -> dict[str, Any]:
    """Write a head's arrays. Returns the rest of it, apart from its components, as plain values."""
    arrays = {"columns": head.columns, "usual_views": head.pooler.usual, "sites": head.site_axes}
    given = {name: each for name, each in arrays.items() if each is not None}
    write_arrays(folder / f"{prefix}columns.safetensors", given)
    if head.pooler.state:
        write_arrays(folder / f"{prefix}pooling.safetensors", head.pooler.state)
    for number, solution in enumerate(head.solutions):
        write_arrays(folder / f"{prefix}{_state_file(number)}", solution.state)
    for number, linear in enumerate(head.linear):
        write_arrays(folder / f"{prefix}linear_{number}.safetensors", vars(linear))
    return {
        "variables": [asdict(each) for each in head.variables],
        "repeats": head.repeats,
        "linear": len(head.linear),
        "solutions": [
            {name: value for name, value in vars(each).items() if name != "state"}
            for each in head.solutions
        ],
    }


def read_head(
    folder: Path,
    description: Mapping[str, Any],
    classifier: Classifier,
    pooling: Pooling | None,
    *,
    prefix: str = "",
) -> Head:
    """The reverse of `write_head`."""
    arrays = read_arrays(folder / f"{prefix}columns.safetensors")
    learned = folder / f"{prefix}pooling.safetensors"
    state = read_arrays(learned) if learned.exists() else {}
    return Head(
        classifier=classifier,
        columns=arrays["columns"],
        pooler=Pooler(pooling, state, arrays.get("usual_views")),
        variables=[Variable(**each) for each in description["variables"]],
        site_axes=arrays.get("sites"),
        repeats=description["repeats"],
        solutions=[
            Solution(read_arrays(folder / f"{prefix}{_state_file(number)}"), **each)
            for number, each in enumerate(description["solutions"])
        ],
        linear=[
            LinearModel(**read_arrays(folder / f"{prefix}linear_{number}.safetensors"))
            for number in range(description["linear"])
        ],
    )


def _state_file(number: int) -> str:
    return f"classifier_{number}.safetensors" if number else "classifier.safetensors"
