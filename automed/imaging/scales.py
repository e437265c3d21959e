"""Scales of grey: the values of black and white for one image, and for all of a study's."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from automed.arrays import Array, grouped
from automed.errors import Refusal
from automed.plugin.volume import Volume
from automed.recipe.data import WINDOWS, Preprocess

Range = tuple[float, float]
CT, SUV, PET, PICTURE = "CT", "SUV", "PET", "picture"
"""The kinds of value that mean the same in every image. SUV is also any other small fraction."""

# Fat and air lie below this, and MRI hardly ever does.
_FAT, _LEAST_SHARE_OF_FAT_AND_AIR = -50, 0.005
_AIR, _NEARLY_AIR, _DENSEST, _MOST_SHARE_OF_METAL = -1024, -900, 3071, 0.01
_MOST_MEAN_SUV = 10
_TIMES_THE_BODYS_UPTAKE = 15
_STRAY = 0.5
"""How far beyond the others' range a few voxels must lie to set no scale, as a share of it."""
_SAMPLED = 2**18
_MOST_TIMES_APART = 8
_LEAST_MARGIN = 50


class Levels(NamedTuple):
    """An image's own range, and the kind of its values if images can share a scale for them."""

    kind: str
    black: float
    white: float

    @property
    def range(self) -> Range:
        """The range that the image is shown on by itself."""
        ends = self.black, self.white
        return _customary(*ends) if self.kind == PICTURE else ends


def levels_of(volume: Volume, options: Preprocess) -> Levels:
    """A volume's levels. Their range is its file's window, if it has one."""
    values, display, robust = volume.values, volume.display, options.scale != "extremes"
    is_bare = volume.affine is None and len(values) == 1
    modality = volume.modality or options.modality or ""
    if values.ndim == 4 or modality == PICTURE:
        is_ct = False
    elif robust:
        is_ct = modality == CT or (not modality and _is_hounsfield(values, strictly=True))
    else:
        is_a_volume = display is None and volume.freedom != "none"
        is_ct = modality.startswith(CT) or (is_a_volume and _is_hounsfield(values, strictly=False))
    kind = CT if is_ct else ""
    if robust and values.ndim == 3 and not is_ct:
        is_pet = modality == "PT"
        if is_pet or (not modality and not is_bare and values.dtype.kind == "f"):
            sample = _sample(values)
            kind = SUV if abs(sample.mean()) < _MOST_MEAN_SUV else PET * is_pet
    if display:
        return Levels(kind, display.black, display.white)
    if values.ndim == 4 or modality == PICTURE or (is_bare and not (modality or is_ct)):
        if values.dtype == np.uint8:
            return Levels("", 0, 255)
        ends = _ends(values, robust=robust)
        return Levels(PICTURE, *ends) if robust else Levels("", *_customary(*ends))
    black, white = _ends(values, robust=robust and not is_ct)
    has_air = black <= _NEARLY_AIR if options.clip_ct == "always" else black < _AIR
    if is_ct and has_air and white > _AIR:  # padding lies below air, and metal above bone
        return Levels(CT, max(black, _AIR), min(white, _DENSEST))
    if kind in (SUV, PET) and (hot := _TIMES_THE_BODYS_UPTAKE * _usual_uptake(sample)) > 0:
        return Levels(kind, 0, hot) if modality else Levels(kind, black, min(white, hot))
    return Levels(kind, black, white)


def window_for(levels: Levels, options: Preprocess, *, view: str) -> Range | None:
    """The ends of the window that applies. A view's own numbers apply to whatever it holds."""
    window = options.window.get(view) if isinstance(options.window, dict) else options.window
    if isinstance(window, str):
        window = WINDOWS[window] if levels.kind == CT else None
    if not (window and (levels.kind or isinstance(options.window, dict))):
        return None
    centre, width = window
    return centre - width / 2, centre + width / 2


def shared_range(levels: Levels, options: Preprocess, *, view: str, sequence: int) -> Range | None:
    """The window that is asked for, else the study's scale, if either applies."""
    ends = window_for(levels, options, view=view)
    if not ends and options.scale == "study":
        return options.scales.get(_scale_name(levels, view=view, sequence=sequence))
    return ends


def _scale_name(levels: Levels, *, view: str, sequence: int) -> str:
    """The key in `preprocess.scales`, such as "CT", "left: picture" or "SUV 2"."""
    return f"{view}: " * bool(view) + levels.kind + f" {sequence + 1}" * bool(sequence)


