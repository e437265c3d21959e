"""From a sample's volumes to the slices that a network is shown."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from automed.arrays import Array
from automed.errors import failures_named
from automed.imaging.cropping import Crop, marked_region
from automed.imaging.files import Opened
from automed.imaging.masks import mask_on
from automed.imaging.orientation import Orientation, orientations
from automed.imaging.resampling import evened
from automed.imaging.scales import Levels, shared_range
from automed.plugin.volume import Display, Volume, check_size
from automed.recipe.data import Preprocess


@dataclass(frozen=True)
class LazySlices(Sequence[Array]):
    """Slices that are made when they are asked for, and are not kept."""

    makers: Sequence[Callable[[], Array]]
    name: str
    """The sample's name in messages."""

    def __len__(self) -> int:
        return len(self.makers)

    def __iter__(self) -> Iterator[Array]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, place: Any) -> Any:
        make = self.makers[place]
        with failures_named(self.name):
            return make()


@dataclass(frozen=True)
class Rendered:
    """One sample as it is shown."""

    slices: Sequence[Array]
    """One slice of a picture, several of a volume. Each is H × W or H × W × 3, from 0 to 1."""
    format: str = ""
    levels: Sequence[Levels] = ()
    """The levels of each of the sample's sequences."""
    spacing: float | None = None
    """The millimetres between neighbouring slices, if the file says."""


def render(opened: Opened, options: Preprocess) -> Rendered:
    """The slices of each of its sequences in turn, in each plane that is asked for."""
    if (name := repr(options.reading)) not in opened.renderings:
        opened.renderings[name] = _rendered(opened, options)
    rendered: Rendered = opened.renderings[name]
    return rendered


def render_mask(opened: Opened, mask: Array, options: Preprocess) -> Sequence[Array]:
    """A mask along the stored axes, as the slices that `render` gives of its image."""
    volumes = [replace(each, values=mask, is_inverse=False) for each in opened.volumes]
    return _rendered(opened, options, shown=volumes).slices


def _rendered(opened: Opened, options: Preprocess, shown: Sequence[Volume] = ()) -> Rendered:
    sample, first, levels = opened.sample, opened.volumes[0], opened.levels(options)
    with failures_named(sample.path):
        planes, region = orientations_for(first, options), None
        if options.crop == "mask":
            region = marked_region(mask_on(opened, options, as_one=True), sample)
        most = math.inf if options.slices == "all" else math.ceil(options.slices / len(levels))
        makers: list[Callable[[], Array]] = []
        for sequence, volume in enumerate(shown or opened.volumes):
            own = _display(volume, levels[sequence], options, sample.view, sequence=sequence)
            display = Display(0, 1) if shown else own
            for orientation in planes:
                # Across uneven slices, each is repeated for as far as it reaches.
                even = (
                    slice(None)
                    if orientation is planes[0] or not orientation.axes[0]
                    else evened(volume)
                )
                turned = orientation.turn(volume.values[even])
                check_size(len(turned), *orientation.shown_size(*turned.shape[1:3]))
                crop = (
                    Crop.around([region[0][even], *region[1:]], orientation, margin=options.margin)
                    if region
                    else None
                )
                places = crop.slices if crop else range(len(turned))
                # The other planes' slices lie as far apart as the acquired ones.
                count = math.ceil(
                    len(places) * min(orientation.spacing[0] / planes[0].spacing[0], 1)
                )
                show = partial(
                    _shown, display=display, volume=volume, orientation=orientation, crop=crop
                )
                chosen = evenly_spaced(len(places), int(min(count, most)))
                makers += [partial(show, turned[places[at]]) for at in chosen]
    slices = LazySlices(makers, sample.path)
    is_spaced = first.depths is not None or (first.affine is not None and first.freedom == "cut")
    spacing = planes[0].spacing[0] if is_spaced and first.shape[planes[0].axes[0]] > 1 else None
    return Rendered(slices if len(slices) > 1 else list(slices), opened.format, levels, spacing)


def orientations_for(volume: Volume, options: Preprocess) -> list[Orientation]:
    """The planes that a volume is shown in."""
    three, nearest = options.planes != "one", options.orientation == "nearest_axes"
    planes = orientations(volume, three=three, by_nearest_axes=nearest)
    if options.planes == "three":
        return planes
    return [next((each for each in planes if each.plane == options.planes), planes[0])]


def evenly_spaced(slices: int, most: int) -> list[int]:
    """The middles of equal slabs, since the first and last slices of a scan are often empty."""
    count = min(slices, most)
    return [(2 * slab + 1) * slices // (2 * count) for slab in range(count)]


def _display(
    volume: Volume, levels: Levels, options: Preprocess, view: str, *, sequence: int
) -> Display:
    """The display range: the study's shared one, else the file's window, else the volume's own."""
    ends = shared_range(levels, options, view=view, sequence=sequence)
    return Display(*ends) if ends else volume.display or Display(*levels.range)


def _shown(
    values: Array, *, display: Display, volume: Volume, orientation: Orientation, crop: Crop | None
) -> Array:
    image = display.show(values)
    if volume.is_inverse:
        np.subtract(1, image, out=image, where=values == values)  # padding stays black
    image = orientation.in_proportion(image)
    return crop.square(image) if crop else image
