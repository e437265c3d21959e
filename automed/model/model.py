"""A saved model: all that prediction needs, with no pickle, no path and no patient id."""

import shutil
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pydantic
from safetensors import SafetensorError

from automed.arrays import Array
from automed.cache.decoding import Images, PixelStore
from automed.cache.keys import key
from automed.cache.workspace import Workspace
from automed.data.preprocessing import prepare
from automed.data.readers import Decoded
from automed.data.thumbnails import Thumbnails
from automed.encoders.devices import Runtime
from automed.encoders.embedding import Extractor
from automed.encoders.forward import embed, head_scores
from automed.encoders.learning import build_network, title_of
from automed.errors import AutomedError
from automed.model.fingerprints import Fingerprints, read_fingerprints
from automed.model.outliers import OutlierDetector
from automed.pipeline.development import Development
from automed.pipeline.fit import Candidate, joined
from automed.plugin.backbone import Backbone
from automed.plugin.classifier import Classifier
from automed.plugin.component import Component
from automed.plugin.network import Network
from automed.plugin.registry import Registry
from automed.recipe.data import Preprocess
from automed.recipe.messages import explain
from automed.recipe.schema import Compute
from automed.report.model_card import model_card
from automed.storage import read_arrays, read_json, write_arrays, write_json
from automed.targets.classes.calibration import TemperatureScaling as Calibration

FORMAT = 1
Kind = TypeVar("Kind", bound=Component)


def save_model(
    folder: Path,
    candidate: Candidate,
    calibration: Calibration,
    dev: Development,
    thumbnails: Thumbnails,
    about: dict[str, Any],
) -> None:
    """Write a model. `survey` is of the development rows; `about` has the classes, and more."""
    recipe, registry = candidate.recipe, Registry(candidate.recipe.plugins)
    folder.mkdir(parents=True)
    for number, learner in enumerate(candidate.learners):
        shutil.copyfile(learner.weights, folder / f"network_{number}.safetensors")
    features = np.hstack([learner.features() for learner in candidate.learners])
    write_arrays(folder / "familiar.safetensors", vars(OutlierDetector.fit(features, dev.groups)))
    write_arrays(folder / "fingerprints.safetensors", Fingerprints.of(thumbnails).arrays())
    write_arrays(folder / "columns.safetensors", {"columns": candidate.columns})
    write_arrays(folder / "classifier.safetensors", candidate.state)
    needed = (*recipe.backbone.parts(), recipe.classifier)
    *backbones, classifier = (each.table(path=lambda path: "omitted") for each in needed)
    inner = (each for one in needed for each in one.walk() if isinstance(each, Component))
    description = {
        "format": FORMAT,
        "automed": version("automed"),
        **about,
        "preprocess": recipe.preprocess.table(),
        "backbones": backbones,
        "classifier": classifier,
        "calibration": asdict(calibration),
        "plugins": {each.name: registry.package_of(each) for each in inner},
    }
    write_json(folder / "model.json", description, indent=2)
    (folder / "README.md").write_text(model_card(description, recipe), "utf-8")


@dataclass(frozen=True)
class Verdicts:
    """What a model says of some samples."""

    probabilities: Array
    predicted: Array
    unlike: Array
    """Whether each is unlike the training data."""


