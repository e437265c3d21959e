"""`load`, and predicting with what it gives."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa

from automed.api.inputs import Location, as_path, as_paths, paths_among
from automed.cohort.cases import Case
from automed.encoders.devices import Runtime
from automed.encoders.encoder import title_of
from automed.errors import AutomedError
from automed.experiment.data_settings import NewData
from automed.experiment.outlining import MaskFolder, outline_cases
from automed.experiment.prediction import find_cases, predict_cases
from automed.experiment.run_folder import choose_folder, drafted, keep_out_of_images
from automed.model.magnitudes import check_units, read_new_cases
from automed.model.model import Model
from automed.model.saving import SavedModel, load_model
from automed.model.segmenter import Segmenter
from automed.recipe.schema import Compute
from automed.report.sections import Grid, Section, Shown

_SETTABLE = ("data.", "evaluation.horizons", "compute.device")


@dataclass(frozen=True, repr=False)
class Predictor(Shown):
    """A saved model, ready for new images. It needs no network and no cache."""

    saved: SavedModel
    _placed: dict[Runtime, Model] = field(default_factory=dict, init=False, compare=False)

    @property
    def model(self) -> Model:
        """The model itself, on the CPU."""
        return self.saved.model

    @property
    def classes(self) -> list[str]:
        """The class names."""
        return self.model.target.classes

    @property
    def rule(self) -> str:
        """The rule from outputs to `predicted`, or its unit. Empty for the likeliest class."""
        return self.model.target.presenter.decision_rule(self.model.calibration.description())

    def predict(
        self,
        *images: object,
        set: Mapping[str, Any] | None = None,
        masks: Location | None = None,
        seg: bool = False,
    ) -> pa.Table:
        """A row for each case: `path`, `predicted`, the model's outputs, `unlike_training` and
        `error`. An unreadable case has an error and no answer.

        Args:
            images: Files, folders, tables' files, arrays, PIL images, or lists of those. Or one
                pandas or Arrow table.
            set: How to read them, by `data.` keys. Also `evaluation.horizons` and `compute.device`.
            masks: For a model that outlines, a new or empty folder to write each mask into.
            seg: Also write a DICOM SEG file there for each DICOM image or series.
        """
        folder = None if masks is None else as_path(masks, "the name of a folder")
        if (folder or seg) and not (folder and isinstance(self.model, Segmenter)):
            raise AutomedError(
                'Masks come from a model of the task "segmentation", and need a folder, as in '
                "--masks DIR. To see where another model looks, use automed explain."
            )
        if folder:
            choose_folder(folder, "", paths_among(images))
        with self.opened(images, set) as (model, cases):
            if not isinstance(model, Segmenter):
                return predict_cases(model, cases)
            if not folder:
                return outline_cases(model, cases, None)
            named = {*paths_among(images)}  # a loose file's folder is no study's
            samples = (sample for case in cases for sample in case.samples)
            keep_out_of_images(folder, (s for s in samples if s.file.resolve() not in named))
            with drafted(folder) as draft:
                return outline_cases(model, cases, MaskFolder(draft, folder, seg))

    @contextmanager
    def opened(
        self, images: Sequence[object], settings: Mapping[str, Any] | None
    ) -> Iterator[tuple[Model, list[Case]]]:
        """The model on its device, and cases that can be read for the block's length."""
        new = self.reading(settings or {})
        with as_paths(images, volumes=bool(self.model.about["volumes"] or new.rule)) as paths:
            cases, data = find_cases(self.model.preprocess, paths, new), new.recipe.data
            if data.variables and data.check_units:
                codes = read_new_cases(self.model, cases).codes
                check_units(self.model, cases, codes, labelled=False)
            yield new.configured_model(self.on(new.recipe.compute)), cases

    def reading(self, settings: Mapping[str, Any]) -> NewData:
        """The model's way of reading new data, under the user's settings."""
        return NewData.of(self.model, settings, only=_SETTABLE)

    def on(self, compute: Compute) -> Model:
        """The model on the device that the options choose. No network is built before this."""
        runtime = Runtime.choose(compute).exact
        return self._placed.setdefault(runtime, self.model.on(runtime))

    def export(self, file: str | Path) -> float:
        """Write an ONNX graph. Returns the largest difference from the model that its check saw."""
        from automed.model.onnx_export import export_onnx

        return export_onnx(self.model, Path(file))

    def sections(self) -> list[Section]:
        """The printed summary: the target, the components and the decision rule."""
        model = self.model
        facts = dict(model.target.presenter.facts())
        facts["backbones"] = [title_of(each.backbone) for each in model.encoders]
        for kind in ("decoder", "classifier"):
            facts[kind] = [each.name for each in model.components if each.kind == kind]
        rows = [[n, ", ".join(f) if isinstance(f, list) else f] for n, f in facts.items() if f]
        return [Grid("Model", ["", ""], rows), *filter(None, [self.rule])]


def load(run: Location | Predictor, plugins: Sequence[str | Path] = ()) -> Predictor:
    """Open a `Result`, a run's folder or a model's. `plugins` are files of components it needs."""
    if isinstance(run, Predictor):
        return run
    given = as_path(run, "a Result, or the folder of a run or of its model")
    for folder in (given, given / "model"):
        if (folder / "model.json").is_file():
            return Predictor(load_model(folder, list(map(Path, plugins))))
    raise AutomedError(f"{given} holds no model. Give the folder of a finished run, or its model/.")
