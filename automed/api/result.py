"""A finished run, read from its folder."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from automed.data.dataset import Finding
from automed.errors import AutomedError
from automed.report import summary
from automed.report.sections import Section, Shown
from automed.storage import read_json

FORMAT = 1
_RESERVED = ("path", "label", "predicted", "unlike_training", "error")


def probability_columns(classes: Sequence[str]) -> list[str]:
    """Each class's column: its own name, unless some class is named like another column."""
    return [f"p_{name}" if set(classes) & set(_RESERVED) else name for name in classes]


@dataclass(frozen=True, repr=False)
class Result(Shown):
    """What `run`, `fit` and `evaluate` give. `Result(folder)` opens an earlier one."""

    folder: Path

    def __post_init__(self) -> None:
        object.__setattr__(self, "folder", Path(self.folder))
        if self.results["format"] > FORMAT:
            raise AutomedError(
                f"{self.folder} has format {self.results['format']}, and this automed reads up to "
                f"{FORMAT}. Upgrade automed."
            )

    @cached_property
    def results(self) -> dict[str, Any]:
        """All of results.json."""
        try:
            return read_json(self.folder / "results.json")
        except (OSError, ValueError):
            raise AutomedError(
                f"{self.folder} is no finished run: it has no readable results.json."
            ) from None

    @property
    def classes(self) -> list[str]:
        """The class names."""
        return self.results["classes"]

    @property
    def test(self) -> dict[str, Any]:
        """The test metrics, each with `value`, `low` and `high`."""
        return self.results["test"]

    @property
    def findings(self) -> list[Finding]:
        """What qualifies the score."""
        listed = self.results["findings"]
        return [Finding(each["kind"], each["message"], tuple(each["files"])) for each in listed]

    @property
    def predictions(self) -> pa.Table:
        """The test rows, with the prediction and a probability for each class."""
        return pq.read_table(self.folder / "predictions.parquet")

    @property
    def splits(self) -> pa.Table:
        """Every row, with its group and its part."""
        return pq.read_table(self.folder / "splits.parquet")

    @property
    def trials(self) -> pa.Table | None:
        """The search's trials, if there was one."""
        file = self.folder / "trials.parquet"
        return pq.read_table(file) if file.exists() else None

    def sections(self) -> list[Section]:
        """The closing summary."""
        return [*summary.of_run(self.results), f"Report: {self.folder / 'report.html'}"]