class Model:
    """A model's folder, opened. It always works in float32."""

    def __init__(
        self, folder: Path, plugins: Sequence[Path] = (), compute: Compute | None = None
    ) -> None:
        self.folder, self.plugins = folder, plugins
        self.runtime = Runtime.choose(compute or Compute()).exact
        try:
            self.description = read_json(folder / "model.json")
            if self.description["format"] > FORMAT:
                raise AutomedError(
                    f"The model in {folder} has format {self.description['format']}, and this "
                    f"automed reads up to {FORMAT}. Upgrade automed."
                )
            registry = Registry(plugins)
            self.classes: list[str] = self.description["classes"]
            self.preprocess = Preprocess.model_validate(self.description["preprocess"])
            self.calibration = Calibration(**self.description["calibration"])
            self.backbones = [
                self._component(Backbone, each, registry)  # type: ignore[type-abstract]
                for each in self.description["backbones"]
            ]
            self.classifier = self._component(
                Classifier,  # type: ignore[type-abstract]
                self.description["classifier"],
                registry,
            )
            self.state = read_arrays(folder / "classifier.safetensors")
            self.columns = read_arrays(folder / "columns.safetensors")["columns"]
            self.familiar = OutlierDetector(**read_arrays(folder / "familiar.safetensors"))
            self.fingerprints = read_fingerprints(read_arrays(folder / "fingerprints.safetensors"))
        except (OSError, ValueError, KeyError, SafetensorError) as error:
            raise self._damaged(error) from None

    @cached_property
    def networks(self) -> list[Network]:
        """A network for each backbone."""
        try:
            return [
                self.runtime.place(build_network(each, len(self.classes), 0, self._weights(number)))
                for number, each in enumerate(self.backbones)
            ]
        except (OSError, SafetensorError) as error:
            raise self._damaged(error) from None

    def pixels(self, decoded: Decoded) -> list[Array]:
        """One sample's preprocessed views, for each network."""
        sizes = {backbone.size for backbone in self.backbones}
        at = {size: prepare(decoded.views, size, self.preprocess) for size in sizes}
        return [at[backbone.size] for backbone in self.backbones]

    def features(self, samples: Sequence[Sequence[Array]]) -> list[Array]:
        """Each network's features, from what `pixels` gave for each sample."""
        sides = (False, True) if self.preprocess.flips else (False,)
        return [
            np.mean([embed(network, views, self.runtime, mirrored) for mirrored in sides], axis=0)
            for network, views in zip(self.networks, zip(*samples, strict=True), strict=True)
        ]

    def cached_features(self, work: Workspace, images: Images) -> list[Array]:
        """As `features`, through the cache."""

        def extractor(number: int, backbone: Backbone) -> Extractor:
            identity = key(backbone, self._weights(number))
            pixels = PixelStore(work.cache, backbone.size, self.preprocess)
            title = f"the saved {title_of(backbone)}"
            return Extractor(
                work, identity, lambda: self.networks[number], pixels, self.runtime, title
            )

        extractors = (extractor(*numbered) for numbered in enumerate(self.backbones))
        return [each.features(images, self.preprocess.flips) for each in extractors]

    def judge(self, features: Sequence[Array]) -> Verdicts:
        """The verdicts, from each network's features."""
        outputs = features
        if self.classifier.uses_head:
            outputs = [head_scores(*pair) for pair in zip(self.networks, features, strict=True)]
        inputs = joined(outputs, self.classifier.uses_head)[:, self.columns]
        blocks = np.split(inputs, range(512, len(inputs), 512))
        raw = np.concatenate([self.classifier.predict(self.state, block) for block in blocks])
        probabilities = self.calibration.predictions(raw, raw, raw).outputs
        unlike = self.familiar.is_unlike(np.hstack(features))
        return Verdicts(probabilities, self.calibration.decide(probabilities), unlike)

    def _weights(self, number: int) -> Path:
        return self.folder / f"network_{number}.safetensors"

    def _component(self, kind: type[Kind], table: dict[str, Any], registry: Registry) -> Kind:
        try:
            return kind.model_validate(table, context=registry)
        except pydantic.ValidationError as error:
            known = {entry.component.name for entry in registry.entries}
            lacking = [
                f'"{name}" from {package}'
                for name, package in self.description["plugins"].items()
                if name not in known
            ]
            if not lacking:
                raise self._damaged(" ".join(explain(error, table))) from None
            raise AutomedError(
                f"This model needs a plugin that is missing: {', '.join(lacking)}. Install the "
                "package, or name the file with --plugin."
            ) from None

    def _damaged(self, cause: object) -> AutomedError:
        return AutomedError(f"The model in {self.folder} cannot be read: {cause}. Copy it again.")
