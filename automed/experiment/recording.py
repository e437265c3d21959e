"""Scoring the test rows, and writing the files that every run and evaluation has."""

import platform
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from automed.api.result import FORMAT, probability_columns
from automed.arrays import Array
from automed.cache.workspace import Workspace
from automed.data.dataset import Finding
from automed.data.splitting import Split
from automed.evaluation import scoring
from automed.evaluation.subgroups import reportable_columns
from automed.experiment.cohort import Cohort
from automed.model.heat_maps import illustrate
from automed.model.model import Model
from automed.recipe.schema import Evaluation, Report
from automed.report.content import Case, Content
from automed.report.page import write_report
from automed.storage import write_json
from automed.targets.base import Predictions

_LIBRARIES = ("automed", "numpy", "scikit-learn", "timm", "torch", "torchvision")
_MISTAKES, _SUCCESSES = 6, 4


@dataclass(frozen=True)
class Tested:
    """What some models said of a study's test rows."""

    work: Workspace
    cohort: Cohort
    split: Split
    rows: Array
    predictions: Predictions
    models: Sequence[tuple[Model, Array]]
    """Each model, with the rows that it judged."""
    findings: Sequence[Finding]
    shortcuts: Sequence[dict[str, Any]]

    @property
    def classes(self) -> list[str]:
        """The models' classes."""
        return self.models[0][0].classes

    def score(self, predictions: Predictions, options: Evaluation, seed: int) -> dict[str, Any]:
        """The metrics of some predictions for these rows."""
        positive = self.models[0][0].calibration.positive
        return scoring.score(predictions, self.classes, positive, seed, options.prevalence)

    def results(self, title: str, options: Evaluation, seed: int) -> dict[str, Any]:
        """What results.json holds of any test."""
        model, dataset, parts = self.models[0][0], self.cohort.dataset, self.split.parts
        samples = [dataset.samples[row] for row in self.rows]
        test = self.score(self.predictions, options, seed)
        judge = {row: each.calibration for each, rows in self.models for row in rows}
        if patients := scoring.per_patient(
            self.predictions, samples, [judge[row] for row in self.rows]
        ):
            test["per_patient"] = scoring.brief_score(patients, seed)
        test["by"] = {
            name: {
                level: scoring.brief_score(self.predictions[levels[self.rows] == level], seed)
                for level in np.unique(levels[self.rows]).tolist()
            }
            for name, levels in reportable_columns(dataset.samples, options.by).items()
        }
        counts = Counter(zip(parts, (sample.label for sample in dataset.samples), strict=True))
        return {
            "format": FORMAT,
            "title": title,
            "classes": self.classes,
            "positive": model.description["positive"],
            "synthetic": dataset.synthetic,
            "test": test,
            "variants": {},
            "calibration": model.description["calibration"],
            "findings": [each.entry() for each in self.findings],
            "shortcuts": self.shortcuts,
            "data": {
                "digest": self.cohort.digest,
                "images": len(parts),
                "patients": len({sample.patient for sample in dataset.samples} - {None}),
                "groups": len(set(self.split.groups.tolist())),
                "parts": {
                    part: {name: counts[part, name] for name in self.classes}
                    for part in ("train", "validation", "test", "dropped")
                    if part in parts
                },
            },
            "versions": {
                "python": platform.python_version(),
                **{n: version(n) for n in _LIBRARIES},
            },
        }

    def write(self, folder: Path, content: Content, options: Report) -> None:
        """The splits, the predictions, the report and, last, results.json."""
        samples, names = self.cohort.dataset.samples, np.array(self.classes)
        splits = pa.table({
            "path": [sample.path for sample in samples],
            "label": [sample.label for sample in samples],
            "group": self.split.groups,
            "part": self.split.parts.tolist(),
            "row": np.arange(len(samples)),
            "digest": list(self.cohort.images.digests),
        })  # fmt: skip
        pq.write_table(splits, folder / "splits.parquet")
        table = splits.select(["path", "label"]).take(self.rows)
        table = table.append_column("predicted", pa.array(names[self.predictions.predicted]))
        for name, column in zip(
            probability_columns(self.classes), self.predictions.outputs.T, strict=True
        ):
            table = table.append_column(name, pa.array(column))
        pq.write_table(table, folder / "predictions.parquet")
        with self.work.clock.step("report"):
            dicom = "DICOM" in self.cohort.thumbnails.formats
            shown = not dicom if options.images == "auto" else options.images
            row_of = {sample.path: row for row, sample in enumerate(samples)}
            rows = [[row_of[f] for f in each.files if f in row_of] for each in self.findings]
            cases = self._cases(with_pictures=shown)
            write_report(folder, replace(content, finding_rows=rows, cases=cases, pictures=shown))
        write_json(
            folder / "results.json", content.results | {"seconds": self.work.clock.seconds()}, 2
        )

    def _cases(self, with_pictures: bool) -> list[Case]:
        """The most confident mistakes, and the most confident success of a few classes."""
        predictions = self.predictions
        confidence = predictions.outputs[np.arange(len(self.rows)), predictions.predicted]
        order = np.argsort(-confidence, kind="stable")
        wrong = predictions.predicted[order] != predictions.labels[order]
        _, first_of_class = np.unique(predictions.labels[order[~wrong]], return_index=True)
        cases = []
        for at in (*order[wrong][:_MISTAKES], *order[~wrong][first_of_class][:_SUCCESSES]):
            row, label, called = self.rows[at], predictions.labels[at], predictions.predicted[at]
            pictures = self._pictures(row) if with_pictures else ()
            names = self.classes[label], self.classes[called]
            cases.append(Case(int(row), *names, float(confidence[at]), *pictures))
        return cases

    def _pictures(self, row: int) -> tuple[Array, Array]:
        model = next(model for model, rows in self.models if row in rows)
        return illustrate(self.work, model, self.cohort.images[[row]])
