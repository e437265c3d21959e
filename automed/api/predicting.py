"""`load`, and predicting with what it gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from automed.arrays import Array
from automed.cache.decoding import shards
from automed.data.cases import form_cases
from automed.data.dataset import Sample
from automed.data.readers import read_sample
from automed.data.sources import find_unlabelled
from automed.encoders.devices import Runtime
from automed.encoders.encoder import title_of
from automed.errors import AutomedError, UnreadableImage
from automed.machine import parallel_map
from automed.model.model import OTHER_COLUMNS, Answers, Model
from automed.model.saving import SavedModel, load_model
from automed.progress import progress
from automed.recipe.loading import default_recipe
from automed.recipe.schema import Compute
from automed.report.sections import Grid, Section, Shown


@dataclass(frozen=True, repr=False)
class Predictor(Shown):
    """A saved model, ready for new images. It needs no network and no cache."""

    saved: SavedModel

    @property
    def model(self) -> Model:
        """The model itself."""
        return self.saved.model

    @property
    def classes(self) -> list[str]:
        """The class names."""
        return self.model.target.classes

    def predict(
        self, *paths: str | Path | Sequence[str | Path], set: Mapping[str, Any] | None = None
    ) -> pa.Table:
        """For files, folders or tables: `path`, `predicted`, a probability for each class,
        `unlike_training` and `error`. An unreadable file has an error and no prediction."""
        recipe = default_recipe(set, only=("data.", "compute.device"))
        model = self.model.on(Runtime.choose(recipe.compute).exact) if set else self.model
        listed = [p for each in paths for p in ([each] if isinstance(each, str | Path) else each)]
        samples, tables = find_unlabelled(list(map(Path, listed)), recipe.data), []
        with progress("Predicting", len(samples)) as advance:
            for shard in shards(samples, 64):
                tables.append(_table(model, shard))
                advance(len(shard))
        return pa.concat_tables(tables, promote_options="default").combine_chunks()

    def export(self, file: str | Path) -> float:
        """Write an ONNX graph. Returns the largest difference from the model that its check saw."""
        from automed.model.onnx_export import export_onnx

        return export_onnx(self.model, Path(file))

    def sections(self) -> list[Section]:
        """What the model is."""
        facts = [
            ["classes", ", ".join(self.classes)],
            ["backbones", ", ".join(title_of(each.backbone) for each in self.model.encoders)],
            ["classifier", self.model.head.classifier.name],
        ]
        return [Grid("Model", ["", ""], facts)]


def _table(model: Model, samples: Sequence[Sample]) -> pa.Table:
    def read(sample: Sample) -> list[Array] | str:
        try:
            return model.pixels(read_sample(sample, model.preprocess))
        except UnreadableImage as error:
            return str(error)

    pixels = parallel_map(read, samples)
    errors = [each if isinstance(each, str) else None for each in pixels]
    answers = Answers(np.empty((0, model.target.outputs)), np.empty(0, int), np.empty(0, bool))
    if readable := [each for each in pixels if not isinstance(each, str)]:
        sound = [sample for sample, error in zip(samples, errors, strict=True) if error is None]
        cases = form_cases(sound, [""] * len(sound))
        answers = model.predict(model.embed(readable, cases), cases)
    own = model.target.columns(answers.outputs, answers.predicted, OTHER_COLUMNS)
    unread = np.array([error is not None for error in errors])
    places = pa.array(np.cumsum(~unread) - 1, mask=unread)
    table = pa.table(own | {"unlike_training": answers.unlike}).take(places)
    table = table.add_column(0, "path", pa.array([sample.path for sample in samples]))
    return table.append_column("error", pa.array(errors, pa.string()))


def load(run: str | Path, plugins: Sequence[str | Path] = ()) -> Predictor:
    """Open a run's folder or a model's. `plugins` are files with components that it needs."""
    given = Path(run).expanduser()
    for folder in (given, given / "model"):
        if (folder / "model.json").is_file():
            return Predictor(
                load_model(folder, list(map(Path, plugins)), Runtime.choose(Compute()).exact)
            )
    raise AutomedError(f"{given} holds no model. Give the folder of a finished run, or its model/.")