def with_scales(options: Preprocess, images: Iterable[tuple[str, Sequence[Levels]]]) -> Preprocess:
    """The options with a scale for each kind of value in each view, from these images' levels.

    The ends are rounded coarsely, so that other splits mostly share them, and their features.
    """
    named = grouped(
        (_scale_name(levels, view=view, sequence=sequence), levels)
        for view, own in images
        for sequence, levels in enumerate(own)
        if options.scale == "study"
        and levels.kind
        and levels.white > levels.black
        and not window_for(levels, options, view=view)
    )
    scales = {}
    for name, own in sorted(named.items()):
        kind, (blacks, whites) = own[0].kind, np.array([each[1:] for each in own], float).T
        narrow, wide = np.quantile(whites - blacks, (0.1, 0.9))
        if kind != CT and wide > _MOST_TIMES_APART * narrow:  # so they are in different units
            continue
        share = 0.5 if kind == CT else 0.9  # in CT, the rest are teeth and wires
        black, white = float(np.quantile(blacks, 0.1)), float(np.quantile(whites, share))
        if (ends := Levels(kind, black, white).range) == (black, white) and np.ptp(whites):
            step = 2.0 ** math.floor(math.log2((white - black) / 4))
            top = 2 * step if kind == CT else step  # where there is only the densest bone
            ends = step * math.floor(black / step), top * math.ceil(white / top)
        scales[name] = float(ends[0]), float(ends[1])
    return options.model_copy(update={"scales": scales | options.scales})


def around_structures(ranges: Sequence[Sequence[float]]) -> Range:
    """The scale of CT for outlining: the values that most masks mark, and some on either side."""
    lows, highs = np.transpose(ranges)
    low, high = np.quantile(lows, 0.1), np.quantile(highs, 0.9)
    margin = max((high - low) / 4, _LEAST_MARGIN)
    step = _LEAST_MARGIN / 2  # so that folds mostly share their pixels
    black = max(step * math.floor((low - margin) / step), _AIR)
    return black, step * math.ceil((high + margin) / step)


def _is_hounsfield(values: Array, *, strictly: bool) -> bool:
    """Whether there is fat or air and, `strictly`, little that is denser than any bone."""
    if values.dtype.kind not in "if":
        return False
    low = sum(np.count_nonzero(each < _FAT) for each in values)
    if low < _LEAST_SHARE_OF_FAT_AND_AIR * values.size:
        return False
    high = sum(np.count_nonzero(each > _DENSEST) for each in values) if strictly else 0
    return bool(high <= max(_MOST_SHARE_OF_METAL * values.size, 1))


def _sample(values: Array) -> Array:
    step = math.ceil((values.size / _SAMPLED) ** (1 / 3))
    some = values[::step, ::step, ::step].astype(np.float32)
    return finite if (finite := some[np.isfinite(some)]).size else np.zeros(1)


def _usual_uptake(sample: Array) -> float:
    """The median inside the body, which a hot bladder or tumour does not move."""
    body = sample[sample > np.clip(sample, 0, max(np.quantile(sample, 0.95), 0)).mean()]
    return float(np.median(body)) if body.size else 0


def _ends(values: Array, *, robust: bool) -> Range:
    """The lowest and highest finite values, if `robust` without a few that lie far beyond."""
    few = max(min(values.size // 500, 16), values.size // 10_000) * robust
    lowest, highest = (_outermost(values, few + 1, sign) for sign in (-1, 1))
    if not lowest.size:
        raise Refusal("has no pixel that is a finite number. Export it again.")
    if np.isinf([lowest[0], highest[0]]).any():
        return _ends(np.where(np.isinf(values), np.nan, values), robust=robust)
    low, high = lowest[-1], highest[-1]
    reach = _STRAY * (high - low) if high > low else np.inf
    return float(lowest[lowest >= low - reach][0]), float(highest[highest <= high + reach][0])


def _outermost(values: Array, count: int, sign: int) -> Array:
    """The `count` highest values, or with a `sign` of −1 the lowest, the outermost first."""
    of_rows = (np.fmax if sign > 0 else np.fmin).reduce(values, axis=tuple(range(2, values.ndim)))
    rows = np.argsort(-sign * of_rows.astype(float), axis=None)[:count]  # with NaN last
    held = -sign * values[np.unravel_index(rows, of_rows.shape)].astype(float).ravel()
    outer = np.sort(np.partition(held, min(count, len(held)) - 1)[:count])
    return -sign * outer[~np.isnan(outer)]


def _customary(low: float, high: float) -> Range:
    """The range for a picture of more than 8 bits, whose file does not say what white is.

    Values that fill a customary range keep their brightness, so that a deeper copy of a picture
    looks like the original. Any others are stretched.
    """
    for white, enough in ((1, 0.1), (255, 128), (4095, 2048), (65535, 32768)):
        if low >= 0 and high <= white:
            return (0, white) if high - low >= enough or high == low else (low, high)
    return low, high
