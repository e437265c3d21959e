"""Summaries of an image's mask: a few numbers from which its segmentation is planned."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from automed.arrays import bounding_box, components, surface
from automed.errors import AutomedError, UnreadableImage, failures_named
from automed.imaging.files import Opened
from automed.imaging.formats import checked_format
from automed.imaging.grids import Geometry
from automed.imaging.masks import is_a_value
from automed.imaging.scales import CT
from automed.imaging.stored import StoredImage
from automed.recipe.data import Preprocess
from automed.targets.segmentation import MOST_STRUCTURES

_MOST_SAMPLED = 100_000
_ENDS = (0.005, 0.995)


class MaskSummary(NamedTuple):
    """One image and its mask."""

    shape: Sequence[int]
    spacing: Sequence[float]
    channels: int
    thickness: Mapping[str, float]
    """For each structure that is marked: twice its area over its border, within the slices."""
    smallest: Mapping[str, float]
    """Each structure's smallest piece, as a share of its largest."""
    hounsfield: Sequence[float]
    """In CT, the ends of the marked values. Else empty."""
    plane: str
    sequences: int


def summarise_mask(opened: Opened, options: Preprocess, structures: Sequence[str]) -> MaskSummary:
    """The summary of a sample's mask. Structures go by the names asked for, or else by value."""
    geometry = Geometry.of(opened, options)
    labels, orientation = geometry.mask(options, structures), geometry.orientation
    labels = labels[box := bounding_box(labels > 0)]
    numbers, thickness, smallest = np.unique(labels[labels > 0]).tolist(), {}, {}
    if len(numbers) > MOST_STRUCTURES:
        raise UnreadableImage(
            f"{opened.sample.path} has a mask of {len(numbers)} values, past the limit of "
            f'{MOST_STRUCTURES} structures. To take them as one, set preprocess.structures = ["*"].'
        )
    for number in numbers:
        name, own = structures[number - 1] if structures else str(number), labels == number
        border, sizes = sum(surface(each).sum() for each in own), components(own)[1]
        thickness[name] = float(2 * sizes.sum() / border * np.mean(orientation.spacing[1:]))
        smallest[name] = float(sizes.min() / sizes.max())
    hounsfield = []
    if numbers and [each.kind for each in opened.levels(options)] == [CT]:
        values = orientation.turn(opened.volumes[0].values)[box][labels > 0]
        hounsfield = np.nanquantile(values[:: 1 + len(values) // _MOST_SAMPLED], _ENDS).tolist()
    channels = sum(3 if each.values.ndim == 4 else 1 for each in opened.volumes)
    grid, sequences = (geometry.shape, orientation.spacing, channels), len(opened.volumes)
    return MaskSummary(*grid, thickness, smallest, hounsfield, orientation.plane, sequences)


def with_white_as_255(summaries: Sequence[MaskSummary]) -> list[MaskSummary]:
    """A mask of nothing but white is read as 1, though the study's others may have 255."""
    sets = {frozenset(each.thickness) for each in summaries} - {frozenset("1")}
    if not any("255" in each for each in sets) or any("1" in each for each in sets):
        return list(summaries)
    return [
        each._replace(thickness={"255": each.thickness["1"]}, smallest={"255": each.smallest["1"]})
        if "1" in each.thickness
        else each
        for each in summaries
    ]


def named_structures(samples: Iterable[StoredImage], options: Preprocess) -> tuple[str, ...]:
    """The structures that the masks' files name, if they all name the same, or their colours."""
    found = set()
    for sample in samples:
        names: set[str] = set()
        for mask in (each for each in sample.masks if each.is_file()):
            # Reading the mask reports any fault.
            with suppress(AutomedError), failures_named(sample.path):
                names.update(checked_format(mask, options.readers).reader.structures(mask).values())
        found.add(tuple(sorted(name.replace("|", "?") for name in names)))
    every = sorted({name for each in found for name in each})
    if all(map(is_a_value, every)):
        return tuple(every) if every[1:] else ()
    if len(found - {()}) > 1:
        raise AutomedError(
            f"The masks differ in the structures that they name: {', '.join(every[:20])}. Choose "
            f'among them, as in preprocess.structures = ["{every[0]}"], or take all as one with '
            '["*"].'
        )
    return max(found, default=())
