"""`compare`: runs against the first, paired where they share their test rows."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from automed.api.result import Result
from automed.arrays import Array
from automed.errors import AutomedError
from automed.evaluation.scoring import difference
from automed.report import summary
from automed.report.sections import Section, Shown
from automed.targets.base import Predictions


@dataclass(frozen=True, repr=False)
class Comparison(Shown):
    """Runs, and how each later one differs from the first."""

    runs: list[Result]
    differences: list[dict[str, Any] | None]
    """For each later run: it minus the first, with intervals. None if their test rows differ."""

    def sections(self) -> list[Section]:
        """The printed summary."""
        named = [(str(run.folder), run.results) for run in self.runs]
        return summary.of_comparison(named, self.differences)


def compare(*runs: str | Path | Result) -> Comparison:
    """Compare two or more runs."""
    if len(runs) < 2:
        raise AutomedError("Give two or more runs to compare.")
    first, *others = (run if isinstance(run, Result) else Result(Path(run)) for run in runs)
    return Comparison([first, *others], [_paired(other, first) for other in others])


def _paired(one: Result, other: Result) -> dict[str, Any] | None:
    (rows, predictions), (other_rows, other_said) = _predictions(one), _predictions(other)
    if one.classes != other.classes or rows != other_rows:
        return None
    groups = _coarsest(predictions.groups, other_said.groups)
    both = (
        Predictions(e.labels, e.outputs, e.predicted, groups) for e in (predictions, other_said)
    )
    return difference(next(both), next(both), seed=0)


def _predictions(run: Result) -> tuple[list[tuple[str, str]], Predictions]:
    """The test rows by content and label, so that moving or renaming files changes nothing."""
    table, number = run.predictions, {name: at for at, name in enumerate(run.classes)}
    splits = {row["path"]: row for row in run.splits.to_pylist()}
    listed = [splits[path] for path in table["path"].to_pylist()]
    rows = [(row["digest"], row["label"]) for row in listed]
    predictions = Predictions(
        np.array([number[label] for _, label in rows]),
        np.column_stack(table.columns[3:]),
        np.array([number[name] for name in table["predicted"].to_pylist()]),
        np.array([row["group"] for row in listed]),
    )
    return sorted(rows), predictions[np.array(sorted(range(len(rows)), key=rows.__getitem__))]


def _coarsest(first: Array, second: Array) -> Array:
    """Groups that keep together whatever either run kept together."""
    second = second + first.max() + 1
    graph = coo_array((np.ones(len(first)), (first, second)), shape=(second.max() + 1,) * 2)
    return connected_components(graph, directed=False)[1][first]
