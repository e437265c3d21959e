"""A finished run, read from its folder."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from automed.api.inputs import as_path
from automed.errors import AutomedError
from automed.evaluation.results import migrated
from automed.files.storage import read_json
from automed.ingest.manifest import Finding
from automed.recipe.schema import FORMAT
from automed.report import summary
from automed.report.sections import Section, Shown


@dataclass(frozen=True, repr=False)
class Result(Shown):
    """The result of `run`, `fit` or `evaluate`. `Result(folder)` opens an earlier one."""

    folder: Path

    def __post_init__(self) -> None:
        object.__setattr__(self, "folder", as_path(self.folder, "the folder of a finished run"))
        if self.results["format"] > FORMAT:
            raise AutomedError(
                f"{self.folder} has format {self.results['format']}, and this automed reads up to "
                f"{FORMAT}. Upgrade automed."
            )

    def __fspath__(self) -> str:
        """A result serves wherever its folder does."""
        return str(self.folder)

    @cached_property
    def results(self) -> dict[str, Any]:
        """The contents of results.json."""
        try:
            return migrated(read_json(self.folder / "results.json"))
        except (OSError, ValueError, KeyError):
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
        """The findings that qualify the score."""
        listed = self.results["findings"]
        return [Finding(each["kind"], each["message"], tuple(each["files"])) for each in listed]

    @property
    def predictions(self) -> pa.Table:
        """The test cases, with the prediction and a probability for each class."""
        return pq.read_table(self.folder / "predictions.parquet")

    @property
    def splits(self) -> pa.Table:
        """Every image, with its case, its group, its part and its fold."""
        return pq.read_table(self.folder / "splits.parquet")

    @property
    def variant_predictions(self) -> pa.Table | None:
        """The test predictions of each `variant`, if the run stored any."""
        return self._optional("variant_predictions.parquet")

    @property
    def trials(self) -> pa.Table | None:
        """The search's trials, if there was one."""
        return self._optional("trials.parquet")

    def sections(self) -> list[Section]:
        """The closing summary."""
        return [*summary.of_run(self.results), f"Report: {self.folder / 'report.html'}"]

    def _optional(self, name: str) -> pa.Table | None:
        return pq.read_table(self.folder / name) if (self.folder / name).exists() else None
