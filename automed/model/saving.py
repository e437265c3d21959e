"""A model's folder: JSON and safetensors, with no pickle, no path and no patient id."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pydantic
from safetensors import SafetensorError, safe_open

from automed.cache.keys import file_digest, installed_versions
from automed.encoders.devices import Runtime
from automed.encoders.encoder import Encoder
from automed.errors import AutomedError
from automed.model.fingerprints import Fingerprints, PlainCodes, read_fingerprints
from automed.model.head_files import read_head, write_head
from automed.model.model import Model
from automed.model.outliers import OutlierDetector
from automed.plugin.backbone import Backbone
from automed.plugin.classifier import Classifier
from automed.plugin.component import Component
from automed.plugin.pooling import Pooling
from automed.plugin.registry import Registry
from automed.recipe.data import Preprocess
from automed.recipe.messages import explain
from automed.recipe.schema import FORMAT
from automed.storage import read_arrays, read_json, write_arrays, write_json
from automed.targets.tasks import read_target

LIBRARIES = ("numpy", "scikit-learn", "timm", "torch", "torchvision")


@dataclass(frozen=True)
class SavedModel:
    """A model's folder, opened."""

    model: Model
    description: dict[str, Any]
    """Its model.json, in today's format."""
    fingerprints: Fingerprints | PlainCodes
    """Of its training images, in whichever format it was saved."""


def save_model(
    folder: Path, model: Model, *, fingerprints: Fingerprints, plugins: Sequence[Path]
) -> dict[str, Any]:
    """Write a model into a new folder. Returns what its model.json holds."""
    folder.mkdir()
    for number, encoder in enumerate(model.encoders):
        shutil.copyfile(encoder.weights, folder / f"network_{number}.safetensors")
    write_arrays(folder / "familiar.safetensors", vars(model.outliers))
    write_arrays(folder / "fingerprints.safetensors", fingerprints.arrays())
    head, pooling = write_head(folder, model.head), model.head.pooler.pooling
    backbones, classifier = [encoder.backbone for encoder in model.encoders], model.head.classifier
    needed = [*backbones, classifier, *filter(None, [pooling])]
    inner = [each for one in needed for each in one.walk() if isinstance(each, Component)]
    libraries = (*LIBRARIES, *(name for each in inner for name in each.uses_libraries))
    registry = Registry(plugins)
    description = {
        "format": FORMAT,
        "automed": version("automed"),
        **model.target.description(),
        **model.about,
        "preprocess": model.preprocess.table(),
        "backbones": [_table(each.stored()) for each in backbones],
        "network_outputs": [encoder.outputs for encoder in model.encoders],
        "pooling": pooling and _table(pooling),
        "classifier": _table(classifier),
        "head": head,
        "calibration": model.calibration.description(),
        "plugins": {each.name: registry.package_of(each) for each in inner},
        "versions": installed_versions(libraries),
        "digests": {file.name: file_digest(file) for file in sorted(folder.iterdir())},
    }
    write_json(folder / "model.json", description, indent=2)
    return description


def load_model(folder: Path, plugins: Sequence[Path], runtime: Runtime) -> SavedModel:
    """Open a model's folder, once its files are found to be the ones that were saved."""
    try:
        description = read_json(folder / "model.json")
        if description["format"] > FORMAT:
            raise AutomedError(
                f"The model in {folder} has format {description['format']}, and this automed "
                f"reads up to {FORMAT}. Upgrade automed."
            )
        registry = Registry(plugins)
        _require_plugins(description, registry)
        description = _migrated(description, registry)
        for name, digest in description["digests"].items():
            if file_digest(folder / Path(name).name) != digest:
                raise ValueError(f"{name} is not the file that was saved with it")
        fingerprints = read_fingerprints(read_arrays(folder / "fingerprints.safetensors"))
        return SavedModel(_model(folder, description, registry, runtime), description, fingerprints)
    except (OSError, ValueError, KeyError, SafetensorError) as error:
        is_invalid = isinstance(error, pydantic.ValidationError)
        cause = " ".join(explain(error, {})) if is_invalid else error  # type: ignore[arg-type]
        raise AutomedError(
            f"The model in {folder} cannot be read: {cause}. Copy it again."
        ) from None


def _table(component: Component) -> dict[str, Any]:
    return component.table(path=lambda path: "omitted")


def _model(
    folder: Path, description: dict[str, Any], registry: Registry, runtime: Runtime
) -> Model:
    encoders = []
    for number, table in enumerate(description["backbones"]):
        weights = folder.resolve() / f"network_{number}.safetensors"
        with safe_open(weights, "numpy"):  # which refuses a file that is cut short
            backbone = Backbone.model_validate(table, context=registry)
        encoders.append(Encoder(backbone, description["network_outputs"][number], weights, runtime))
    target = read_target(description)
    pooling = description["pooling"] and Pooling.model_validate(
        description["pooling"], context=registry
    )
    classifier = Classifier.model_validate(description["classifier"], context=registry)
    return Model(
        target=target,
        preprocess=Preprocess.model_validate(description["preprocess"]),
        encoders=encoders,
        head=read_head(folder, description["head"], classifier, pooling),
        calibration=target.read_calibration(description["calibration"]),
        outliers=OutlierDetector(**read_arrays(folder / "familiar.safetensors")),
        about=description,
    )


def _require_plugins(description: dict[str, Any], registry: Registry) -> None:
    known = {entry.component.name for entry in registry.entries}
    listed = description["plugins"].items()
    if lacking := [f'"{name}" from {package}' for name, package in listed if name not in known]:
        raise AutomedError(
            f"This model needs a plugin that is missing: {', '.join(lacking)}. Install the "
            "package, or name the file with --plugin."
        )


def _migrated(description: dict[str, Any], registry: Registry) -> dict[str, Any]:
    """The description in today's format. Format 1 has no digests to check its files by."""
    if description["format"] > 1:
        return description
    backbones = description["backbones"]
    kinds: list[Any] = [registry.find("backbone", table["use"]) for table in backbones]
    return description | {
        "task": "classes",
        "data": {"case": "image"},
        "views": [],
        "pooling": None,
        "head": {"variables": [], "repeats": 1, "solutions": [{}]},
        "preprocess": description["preprocess"] | {"reader_version": 1},
        "backbones": [kind.upgrade(table) for kind, table in zip(kinds, backbones, strict=True)],
        "network_outputs": [len(description["classes"])] * len(backbones),
        "digests": {},
    }
