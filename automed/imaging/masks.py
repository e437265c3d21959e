"""A sample's masks as one label map on its own grid: which structures, and which values mark."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import filterfalse
from pathlib import Path

import numpy as np

from automed.arrays import Array, bounding_box
from automed.errors import Refusal, UnreadableImage, failures_named
from automed.imaging.files import Opened
from automed.imaging.formats import checked_format
from automed.imaging.headers import series_in
from automed.imaging.resampling import MaskRegion, Resampled, resampled
from automed.plugin.volume import Volume
from automed.recipe.data import Preprocess

_WHITE = 255
_AIR_LIKE = -100
"""A background below this fills out a masked scan, in which zero is a value like any other."""


def mask_on(opened: Opened, options: Preprocess, *, as_one: bool) -> Array:
    """The labels of all its masks, along its stored axes. A smaller structure lies on a larger.

    With `as_one`, they will count as one region, so several named structures must be asked for.
    """
    image, layers, offered = opened.volumes[0], list[Resampled](), list[str]()
    for mask in opened.sample.masks:
        with failures_named(f"{opened.sample.path} has a mask, {mask.name}, that"):
            names, own = _read(mask, image, options, as_one=as_one)
            placed = [resampled(region, image) for region in own]
            _check_inside(placed, image)
        layers += placed
        offered += names
    may_lack = not as_one and all(map(is_a_value, (*options.structures, *offered)))
    if offered and not (may_lack or layers or _chosen(offered, options.structures or ("*",))):
        raise UnreadableImage(
            f"{opened.sample.path} has masks with none of preprocess.structures. They have "
            f"{_quoted(offered)}."
        )
    sizes = Counter[int]()
    for layer in layers:
        sizes[layer.highest] += int(np.count_nonzero(layer.labels))
    labels = np.zeros(image.shape, np.uint8 if max(sizes, default=0) <= _WHITE else np.int32)
    for layer in sorted(layers, key=lambda each: -sizes[each.highest]):
        np.copyto(labels[layer.box], layer.labels, "unsafe", where=layer.labels > 0)
    return labels


def is_a_value(name: str) -> bool:
    """Whether a structure goes by its number or colour, which a mask that lacks it cannot list."""
    return bool(re.fullmatch(r"\d+|#[0-9a-f]{6}", name))


def _read(
    mask: Path, image: Volume, options: Preprocess, *, as_one: bool
) -> tuple[list[str], list[MaskRegion]]:
    """The names of the structures in a mask's file or folder, and the regions of the chosen."""
    files, wanted = series_in(mask, of_masks=True) if mask.is_dir() else [mask], options.structures
    reader = checked_format(files[0], options.readers).reader
    names = {} if files[1:] else reader.structures(files[0])
    if as_one and len(set(filterfalse(is_a_value, names.values()))) > 1 and not wanted:
        raise Refusal(
            f"has the structures {_quoted(list(names.values()))}. Choose among them, as in "
            f'preprocess.structures = ["{max(names.values(), key=_is_a_lesion)}"], or take them '
            'all with ["*"].'
        )
    numbers = _numbers(names, wanted)
    volumes = (
        [reader.read_series(files)] if files[1:] else reader.read_mask(files[0], image, numbers)
    )
    layers = [region for volume in volumes if (region := _region(volume))]
    if wanted and not names:
        names = {n: str(n) for each in layers for n in np.unique(each.labels).tolist() if n}
        if "255" in wanted and "1" not in wanted and names == {1: "1"}:  # as white alone is read
            names = {1: "255"}
        is_one_region = len(names) == 1 and not any(map(str.isdecimal, wanted))
        numbers = dict.fromkeys(names, 1) if is_one_region else _numbers(names, wanted)
    if wanted:
        layers = [replace(each, labels=_renumbered(each.labels, numbers)) for each in layers]
    return list(names.values()), [each for each in layers if each.labels.any()]


def _renumbered(labels: Array, numbers: Mapping[int, int]) -> Array:
    renumbered = np.zeros(labels.shape, np.uint8)
    for old, new in numbers.items():
        renumbered[labels == old] = new
    return renumbered


def _numbers(names: Mapping[int, str], wanted: Sequence[str]) -> dict[int, int]:
    """The new number of each label that is chosen: its place among the `wanted`, from 1."""
    if not wanted:
        return {label: label for label in names}
    places = {label: _chosen([name, str(label)], wanted) for label, name in names.items()}
    return {label: place for label, place in places.items() if place}


def _chosen(names: Sequence[str], wanted: Sequence[str]) -> int:
    for place, pattern in enumerate(wanted, 1):
        if any(fnmatchcase(_plain(name), _plain(pattern).replace("[", "[[]")) for name in names):
            return place
    return 0


def _plain(name: str) -> str:
    return "".join(name.casefold().split())


def _is_a_lesion(name: str) -> bool:
    return bool(_chosen([name], ("*gtv*", "*tumo*", "*lesion*")))


def _quoted(names: Sequence[str]) -> str:
    return ", ".join(f'"{name}"' for name in dict.fromkeys(names))


def _region(volume: Volume) -> MaskRegion | None:
    """The labels in the box that holds them. Values that are no labels all become 1."""
    values, is_marked = volume.values, _marker(volume.values)
    slices, shadow = np.zeros(len(values), bool), np.zeros(volume.shape[1:], bool)
    for index in range(len(values)):  # one at a time, for the volume may not fit in memory
        [marked] = is_marked(values[index : index + 1])
        slices[index] = marked.any()
        shadow |= marked
    if not slices.any():
        return None
    box = bounding_box(slices) + bounding_box(shadow)
    inside = values[box]
    marked = is_marked(inside)
    own = inside[marked]
    are_labels = inside.ndim == 3 and own.min() >= 1 and own.max() < 2**31 and not (own % 1).any()
    if not are_labels or (own == _WHITE).all():
        return MaskRegion(volume, box, marked.astype(np.uint8))
    dtype = np.uint8 if own.max() <= _WHITE else np.int32
    return MaskRegion(volume, box, np.where(marked, inside, 0).astype(dtype))


def _marker(values: Array) -> Callable[[Array], Array]:
    """The background is zero or no number, unless most corners hold one negative value."""
    corners = values[np.ix_(*[[0, -1]] * 3)].ravel().tolist()
    background, count = Counter(corners).most_common(1)[0]
    is_filled = background < 0 and 2 * count > len(corners)
    least = background if is_filled and background <= _AIR_LIKE else 0

    def is_marked(some: Array) -> Array:
        marked = some > least if is_filled else (some > 0) | (some < 0)
        return marked if some.ndim == 3 else np.asarray(marked.any(axis=3))

    return is_marked


def _check_inside(layers: Sequence[Resampled], image: Volume) -> None:
    inside, outside = (sum(getattr(each, n) for each in layers) for n in ("inside", "outside"))
    is_seen = any(each.labels.any() for each in layers)
    if outside > inside and (1 not in image.shape or not is_seen):
        raise Refusal(
            f"lies {'mostly' if inside else 'wholly'} outside its image, by the positions in their "
            "headers. Check that they belong together or, if it was drawn on the image's grid, "
            "give it the image's header."
        )
