"""`load`, and predicting with what it gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from automed.api.result import probability_columns
from automed.arrays import Array
from automed.cache.decoding import shards
from automed.data.dataset import Sample
from automed.data.readers import read_sample
from automed.data.sources import find_unlabelled
from automed.errors import AutomedError, UnreadableImage
from automed.machine import parallel_map
from automed.model.model import Model
from automed.progress import progress
from automed.recipe.loading import default_recipe
from automed.report.sections import Grid, Section, Shown


@dataclass(frozen=True, repr=False)
class Predictor(Shown):
    """A saved model, ready for new images. It needs no network and no cache."""

    model: Model

    @property
    def classes(self) -> list[str]:
        """The class names."""
        return self.model.classes

    def predict(
        self, *paths: str | Path | Sequence[str | Path], set: Mapping[str, Any] | None = None
    ) -> pa.Table:
        """For files, folders or tables: `path`, `predicted`, a probability for each class,
        `unlike_training` and `error`. An unreadable file has an error and no prediction."""
        data = default_recipe(set, only=("data.",)).data
        listed = [p for each in paths for p in ([each] if isinstance(each, str | Path) else each)]
        samples, columns = (
            find_unlabelled(list(map(Path, listed)), data),
            probability_columns(self.classes),
        )
        rows = []
        with progress("Predicting", len(samples)) as advance:
            for shard in shards(samples, 64):
                rows += self._rows(shard, columns)
                advance(len(shard))
        schema = {"path": pa.string(), "predicted": pa.string()}
        schema |= dict.fromkeys(columns, pa.float64())
        schema |= {"unlike_training": pa.bool_(), "error": pa.string()}
        return pa.Table.from_pylist(rows, pa.schema(schema))

    def export(self, file: str | Path) -> float:
        """Write an ONNX graph. Returns the largest difference from the model that its check saw."""
        from automed.model.export import export_onnx

        return export_onnx(self.model, Path(file))

    def sections(self) -> list[Section]:
        """What the model is."""
        facts = [
            ["classes", ", ".join(self.classes)],
            ["backbones", ", ".join(f"{b.name} at {b.size} px" for b in self.model.backbones)],
            ["classifier", self.model.classifier.name],
        ]
        return [Grid("Model", ["", ""], facts)]

    def _rows(self, samples: Sequence[Sample], columns: Sequence[str]) -> list[dict[str, Any]]:
        rows: list[dict[str, Any]] = [{"path": sample.path} for sample in samples]
        readable, pixels = [], []
        for row, read in zip(rows, parallel_map(self._read, samples), strict=True):
            if isinstance(read, str):
                row["error"] = read
            else:
                readable.append(row)
                pixels.append(read)
        if readable:
            verdicts = self.model.judge(self.model.features(pixels))
            for at, row in enumerate(readable):
                row["predicted"] = self.classes[verdicts.predicted[at]]
                row["unlike_training"] = bool(verdicts.unlike[at])
                row.update(zip(columns, verdicts.probabilities[at].tolist(), strict=True))
        return rows

    def _read(self, sample: Sample) -> list[Array] | str:
        options = self.model.preprocess
        try:
            return self.model.pixels(read_sample(sample, options))
        except UnreadableImage as error:
            return str(error)


def load(run: str | Path, plugins: Sequence[str | Path] = ()) -> Predictor:
    """Open a run's folder or a model's. `plugins` are files with components that it needs."""
    given = Path(run).expanduser()
    for folder in (given, given / "model"):
        if (folder / "model.json").is_file():
            return Predictor(Model(folder, [Path(file) for file in plugins]))
    raise AutomedError(f"{given} holds no model. Give the folder of a finished run, or its model/.")
