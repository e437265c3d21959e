"""`compare`: runs against the first, paired where they share their test cases."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from automed.api.inputs import as_path
from automed.api.result import Result
from automed.cohort.stratification import coarsest
from automed.errors import AutomedError
from automed.evaluation.scores import difference
from automed.evaluation.significance import holm_correction
from automed.report import comparisons
from automed.report.sections import Section, Shown
from automed.targets.predictions import Predictions
from automed.targets.tasks import read_target

_LEAST_SHARED = 0.8


@dataclass(frozen=True, repr=False)
class Comparison(Shown):
    """Runs, and how each later one differs from the first."""

    runs: list[Result]
    differences: list[dict[str, Any] | None]
    """Each later run less the first, with intervals and p-values. None if cases or tasks differ."""
    paired: list[int]
    """How many test cases each later run shares with the first, with the same label."""

    def sections(self) -> list[Section]:
        """The printed summary."""
        named = [(str(run.folder), run.results) for run in self.runs]
        return comparisons.of_runs(named, self.differences, self.paired)


def compare(*runs: str | Path | Result) -> Comparison:
    """Compare two or more runs."""
    if len(runs) < 2:
        raise AutomedError("Give two or more runs to compare.")
    first, *others = (Result(as_path(run, "results, or their folders")) for run in runs)
    differences, paired = map(list, zip(*(_paired(each, first) for each in others), strict=True))
    compared = first.results["compared"]
    holm_correction([each[metric] for each in differences if each for metric in compared])
    return Comparison([first, *others], differences, paired)


def _paired(one: Result, other: Result) -> tuple[dict[str, Any] | None, int]:
    """The differences on the cases that both tested, if those are most of each one's cases."""
    if (one.results["task"], one.classes) != (other.results["task"], other.classes):
        return None, 0
    (rows, first), (other_rows, second) = _predictions(one), _predictions(other)
    shared = sorted(rows.keys() & other_rows.keys())
    if len(shared) < _LEAST_SHARED * max(len(rows), len(other_rows)):
        return None, len(shared)
    first = first[np.array([rows[case] for case in shared])]
    second = second[np.array([other_rows[case] for case in shared])]
    groups = coarsest(first.groups, second.groups)
    first, second = replace(first, groups=groups), replace(second, groups=groups)
    return difference(read_target(one.results), first, second, seed=0), len(shared)


def _predictions(run: Result) -> tuple[dict[tuple[Any, ...], int], Predictions]:
    """The predictions, and each case's row by content and label, whatever its files are named."""
    table, target, images = run.predictions, read_target(run.results), defaultdict(list)
    for row in run.splits.to_pylist():
        images[row.get("case", row["path"])].append(row)
    listed = [images[path] for path in table["path"].to_pylist()]
    labels = table["label"].to_pylist()
    rows_of_cases, copies = {}, Counter[Any]()
    for row, (files, label) in enumerate(zip(listed, labels, strict=True)):
        case = tuple(sorted(each["digest"] for each in files)), label
        copies[case] += 1
        rows_of_cases[*case, copies[case]] = row
    predictions = Predictions(
        target.encode(labels),
        *target.read_columns([column.to_numpy() for column in table.columns[2:]]),
        groups=np.array([rows[0]["group"] for rows in listed]),
        folds=table.columns[-1].to_numpy() if run.results["folds"] else None,
    )
    return rows_of_cases, predictions
