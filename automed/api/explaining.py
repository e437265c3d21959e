"""`explain`: heat maps of the cases that one chooses."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from automed.api.inputs import Location, as_path, paths_among
from automed.api.predicting import Predictor, load
from automed.arrays import Array
from automed.cohort.cases import Case
from automed.experiment.prediction import PredictedCase, predict_cases
from automed.experiment.run_folder import choose_folder, drafted, file_stems, keep_out_of_images
from automed.model.heat_maps import KeyImage
from automed.model.model import Answers, Model
from automed.model.outline_pictures import displayed, key_slice
from automed.model.segmenter import Outline, Segmenter
from automed.report.panels import heat_map_panel

_HEAT_SIDE = 96


@dataclass(frozen=True, eq=False)
class Explanation:
    """A model's heat map of one case. A notebook shows it as a picture."""

    path: str
    """The case, as `predict` names it."""
    caption: str = ""
    """The answer and, for a case of several images, which of them spoke most for it."""
    picture: Array | None = field(default=None, repr=False)
    """The key image in its own proportions: H × W × 3 bytes, with 384 as the longer side."""
    heat: Array | None = field(default=None, repr=False)
    """H × W in [0, 1]: how much each place bears on the answer, for it or against it."""
    file: Path | None = None
    """The PNG, if one was written."""
    error: str | None = None
    """The reason that the case could not be read. It then has no picture."""
    outline: Array | None = field(default=None, repr=False)
    """H × W, if the model draws one: each structure's place from 1, or else 0."""
    place: int = 0
    """The picture's place among the case's images and slices, from 0."""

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
        if isinstance(model, Segmenter):
            explanations = list(_explain_outlines(model, cases))
        else:
            explanations = _explain_predictions(model, cases)
    return _written(explanations, folder) if folder else explanations


def _written(explanations: Sequence[Explanation], folder: Path) -> list[Explanation]:
    stems, written = file_stems([each.path for each in explanations]), []
    with drafted(folder) as draft:
        for each, stem in zip(explanations, stems, strict=True):
            if png := each.png():
                (draft / f"{stem}.png").write_bytes(png)
            written.append(replace(each, file=folder / f"{stem}.png") if png else each)
    return written


def _explain_outlines(model: Segmenter, cases: Sequence[Case]) -> Iterator[Explanation]:
    """An outline is its own explanation, so the heat is 1 inside it."""

    def explanation(outline: Outline) -> Explanation:
        shown, outputs = key_slice(model, outline), model.measured(outline)[None]
        sentence = f"Outlined: {model.target.sizes_in_words(outputs)}."
        return Explanation(
            outline.geometry.opened.sample.path,
            caption=_with_remarks(sentence, model, where=shown.where, unlike=outline.unlike),
            picture=shown.picture,
            heat=(shown.outline > 0).astype(np.float32),
            outline=shown.outline,
            place=shown.place,
        )

    samples = [sample for case in cases for sample in case.samples]
    for sample, each in zip(samples, model.outline(samples, explanation), strict=True):
        yield each if isinstance(each, Explanation) else Explanation(sample.path, error=str(each))


def _explain_predictions(model: Model, cases: Sequence[Case]) -> list[Explanation]:
    made: list[Explanation] = []
    table = predict_cases(model, cases, lambda each: made.append(explanation_of(model, each)))
    readable, errors = iter(made), zip(cases, table["error"].to_pylist(), strict=True)
    return [
        Explanation(case.path, error=error) if error else next(readable) for case, error in errors
    ]


def explanation_of(
    model: Model, prediction: PredictedCase, slices: Sequence[Array] = ()
) -> Explanation:
    """One case's explanation. Its key image is read again, unless its `slices` are given."""
    chosen = KeyImage.of(model, prediction.features, prediction.case, prediction.codes)
    image = slices[chosen.row] if slices else chosen.read_image(model, prediction.case)
    heat = chosen.heat(model, image, _HEAT_SIDE)
    picture = displayed(image, model.preprocess)
    height, width = picture.shape[:2]
    return Explanation(
        prediction.case.path,
        caption=_caption(model, prediction.answers, chosen.where(model)),
        picture=picture,
        heat=np.asarray(Image.fromarray(heat).resize((width, height), Image.Resampling.BILINEAR)),
        outline=chosen.outline(height, width),
        place=chosen.row,
    )


def _caption(model: Model, answers: Answers, where: str) -> str:
    columns = model.target.columns(answers.outputs, answers.predicted, ["predicted"])
    predicted, *values = (column[0] for column in columns.values())
    outputs = ", ".join(f"{n} {v:.3g}" for n, v in zip(list(columns)[1:], values, strict=True))
    answer = predicted or "none" if isinstance(predicted, str) else f"{predicted:.3g}"
    sentence = f"Predicted: {answer} ({outputs})."
    return _with_remarks(sentence, model, where=where, unlike=answers.unlike[0])


def _with_remarks(answer: str, model: Model, *, where: str, unlike: bool) -> str:
    sentences = [answer, model.target.presenter.decision_rule(model.calibration.description())]
    if where:
        sentences.append(f"This is {where}.")
    if unlike:
        sentences.append("The case is unlike the training data.")
    if model.about["synthetic"]:
        sentences.append("The model was trained on synthetic scans.")
    return " ".join(filter(None, sentences))
