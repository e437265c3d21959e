"""Cases as a viewer shows them: slice by slice, under the model's map or an outline."""

import io
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import count
from operator import getitem
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from PIL import Image
from torch import Tensor

from automed.api.explaining import explanation_of
from automed.api.predicting import Predictor
from automed.arrays import Array
from automed.cohort.cases import Case
from automed.encoders.embedding import Bags
from automed.errors import AutomedError
from automed.experiment.outlining import MaskFolder, outline_cases
from automed.experiment.prediction import predict_cases
from automed.imaging.files import Opened, open_sample
from automed.imaging.masks import mask_on
from automed.imaging.reading import read_sample
from automed.imaging.rendering import LazySlices, evenly_spaced, render, render_mask
from automed.ingest.manifest import Sample
from automed.model.outline_pictures import SIDE, displayed, laid_on, most_marked
from automed.model.segmenter import Outline, Segmenter
from automed.recipe.data import Preprocess
from automed.report.panels import overlaid

MOST_CASES = 500
_FEW_SLICES, _MOST_SLICES, _SLICES_OF_ALL_CASES = 40, 200, 1500
_Marks = Callable[[int, Array], Mapping[str, Array | None]]
"""From a slice's place and picture to what is laid over it."""


class Frame(NamedTuple):
    """One image or slice, as JPEG files."""

    place: int
    """Among the case's, from 0."""
    plain: bytes
    marked: bytes | None


@dataclass(frozen=True)
class Stack:
    """Evenly spaced frames of a case, among them the one to open at."""

    frames: list[Frame]
    key: int
    """That frame's place."""
    total: int
    """How many images and slices the case has."""


class Viewed(NamedTuple):
    """`predict`'s table, with its cases and their stacks by path."""

    table: pa.Table
    cases: Sequence[Case]
    stacks: Mapping[str, Stack]


def predict_and_view(
    predictor: Predictor,
    source: Path,
    *,
    settings: Mapping[str, Any],
    masks: Path,
    pictures: bool,
    advance: Callable[[int, int], None],
) -> Viewed:
    """As `predict`, in one pass with the pictures. `advance` is told the cases done, and all."""
    stacks, done = dict[str, Stack](), count(1)
    with predictor.opened([source], settings) as (model, cases):
        if len(cases) > MOST_CASES:
            raise AutomedError(
                f"These are {len(cases):,} cases, past the limit of {MOST_CASES}. Send fewer at "
                "once, or use automed predict."
            )
        options, most = model.preprocess, min(_SLICES_OF_ALL_CASES // len(cases), _MOST_SLICES)

        def judged(case: Case, features: Sequence[Bags], codes: Tensor) -> None:
            if pictures:
                own = explanation_of(model, case, features, codes)
                views = _chained(read_sample(each, options).slices for each in case.samples)
                marks = {"heat": own.heat, "outline": own.outline}
                stacks[case.path] = _stack(
                    views,
                    options,
                    marks=lambda at, _: marks if at == own.place else {},
                    key=own.place,
                    most=most,
                )
            advance(next(done), len(cases))

        def outlined(outline: Outline) -> None:
            opened, labels = outline.geometry.opened, outline.labels
            if pictures:
                views = _chained([render(opened, options).slices], len(labels))
                stacks[opened.sample.path] = _stack(
                    views,
                    options,
                    marks=_outlines(labels, "outline"),
                    key=most_marked(labels),
                    most=most,
                )
            advance(next(done), len(cases))

        advance(0, len(cases))
        if isinstance(model, Segmenter):
            table = outline_cases(model, cases, MaskFolder(masks, Path(), seg=False), outlined)
        else:
            table = predict_cases(model, cases, judged)
    return Viewed(table, cases, stacks)


def view_as_labelled(samples: Sequence[Sample], options: Preprocess) -> Stack:
    """A case whole, with its own masks, and nothing of a model's."""
    options = options.model_copy(update={"crop": "none", "slices": "all"})
    opened = [open_sample(sample, options.readers) for sample in samples]
    views = _chained(render(each, options).slices for each in opened)
    labels = _chained(_mask_slices(each, options) for each in opened)
    marks, side = _outlines(labels, "truth"), SIDE * (2 if len(views) <= _FEW_SLICES else 1)
    return _stack(
        views, options, marks=marks, key=most_marked(labels), most=_MOST_SLICES, side=side
    )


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


def _outlines(labels: Sequence[Array] | Array, kind: str) -> _Marks:
    def marks(place: int, picture: Array) -> dict[str, Array]:
        own = labels[place]
        return {kind: laid_on(picture, own.astype(np.uint8))} if own.any() else {}

    return marks


def _stack(
    views: Sequence[Array],
    options: Preprocess,
    *,
    marks: _Marks,
    key: int,
    most: int,
    side: int = SIDE,
) -> Stack:
    def frame(place: int) -> Frame:
        picture = displayed(views[place], options, side)
        own = marks(place, picture)
        marked = _jpeg(np.round(255 * overlaid(picture / 255, **own))) if own else None
        return Frame(place, _jpeg(picture), marked)

    places = sorted({key, *map(int, evenly_spaced(len(views), most))})
    return Stack(list(map(frame, places)), key, len(views))


def _jpeg(pixels: Array) -> bytes:
    file = io.BytesIO()
    Image.fromarray(pixels.astype(np.uint8)).save(file, "JPEG", quality=92, subsampling=0)
    return file.getvalue()
