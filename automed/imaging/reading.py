"""Pixels and masks from files, as a model is shown them."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from automed.arrays import Array
from automed.errors import AutomedError, Refusal, failures_named, suggestion
from automed.imaging.files import Opened, open_sample
from automed.imaging.headers import series_in
from automed.imaging.masks import mask_on
from automed.imaging.orientation import orientations
from automed.imaging.rendering import Rendered, render
from automed.imaging.stored import StoredImage
from automed.plugin.registry import Registry
from automed.recipe.data import WINDOWS, Preprocess, Window

MAX_VOXELS_AT_ONCE = 600_000_000
Location = str | os.PathLike[str]


def read_image(
    path: Location, window: Window | None = None, *, plugins: Sequence[Location] = ()
) -> Array:
    """An image as a viewer shows it: float32 in [0, 1], H × W or H × W × 3.

    The arguments are as in `read_volume`.
    """
    slices = render(_opened(path, plugins), _options(window)).slices
    with failures_named(os.fspath(path)):
        if len(slices) > 1:
            raise Refusal(f"is a volume of {len(slices)} slices. Read it with automed.read_volume.")
    return slices[0]


def read_volume(
    path: Location,
    window: Window | None = None,
    slices: int | None = None,
    *,
    plugins: Sequence[Location] = (),
) -> Array:
    """A volume's slices, on one scale: float32 in [0, 1], N × H × W or N × H × W × 3.

    Args:
        path: A file, or a folder that holds one DICOM series.
        window: A CT window's name, or a centre and width, as in `preprocess.window`.
        slices: How many evenly spaced ones to give, if not all.
        plugins: Files with readers that it needs.
    """
    if slices is not None and slices < 1:
        raise AutomedError(f"slices must be 1 or more, or None for all of them, not {slices}.")
    options = _options(window, slices=slices or "all")
    return _at_once(render(_opened(path, plugins), options).slices, path)


def read_mask(
    mask: Location,
    image: Location,
    structures: str | Sequence[str | int] = (),
    *,
    plugins: Sequence[Location] = (),
) -> Array:
    """A mask's labels, as integers on the grid of `read_volume(image)`: N × H × W.

    Args:
        mask: A label map, a DICOM SEG or RTSTRUCT file, or a folder of one DICOM series.
        image: What it marks.
        structures: The names or numbers of those to read, as in `preprocess.structures`.
        plugins: Files with readers that they need.
    """
    opened, options = _opened(image, plugins), Preprocess.model_validate({"structures": structures})
    marked = replace(opened, sample=replace(opened.sample, masks=(Path(mask).expanduser(),)))
    labels = mask_on(marked, options, as_one=False)
    [orientation] = orientations(opened.volumes[0], options)
    slices = [orientation.in_proportion(each) for each in orientation.turn(labels)]
    return _at_once(slices * len(opened.volumes), image)


def read_sample(sample: StoredImage, options: Preprocess) -> Rendered:
    """A sample's slices. Several threads may call this at once."""
    return render(open_sample(sample, options.readers), options)


def _opened(path: Location, plugins: Sequence[Location]) -> Opened:
    if plugins:
        Registry(map(Path, plugins))
    name, file = os.fspath(path), Path(path).expanduser()
    with failures_named(name):
        files = series_in(file) if file.is_dir() else [file]
    return open_sample(StoredImage(name, files[0], files=tuple(files)), {})


def _options(window: Window | None, **others: Any) -> Preprocess:
    if isinstance(window, str) and window not in WINDOWS:
        raise AutomedError(f'There is no CT window "{window}". {suggestion(window, WINDOWS)}')
    if not (window is None or isinstance(window, str) or window[1] > 0):
        raise AutomedError(f"A window is (centre, width), with a width above 0, not {window[1]}.")
    return Preprocess(window=window, **others)


def _at_once(slices: Sequence[Array], path: Location) -> Array:
    first = slices[0]
    with failures_named(os.fspath(path)):
        if len(slices) * first.shape[0] * first.shape[1] > MAX_VOXELS_AT_ONCE:
            raise Refusal(
                f"would give more than the limit of {MAX_VOXELS_AT_ONCE:,} voxels at once. "
                "Ask for fewer slices."
            )
        return np.fromiter(slices, (first.dtype, first.shape), len(slices))
