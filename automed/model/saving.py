"""A model's folder: JSON and safetensors, with no pickle, no path and no patient id."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pydantic
from safetensors import SafetensorError, safe_open

from automed.cache.keys import file_digest, installed_versions
from automed.encoders.devices import Runtime
from automed.encoders.encoder import Encoder
from automed.errors import AutomedError
from automed.files.storage import read_arrays, read_json, write_arrays, write_json
from automed.model.fingerprints import Fingerprints, PlainCodes, read_fingerprints
from automed.model.head import read_head, write_head
from automed.model.linear import LinearModel
from automed.model.localiser import Localiser
from automed.model.model import Member, Model
from automed.model.outliers import OutlierDetector
from automed.model.segmenter import Segmenter
from automed.model.upgrading import Upgrader, migrated, state_versions
from automed.plugin.component import Component
from automed.plugin.reader import Reader
from automed.plugin.registry import Registry
from automed.recipe.data import Preprocess
from automed.recipe.messages import explain
from automed.recipe.schema import FORMAT
from automed.targets.tasks import read_target

LIBRARIES = ("numpy", "scikit-learn", "timm", "torch", "torchvision")
_DECODER = "decoder.safetensors"


@dataclass(frozen=True)
class SavedModel:
    """A model's folder, opened."""

    model: Model
    description: dict[str, Any]
    """The contents of model.json, in today's format."""
    fingerprints: Fingerprints | PlainCodes
    """The training images' fingerprints, in whichever format the model was saved."""
    folder: Path
    plugins: Sequence[Path]

    @property
    def name(self) -> str:
        """The name of the run's folder, or else of the model's own folder."""
        folder = self.folder.resolve()
        return (folder.parent if folder.name == "model" else folder).name


def save_model(
    folder: Path,
    model: Model,
    *,
    fingerprints: Fingerprints,
    plugins: Sequence[Path],
    readers: Sequence[Reader] = (),
) -> dict[str, Any]:
    """Write a model into a new folder, naming its images' readers. Returns its model.json."""
    folder.mkdir()
    for number, encoder in enumerate(model.encoders):
        shutil.copyfile(encoder.weights, folder / f"network_{number}.safetensors")
    write_arrays(folder / "familiar.safetensors", vars(model.outliers))
    write_arrays(folder / "fingerprints.safetensors", vars(fingerprints))
    if isinstance(model, Segmenter):
        shutil.copyfile(model.weights, folder / _DECODER)
        own = {"decoder": _table(model.decoder), "channels": model.channels}
    else:
        first, *further = (_write_member(folder, *each) for each in enumerate(model.members))
        own = first | {"further_members": further, "local_layers": len(model.local_layers)}
    for number, layer in enumerate(model.local_layers):
        write_arrays(folder / f"local_{number}.safetensors", vars(layer))
    backbones, needed = [each.backbone for each in model.encoders], [*readers, *model.components]
    inner = [each for one in needed for each in one.walk() if isinstance(each, Component)]
    libraries = (*LIBRARIES, *(name for each in inner for name in each.uses_libraries))
    registry = Registry(plugins)
    description = {
        **model.about,
        "format": FORMAT,
        "automed": version("automed"),
        **model.target.description(),
        "preprocess": model.preprocess.table(),
        "backbones": [_table(each.stored()) for each in backbones],
        "network_outputs": [encoder.outputs for encoder in model.encoders],
        "network_flips": [encoder.flips for encoder in model.encoders],
        **own,
        "calibration": model.calibration.description(),
        "plugins": model.about.get("plugins", {})
        | {each.name: registry.package_of(each) for each in inner},
        "state_versions": state_versions(inner),
        "versions": installed_versions(libraries),
        "digests": {file.name: file_digest(file) for file in sorted(folder.iterdir())},
    }
    write_json(folder / "model.json", description, indent=2)
    return description


def load_model(folder: Path, plugins: Sequence[Path]) -> SavedModel:
    """Open a model's folder on the CPU, once its files are found to be the ones that were saved."""
    try:
        description = read_json(folder / "model.json")
        if description["format"] > FORMAT:
            raise AutomedError(
                f"The model in {folder} has format {description['format']}, and this automed "
                f"reads up to {FORMAT}. Upgrade automed."
            )
        registry = Registry(plugins)
        _require_plugins(description, registry)
        description = migrated(description, registry)
        for name, digest in description["digests"].items():
            if file_digest(folder / Path(name).name) != digest:
                raise ValueError(f"{name} is not the file that was saved with it")
        fingerprints = read_fingerprints(read_arrays(folder / "fingerprints.safetensors"))
        model = _model(folder, description, registry)
        return SavedModel(model, description, fingerprints, folder, plugins)
    except (OSError, ValueError, KeyError, SafetensorError) as error:
        is_invalid = isinstance(error, pydantic.ValidationError)
        cause = " ".join(explain(error, {})) if is_invalid else error  # type: ignore[arg-type]
        raise AutomedError(
            f"The model in {folder} cannot be read: {cause}. Copy it again."
        ) from None


