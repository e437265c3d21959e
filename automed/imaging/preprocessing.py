"""From a rendered image to the pixels that a network is given."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from automed.arrays import Array
from automed.errors import failures_named
from automed.imaging.rendering import LazySlices
from automed.imaging.resampling import resize
from automed.process.machine import parallel_map
from automed.recipe.data import Preprocess

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_ROWS_AT_ONCE = 64
Size = int | Sequence[int]
"""The side of a square, or a height and width."""


def prepare(
    slices: Sequence[Array], size: Size, options: Preprocess, *, on_all_cores: bool = False
) -> Array:
    """Slices × size × size × channels of bytes. Grey images keep one channel."""

    def put(place: int) -> None:
        pixels[place] = _prepared(slices[place], size, options)

    with failures_named(slices.name if isinstance(slices, LazySlices) else "An image"):
        first = _prepared(slices[0], size, options)
        pixels = np.repeat(first[np.newaxis], len(slices), axis=0)
        list((parallel_map if on_all_cores else map)(put, range(1, len(slices))))
        return pixels


def _prepared(image: Array, size: Size, options: Preprocess) -> Array:
    pixels = resized(grey(image) if options.grey else image, size)
    if options.clahe:
        from skimage.exposure import equalize_adapthist

        pixels = equalize_adapthist(pixels) if np.ptp(pixels) else pixels
    return np.atleast_3d(as_bytes(pixels))


def grey(image: Array) -> Array:
    """The image's brightness."""
    if image.ndim != 3:
        return image
    brightness = np.empty(image.shape[:2], np.result_type(image, _LUMA))
    for top in range(0, len(image), _ROWS_AT_ONCE):
        red, green, blue = np.moveaxis(image[top : top + _ROWS_AT_ONCE] * _LUMA, 2, 0)
        brightness[top : top + _ROWS_AT_ONCE] = red + green + blue
    return brightness


def resized(image: Array, size: Size) -> Array:
    """The whole image: never cropped, for disease lies at the edges too."""
    shape = (size, size) if isinstance(size, int) else size
    return np.clip(resize(image, shape, Image.Resampling.BICUBIC, reducing_gap=3), 0, 1)


def as_bytes(image: Array) -> Array:
    """[0, 1] as 0 to 255."""
    return np.round(image * 255).astype(np.uint8)
