"""From a sample's volumes to the slices that a network is shown."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from automed.arrays import Array
from automed.errors import failures_named
from automed.imaging.cropping import Crop, marked_region
from automed.imaging.files import Opened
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
        levels, displays = opened.levels(options), []
        for sequence, (volume, own) in enumerate(zip(opened.volumes, levels, strict=True)):
            ends = shared_range(own, options, view=opened.sample.view, sequence=sequence)
            displays.append(Display(*ends) if ends else volume.display or Display(*own.range))
        slices, first = _slices(opened, options, displays=displays), opened.volumes[0]
        plane = orientations(first, options)[0]
        can_be_cut = first.affine is not None and first.freedom == "cut"
        is_spaced = (first.depths is not None or can_be_cut) and first.shape[plane.axes[0]] > 1
        spacing = plane.spacing[0] if is_spaced else None
        opened.renderings[name] = Rendered(slices, opened.format, levels, spacing)
    return opened.renderings[name]


def render_mask(opened: Opened, mask: Array, options: Preprocess) -> Sequence[Array]:
    """A mask along the stored axes, as the slices that `render` gives of its image."""
    volumes = [replace(each, values=mask, is_inverse=False) for each in opened.volumes]
    displays = [Display(0, 1)] * len(volumes)
    return _slices(replace(opened, volumes=volumes), options, displays=displays)


def _slices(opened: Opened, options: Preprocess, *, displays: Sequence[Display]) -> Sequence[Array]:
    most = math.inf if options.slices == "all" else math.ceil(options.slices / len(displays))
    makers: list[Callable[[], Array]] = []
    with failures_named(opened.sample.path):
        planes = orientations(opened.volumes[0], options)
        region = marked_region(opened, options) if options.crop == "mask" else None
        for (volume, display), plane in product(zip(opened.volumes, displays, strict=True), planes):
            # Across uneven slices, each is repeated for as far as it reaches.
            even = slice(None) if plane is planes[0] or not plane.axes[0] else evened(volume)
            turned, crop = plane.turn(volume.values[even]), None
            check_size(len(turned), *plane.shown_size(*turned.shape[1:3]))
            if region:
                crop = Crop.around([region[0][even], *region[1:]], plane, margin=options.margin)
                turned = turned[crop.slices]
            # The other planes' slices lie as far apart as the acquired ones.
            count = math.ceil(len(turned) * min(plane.spacing[0] / planes[0].spacing[0], 1))
            show = partial(_shown, display=display, volume=volume, plane=plane, crop=crop)
            chosen = evenly_spaced(len(turned), int(min(count, most)))
            makers += [partial(show, turned[at]) for at in chosen]
    slices = LazySlices(makers, opened.sample.path)
    return slices if len(slices) > 1 else list(slices)


def _shown(
    values: Array, *, display: Display, volume: Volume, plane: Orientation, crop: Crop | None
) -> Array:
    image = display.show(values)
    if volume.is_inverse:
        np.subtract(1, image, out=image, where=values == values)  # padding stays black
    image = plane.in_proportion(image)
    return crop.square(image) if crop else image


def evenly_spaced(slices: int, most: int) -> list[int]:
    """The middles of equal slabs, since the first and last slices of a scan are often empty."""
    count = min(slices, most)
    return [(2 * slab + 1) * slices // (2 * count) for slab in range(count)]
