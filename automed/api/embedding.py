"""`embed`: the features of a model's networks, or of a bare backbone, as a table."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from automed.api.inputs import Location, as_path, as_paths, backbone_named
from automed.api.predicting import Predictor, load
from automed.arrays import Array
from automed.cache.workspace import Workspace
from automed.cohort.cases import Case
from automed.encoders.devices import Runtime
from automed.encoders.embedding import Bags, FeatureExtractor
from automed.encoders.encoder import Encoder, FrozenWeights
from automed.errors import AutomedError
from automed.experiment.data_settings import NewData
from automed.experiment.prediction import embedded, find_cases
from automed.files.drafts import replacing
from automed.recipe.loading import default_recipe

_COLUMNS = ["path", "features", "error"]
_OF_A_BACKBONE = ("backbone.", "preprocess.", "data.", "compute.device", "seed")


def embed(
    source: Location | Predictor,
    *images: object,
    out: Location | None = None,
    set: Mapping[str, Any] | None = None,
    plugins: Sequence[str | Path] = (),
) -> pa.Table:
    """A row for each case: its `path`, its `features` as a list of float32, and any `error`.

    Args:
        source: A run or its model. Else a backbone's name, a timm model's, an OWNER/NAME on the
            Hugging Face hub, or a network's folder.
        images: As `Predictor.predict` takes them. A case of several images gives their mean.
        out: A Parquet file to write the table to.
        set: `data.` keys and `compute.device`. For a backbone, `backbone.` and `preprocess.` too.
        plugins: Files with components that it needs.
    """
    file = None if out is None else _writable(as_path(out, "the name of a Parquet file"))
    settings = dict(set or {})
    if isinstance(source, Predictor) or _is_run(source):
        predictor = load(source, plugins)
        if not predictor.model.encoders:
            raise AutomedError('This model has no backbone. Name one in its place, as in "dinov2".')
        with predictor.opened(images, {"data.variables": []} | settings) as (model, cases):
            table = _features(model, cases, volumes=model.about["volumes"])
    else:
        with _backbone(os.fspath(source), images, settings, plugins) as (extractor, cases):
            table = _features(extractor, cases, volumes=False)
    if file:
        with replacing(file) as draft:
            pq.write_table(table, draft)
    return table


def _writable(file: Path) -> Path:
    """The file, if it is new or holds features, and so is no table of the user's."""
    with suppress(OSError, pa.ArrowException):
        if file.parent.is_dir() and (not file.exists() or pq.read_schema(file).names == _COLUMNS):
            return file
    raise AutomedError(f"{file} must be a new file in a folder that exists, or earlier features.")


def _is_run(source: object) -> bool:
    """A mistyped run, such as runs/mien, is not sought on the hub."""
    path = as_path(source, "a Result, a run's folder or a backbone's name")
    if path.is_dir():
        is_network = any(path.glob("*config.json"))
        return not is_network and (len(path.parts) > 1 or any(path.glob("*model*")))
    return len(path.parts) > 1 and path.parts[0] != "timm" and path.parent.is_dir()


@contextmanager
def _backbone(
    name: str, images: Sequence[object], settings: Mapping[str, Any], plugins: Sequence[str | Path]
) -> Iterator[tuple[FeatureExtractor, list[Case]]]:
    files = list(map(Path, plugins))
    chosen = {"plugins": files, "backbone": backbone_named(name, files)}
    if fixed := [key for key in settings if not key.startswith(_OF_A_BACKBONE)]:
        raise AutomedError(
            f'"{fixed[0]}" has no bearing on features. Set only: {", ".join(_OF_A_BACKBONE)}'
        )
    recipe, work = default_recipe({**chosen, **settings}), Workspace()
    data, runtime = recipe.data, Runtime.choose(recipe.compute).exact
    by_row = "case" in data.model_fields_set or bool(data.views)
    new = NewData(recipe, data.views, rule=None, by_patient=False, by_row=by_row)
    with as_paths(images, volumes=False) as paths, work.opened():
        cases, encoders = find_cases(recipe.preprocess, paths, new), []
        for part in recipe.backbone.parts():
            part.download()
            weights = FrozenWeights(work, part, recipe.seed)
            flips = recipe.preprocess.flips
            encoders.append(Encoder(part, weights.outputs, weights.file, runtime, flips))
        yield FeatureExtractor(recipe.preprocess, encoders), cases


def _features(extractor: FeatureExtractor, cases: Sequence[Case], *, volumes: bool) -> pa.Table:
    tables = []
    for batch in embedded(extractor, cases, title="Embedding", of_volumes=volumes):
        rows = list(_means(batch.features)) if batch.features else []
        tables.append(batch.table({"features": pa.array(rows, pa.list_(pa.float32()))}))
    return pa.concat_tables(tables).combine_chunks()


def _means(features: Sequence[Bags]) -> Array:
    """Cases × features, with each named view's side by side. One that a case lacks is NaN."""
    rows, sizes = np.hstack([each.features for each in features]), features[0].sizes
    views, absent = np.split(rows, np.cumsum(sizes)[:-1]), np.full_like(rows[0], np.nan)
    means = [view.mean(axis=0) if len(view) else absent for view in views]
    return np.reshape(means, (len(sizes), -1))
