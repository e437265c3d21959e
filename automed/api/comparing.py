"""`compare`: runs against the first, paired where they share their test cases."""

from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from automed.api.inputs import as_path
from automed.api.result import Result
from automed.data.stratification import coarsest
from automed.errors import AutomedError
from automed.evaluation.scores import difference
from automed.evaluation.significance import holm_correction
from automed.report import comparisons
from automed.report.sections import Section, Shown
from automed.targets.base import Predictions
from automed.targets.tasks import read_target


@dataclass(frozen=True, repr=False)
class Comparison(Shown):
    """Runs, and how each later one differs from the first."""

    runs: list[Result]
    differences: list[dict[str, Any] | None]
    """Each later run less the first, with intervals and p-values. None if cases or tasks differ."""

    def sections(self) -> list[Section]:
        """The printed summary."""
        named = [(str(run.folder), run.results) for run in self.runs]
        return comparisons.of_runs(named, self.differences)


def compare(*runs: str | Path | Result) -> Comparison:
    """Compare two or more runs."""
    if len(runs) < 2:
        raise AutomedError("Give two or more runs to compare.")
    first, *others = (Result(as_path(run, "results, or their folders")) for run in runs)
    differences = [_paired(other, first) for other in others]
    compared = first.results["compared"]
    holm_correction([each[metric] for each in differences if each for metric in compared])
    return Comparison([first, *others], differences)


def _paired(one: Result, other: Result) -> dict[str, Any] | None:
    if (one.results["task"], one.classes) != (other.results["task"], other.classes):
        return None
    (cases, first), (other_cases, second) = _predictions(one), _predictions(other)
    if cases != other_cases:
        return None
    groups = coarsest(first.groups, second.groups)
    first, second = replace(first, groups=groups), replace(second, groups=groups)
    return difference(read_target(one.results), first, second, seed=0)


def _predictions(run: Result) -> tuple[list[tuple[list[str], str]], Predictions]:
    """The test cases by content and label, so that moving or renaming files changes nothing."""
    table, target, images = run.predictions, read_target(run.results), defaultdict(list)
    for row in run.splits.to_pylist():
        images[row.get("case", row["path"])].append(row)
    listed, labels = (
        [images[path] for path in table["path"].to_pylist()],
        table["label"].to_pylist(),
    )
    cases = [(sorted(r["digest"] for r in rows), n) for rows, n in zip(listed, labels, strict=True)]
    predictions = Predictions(
        target.encode(labels),
        *target.read_columns([column.to_numpy() for column in table.columns[2:]]),
        groups=np.array([rows[0]["group"] for rows in listed]),
        folds=table.columns[-1].to_numpy() if run.results["folds"] else None,
    )
    return sorted(cases), predictions[np.array(sorted(range(len(cases)), key=cases.__getitem__))]
