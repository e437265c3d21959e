"""Predicting for uploaded files."""

import io
import math
import shutil
from base64 import b64encode
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
from PIL import Image

from automed.api.predicting import Predictor
from automed.errors import AutomedError
from automed.experiment.prediction import find_cases
from automed.files.drafts import scratch_folder
from automed.imaging.headers import forget_headers
from automed.ingest.manifest import Manifest, Sample
from automed.ingest.manifest_file import MANIFEST_FILE, write_manifest
from automed.ingest.scan import list_folder
from automed.recipe.data import Data
from automed.serve.messages import Case, Details, Pictures, Predictions
from automed.serve.uploads import Uploads
from automed.serve.viewing import predict_and_view
from automed.text.spreadsheets import as_csv


@dataclass(frozen=True)
class UploadPredictor:
    """A model that answers uploads. It keeps none of them."""

    predictor: Predictor
    settings: Mapping[str, Any]

    def answer(
        self,
        files: Sequence[tuple[str, BinaryIO]],
        details: Sequence[Details],
        *,
        pictures: bool = True,
        advance: Callable[[int, int], None] = lambda *_: None,
    ) -> Predictions:
        """The predictions for some named files. `details` has an entry for each file."""
        names = {each.name for each in self.predictor.model.variables}
        if any(detail.variables.keys() != names for detail in details):
            raise AutomedError(
                f"Give each file the variables {sorted(names)} in details, with a blank for one "
                "that is not known."
            )
        with scratch_folder() as scratch, ExitStack() as afterwards:
            afterwards.callback(forget_headers)
            folder, masks = scratch.resolve() / "uploads", scratch / "masks"
            folder.mkdir()
            masks.mkdir()
            uploads, table = Uploads.of(files, folder), pa.table({"path": [], "error": []})
            shown, samples = dict[str, Pictures](), list[Sample]()
            try:
                if list_folder(folder, ()).images:
                    source = self._source(uploads, details)
                    with self.predictor.opened([source], self.settings) as (model, cases):
                        table, shown = predict_and_view(
                            model, cases, masks=masks, pictures=pictures, advance=advance
                        )
                    samples = [sample for case in cases for sample in case.samples]
            except AutomedError as error:
                raise AutomedError(_as_sent(str(error), folder)) from None
            uploads.note_unused(samples)
            return _predictions(uploads, table, shown=shown, masks=masks)

    def warm_up(self) -> None:
        """Refuse wrong settings, and build the networks by answering for one drawn picture."""
        model = self.predictor.on(self.predictor.reading(self.settings).recipe.compute)
        file = io.BytesIO()
        Image.radial_gradient("L").save(file, "PNG")
        names = ["a.png", *["a_mask.png"] * (model.preprocess.crop == "mask")]
        usual = {
            each.name: (each.categories or [f"{each.median} {each.unit or ''}"])[0]
            for each in model.variables
        }
        details = Details(view=min(model.about["views"], default=""), variables=usual)
        with suppress(AutomedError):
            self.answer([(n, io.BytesIO(file.getvalue())) for n in names], [details] * len(names))

    def _source(self, uploads: Uploads, details: Sequence[Details]) -> Path:
        """The folder itself or, where the model must be told more of each file, a manifest."""
        model = self.predictor.model
        if not (model.variables or model.about["views"] or model.about.get("cases")):
            return uploads.folder
        new = self.predictor.reading(self.settings)
        case = "image" if new.recipe.data.case == "image" else "auto"
        data = Data(where=new.recipe.data.where, case=case)  # and no setting that needs a table
        recipe = new.recipe.model_copy(update={"data": data})
        alone = replace(new, recipe=recipe, rule=None, views=())
        listed = find_cases(model.preprocess, [uploads.folder], alone)
        found = [sample for each in listed for sample in each.samples]
        given = [details[uploads.owner(sample.file)] for sample in found]
        samples = [
            replace(
                sample,
                patient=detail.case or sample.patient,
                view=detail.view,
                columns={
                    each.name: detail.variables.get(each.name, "") for each in model.variables
                },
            )
            for sample, detail in zip(found, given, strict=True)
        ]
        file, cases = uploads.folder.with_name(MANIFEST_FILE), [detail.case for detail in given]
        write_manifest(file, Manifest(samples, root=uploads.folder), cases, is_draft=True)
        return file


def _predictions(
    uploads: Uploads, table: pa.Table, *, shown: Mapping[str, Pictures], masks: Path
) -> Predictions:
    """An upload that gave no case gets a row with its error."""

    def case(row: Mapping[str, Any], pictures: Pictures | None = None) -> Case:
        cells = {name: _as_sent(row.get(name), uploads.folder) for name in table.column_names}
        return Case(row=cells, pictures=pictures)

    cases = [case(row, shown.get(row["path"])) for row in table.to_pylist()]
    for number, error in sorted(uploads.errors.items()):
        name = uploads.names[number]
        cases.append(case({"path": name, "error": f"{name} {error}"}))
    shift = (table.schema.metadata or {}).get(b"shift")
    archive = any(masks.iterdir()) and Path(shutil.make_archive(str(masks), "zip", masks))
    return Predictions(
        cases=cases,
        shift=shift and shift.decode(),
        table=as_csv([table.column_names, *(each.row.values() for each in cases)]),
        masks=b64encode(archive.read_bytes()).decode() if archive else None,
    )


def _as_sent(cell: Any, folder: Path) -> Any:
    """Text with the files named as they were sent, and numbers as JSON can hold them."""
    if isinstance(cell, str):
        return cell.replace(f"{folder.as_posix()}/", "").replace(folder.as_posix(), "The upload")
    return None if isinstance(cell, float) and not math.isfinite(cell) else cell