def _table(component: Component) -> dict[str, Any]:
    return component.table(path=lambda path: "omitted")


def members_of(description: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """Each member's description in model.json, which keeps the first one's keys at its top."""
    alone = {"weight": 1.0, "networks": range(len(description["backbones"]))}
    return [{**alone, **description}, *description.get("further_members", ())]


def variables_of(description: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Each variable's description in model.json. A model that outlines has none."""
    return list(description.get("head", {}).get("variables", ()))


def _prefix(number: int) -> str:
    return f"member_{number}_" if number else ""


def _write_member(folder: Path, number: int, member: Member) -> dict[str, Any]:
    pooling, localiser = member.head.pooler.pooling, member.head.pooler.localiser
    if localiser:
        write_arrays(folder / f"{_prefix(number)}{_DECODER}", localiser.state)
    return {
        "localiser": localiser and _table(localiser.decoder),
        "weight": member.weight,
        "networks": list(member.networks),
        "pooling": pooling and _table(pooling),
        "classifier": _table(member.head.classifier),
        "head": write_head(folder, member.head, _prefix(number)),
    }


def _read_member(folder: Path, number: int, table: Mapping[str, Any], upgrader: Upgrader) -> Member:
    pooling = table["pooling"] and upgrader.component("pooling", table["pooling"])
    classifier = upgrader.component("classifier", table["classifier"])
    head = read_head(folder, table["head"], classifier, pooling, prefix=_prefix(number))
    pooler = replace(head.pooler, state=upgrader.state(pooling, head.pooler.state))
    if decoder := table.get("localiser"):
        state = read_arrays(folder / f"{_prefix(number)}{_DECODER}")
        pooler = replace(pooler, localiser=Localiser(upgrader.component("decoder", decoder), state))
    solutions = [replace(s, state=upgrader.state(classifier, s.state)) for s in head.solutions]
    head = replace(head, pooler=pooler, solutions=solutions)
    return Member(head, table["networks"], table["weight"])


def _model(folder: Path, description: dict[str, Any], registry: Registry) -> Model:
    upgrader, encoders = Upgrader(registry, description.get("state_versions", {})), []
    readers = {
        name: dict(upgrader.component("reader", {"use": name} | options))
        for name, options in description["preprocess"].get("readers", {}).items()
    }
    table = description["preprocess"] | {"readers": readers}
    preprocess = Preprocess.model_validate(table, context=registry)
    flips = description.get("network_flips") or [preprocess.flips] * len(description["backbones"])
    for number, table in enumerate(description["backbones"]):
        weights = folder.resolve() / f"network_{number}.safetensors"
        with safe_open(weights, "numpy"):  # which refuses a file that is cut short
            backbone = upgrader.component("backbone", table)
        outputs = description["network_outputs"][number]
        encoders.append(Encoder(backbone, outputs, weights, Runtime("cpu"), flips[number]))
    target = read_target(description)
    common: dict[str, Any] = {
        "target": target,
        "preprocess": preprocess,
        "encoders": encoders,
        "calibration": target.objective.read_calibration(description["calibration"]),
        "outliers": OutlierDetector(**read_arrays(folder / "familiar.safetensors")),
        "about": description,
    }
    if "decoder" in description:
        return Segmenter(
            **common,
            members=(),
            decoder=upgrader.component("decoder", description["decoder"]),
            weights=folder.resolve() / _DECODER,
            channels=description["channels"],
            runtime=Runtime("cpu"),
        )
    every = enumerate(members_of(description))
    files = (folder / f"local_{n}.safetensors" for n in range(description.get("local_layers", 0)))
    common["local_layers"] = [LinearModel(**read_arrays(file)) for file in files]
    return Model(**common, members=[_read_member(folder, n, each, upgrader) for n, each in every])


def _require_plugins(description: dict[str, Any], registry: Registry) -> None:
    known = {entry.component.name for entry in registry.entries}
    listed = description["plugins"].items()
    if lacking := [f'"{name}" from {package}' for name, package in listed if name not in known]:
        raise AutomedError(
            f"This model needs a plugin that is missing: {', '.join(lacking)}. Install the "
            "package, or name the file with --plugin."
        )
