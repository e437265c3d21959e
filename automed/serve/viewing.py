"""Cases as a viewer shows them: slice by slice, under the model's map or an outline."""

import io
from base64 import b64encode
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial, reduce
from itertools import count
from operator import getitem
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from PIL import Image

from automed.api.explaining import explanation_of
from automed.arrays import Array
from automed.cohort.cases import Case
from automed.errors import AutomedError
from automed.experiment.outlining import MaskFolder, outline_cases
from automed.experiment.prediction import PredictedCase, predict_cases
from automed.imaging.files import Opened, open_sample
from automed.imaging.masks import mask_on
from automed.imaging.reading import read_sample
from automed.imaging.rendering import LazySlices, evenly_spaced, render, render_mask
from automed.ingest.manifest import Sample
from automed.model.model import Model
from automed.model.outline_pictures import SIDE, displayed, laid_on, most_marked
from automed.model.segmenter import Outline, Segmenter
from automed.recipe.data import Preprocess
from automed.report.panels import overlaid
from automed.serve.messages import Frame, Pictures

MOST_CASES = 500
_FEW_SLICES, _MOST_SLICES, _SLICES_OF_ALL_CASES = 40, 200, 1500
_Overlays = Callable[[int, Array], Mapping[str, Array | None]]
"""From a slice's place and picture to its overlays, as the arguments of `overlaid`."""


def predict_and_view(
    model: Model,
    cases: Sequence[Case],
    *,
    masks: Path,
    pictures: bool,
    advance: Callable[[int, int], None],
) -> tuple[pa.Table, dict[str, Pictures]]:
    """`predict`'s table, and each case's pictures by path. `advance` gets the count and total."""
    if len(cases) > MOST_CASES:
        raise AutomedError(
            f"These are {len(cases):,} cases, past the limit of {MOST_CASES}. Send fewer at "
            "once, or use automed predict."
        )
    options, shown, done = model.preprocess, dict[str, Pictures](), count(1)
    most = min(_SLICES_OF_ALL_CASES // len(cases), _MOST_SLICES)
    view = partial(_pictures, options=options, most=most, side=SIDE)

    def on_prediction(one: PredictedCase) -> None:
        if pictures:
            slices = _chained(read_sample(each, options).slices for each in one.case.samples)
            own = explanation_of(model, one, slices)
            overlays = {own.place: {"heat": own.heat, "outline": own.outline}}
            shown[own.path] = view(slices, lambda at, _: overlays.get(at, {}), key=own.place)
        advance(next(done), len(cases))

    def on_outline(outline: Outline) -> None:
        opened, labels = outline.geometry.opened, outline.labels
        if pictures:
            slices = _chained([render(opened, options).slices], len(labels))
            overlays = _outlines(labels, "outline")
            shown[opened.sample.path] = view(slices, overlays, key=most_marked(labels))
        advance(next(done), len(cases))

    advance(0, len(cases))
    if isinstance(model, Segmenter):
        return outline_cases(model, cases, MaskFolder(masks, Path(), seg=False), on_outline), shown
    return predict_cases(model, cases, on_prediction), shown


def view_as_labelled(samples: Sequence[Sample], options: Preprocess) -> Pictures:
    """A case whole, with its own masks, and nothing of a model's."""
    options = options.model_copy(update={"crop": "none", "slices": "all"})
    opened = [open_sample(sample, options.readers) for sample in samples]
    slices = _chained(render(each, options).slices for each in opened)
    labels = _chained(_mask_slices(each, options) for each in opened)
    overlays, key = _outlines(labels, "truth"), most_marked(labels)
    side = SIDE * (2 if len(slices) <= _FEW_SLICES else 1)
    return _pictures(slices, overlays, key=key, options=options, most=_MOST_SLICES, side=side)


def _mask_slices(opened: Opened, options: Preprocess) -> Sequence[Array]:
    """Each structure is rendered by itself, since rendering blends values and clips them at 1."""
    slices, structures = len(render(opened, options).slices), []
    if opened.sample.masks:
        mask = mask_on(opened, options, as_one=False)
        structures = [
            render_mask(opened, (mask == value).view(np.uint8), options)
            for value in np.unique(mask[mask > 0])
        ]

    def numbered(place: int) -> Array:
        each = (np.uint8(n) * (own[place] >= 0.5) for n, own in enumerate(structures, 1))
        return reduce(np.maximum, each, np.zeros((1, 1), np.uint8))

    return LazySlices([partial(numbered, place) for place in range(slices)], opened.sample.path)


def _chained(parts: Iterable[Sequence[Array]], most: int | None = None) -> Sequence[Array]:
    """The first slices of several samples, each rendered only when it is asked for."""
    makers: list[Any] = [partial(getitem, own, at) for own in parts for at in range(len(own))]
    return LazySlices(makers[:most], "The case")


def _outlines(labels: Sequence[Array] | Array, kind: str) -> _Overlays:
    def overlays(place: int, picture: Array) -> dict[str, Array]:
        own = labels[place]
        return {kind: laid_on(picture, own.astype(np.uint8))} if own.any() else {}

    return overlays


def _pictures(
    slices: Sequence[Array],
    overlays: _Overlays,
    *,
    key: int,
    options: Preprocess,
    most: int,
    side: int,
) -> Pictures:
    def frame(place: int) -> Frame:
        picture = displayed(slices[place], options, side)
        own = overlays(place, picture)
        marked = _data_url(np.round(255 * overlaid(picture / 255, **own))) if own else None
        return Frame(number=place + 1, plain=_data_url(picture), marked=marked)

    places = sorted({key, *evenly_spaced(len(slices), most)})
    return Pictures(frames=list(map(frame, places)), key=key + 1, total=len(slices))


def _data_url(pixels: Array) -> str:
    file = io.BytesIO()
    Image.fromarray(pixels.astype(np.uint8)).save(file, "JPEG", quality=92, subsampling=0)
    return f"data:image/jpeg;base64,{b64encode(file.getvalue()).decode()}"
