"""`explain`: heat maps of the cases that one chooses."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from automed.api.inputs import Location, as_path, paths_among
from automed.api.predicting import Predictor, load
from automed.arrays import Array
from automed.cohort.cases import Case
from automed.encoders.embedding import Bags
from automed.experiment.prediction import embedded
from automed.experiment.run_folder import choose_folder, drafted, file_stems, keep_out_of_images
from automed.model.heat_maps import KeyImage
from automed.model.magnitudes import out_of_scale, read_new_cases
from automed.model.model import Model
from automed.model.outline_pictures import displayed, key_slice
from automed.model.segmenter import Outline, Segmenter
from automed.report.panels import heat_map_panel

_HEAT_SIDE = 96


@dataclass(frozen=True, eq=False)
class Explanation:
    """Where a model looked in one case. A notebook shows it as a picture."""

    path: str
    """The case, as `predict` names it."""
    caption: str = ""
    """The answer and, for a case of several images, which of them spoke most for it."""
    picture: Array | None = field(default=None, repr=False)
    """That image in its own proportions: H × W × 3 bytes, with 384 as the longer side."""
    heat: Array | None = field(default=None, repr=False)
    """H × W in [0, 1]: how much each place bears on the answer, for it or against it."""
    file: Path | None = None
    """The PNG, if one was written."""
    error: str | None = None
    """Why the case could not be read. It then has no picture."""
    outline: Array | None = field(default=None, repr=False)
    """H × W, if the model draws one: each structure's place from 1, or else 0."""
    place: int = 0
    """Which of the case's images and slices the picture is, from 0."""

    def png(self) -> bytes | None:
        """The image beside its heat map, above the caption."""
        if self.picture is None or self.heat is None:
            return None
        return heat_map_panel(self.picture, self.heat, self.caption, outline=self.outline)

    _repr_png_ = png


def explain(
    run: Location | Predictor,
    *images: object,
    out: Location | None = None,
    set: Mapping[str, Any] | None = None,
    plugins: Sequence[str | Path] = (),
) -> list[Explanation]:
    """A heat map for each case.

    Args:
        run: A `Result`, a run's folder or a model's.
        images: As `Predictor.predict` takes them.
        out: A new or empty folder, to write a PNG for each case into.
        set: `data.` keys and `compute.device`.
        plugins: Files with components that the model needs.
    """
    folder = None if out is None else as_path(out, "the name of a folder")
    if folder:  # not among the images, or the maps would be read as images
        choose_folder(folder, "", paths_among(images))
    with load(run, plugins).opened(images, set) as (model, cases):
        if folder:
            keep_out_of_images(folder, (sample for case in cases for sample in case.samples))
        explanations = []
        with drafted(folder) if folder else nullcontext() as draft:
            if isinstance(model, Segmenter):
                paths, made = [s.path for c in cases for s in c.samples], _outlined(model, cases)
            else:
                paths, made = [case.path for case in cases], _explained(model, cases)
            for each, name in zip(made, (f"{s}.png" for s in file_stems(paths)), strict=True):
                if folder and draft and (png := each.png()):
                    (draft / name).write_bytes(png)
                    each = replace(each, file=folder / name)
                explanations.append(each)
    return explanations


def _outlined(model: Segmenter, cases: Sequence[Case]) -> Iterator[Explanation]:
    """An outline is its own explanation, so the heat is 1 inside it."""

    def explanation(outline: Outline) -> Explanation:
        shown, outputs = key_slice(model, outline), model.measured(outline)[None]
        drawn = model.target.sizes_in_words(outputs)
        return Explanation(
            outline.geometry.opened.sample.path,
            caption=_with_remarks(
                f"Outlined: {drawn}.", model, where=shown.where, unlike=outline.unlike
            ),
            picture=shown.picture,
            heat=(shown.outline > 0).astype(np.float32),
            outline=shown.outline,
            place=shown.place,
        )

    samples = [sample for case in cases for sample in case.samples]
    for sample, each in zip(samples, model.outline(samples, explanation), strict=True):
        yield each if isinstance(each, Explanation) else Explanation(sample.path, error=str(each))


def _explained(model: Model, cases: Sequence[Case]) -> Iterator[Explanation]:
    values, volumes = read_new_cases(model, cases), bool(model.about["volumes"])
    codes = iter(torch.tensor(values.codes).float()[:, None])
    for batch in embedded(model, cases, title="Drawing", of_volumes=volumes, errors=values.errors):
        places = count()
        for case, error, own in zip(batch.cases, batch.errors, codes, strict=False):
            if error:
                yield Explanation(case.path, error=error)
            else:
                row = np.array([next(places)])
                yield explanation_of(model, case, [each[row] for each in batch.features], own)


def explanation_of(
    model: Model, case: Case, features: Sequence[Bags], codes: Tensor
) -> Explanation:
    """One case's explanation, from each encoder's features of it and its variables' codes."""
    chosen = KeyImage.of(model, features, case, codes)
    view = chosen.view(model, case)
    heat = chosen.heat(model, view, _HEAT_SIDE)
    picture = displayed(view, model.preprocess)
    height, width = picture.shape[:2]
    return Explanation(
        case.path,
        caption=_caption(model, case, features, chosen),
        picture=picture,
        heat=np.asarray(Image.fromarray(heat).resize((width, height), Image.Resampling.BILINEAR)),
        outline=chosen.outline(height, width),
        place=chosen.row,
    )


def _caption(model: Model, case: Case, features: Sequence[Bags], chosen: KeyImage) -> str:
    answers = model.predict(features, [case], chosen.codes)
    columns = model.target.columns(answers.outputs, answers.predicted, ["predicted"])
    predicted, *values = (column[0] for column in columns.values())
    outputs = ", ".join(f"{n} {v:.3g}" for n, v in zip(list(columns)[1:], values, strict=True))
    answer = predicted or "none" if isinstance(predicted, str) else f"{predicted:.3g}"
    unlike = answers.unlike[0] or out_of_scale(model, chosen.codes.numpy())[0]
    said = f"Predicted: {answer} ({outputs})."
    return _with_remarks(said, model, where=chosen.where(model), unlike=unlike)


def _with_remarks(answer: str, model: Model, *, where: str, unlike: bool) -> str:
    sentences = [answer, model.target.presenter.decision_rule(model.calibration.description())]
    if where:
        sentences.append(f"This is {where}.")
    if unlike:
        sentences.append("The case is unlike the training data.")
    if model.about["synthetic"]:
        sentences.append("The model was trained on synthetic scans.")
    return " ".join(filter(None, sentences))
