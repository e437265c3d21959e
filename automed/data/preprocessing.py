"""From a decoded image to the pixels that a network is given."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from automed.arrays import Array
from automed.recipe.data import Preprocess

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def prepare(views: Sequence[Array], size: int, options: Preprocess) -> Array:
    """Views × size × size × channels of bytes. Grey images keep one channel."""
    prepared = []
    for view in views:
        pixels = resized(grey(view) if options.grey else view, size)
        if options.clahe:
            from skimage.exposure import equalize_adapthist

            pixels = equalize_adapthist(pixels) if np.ptp(pixels) else pixels
        prepared.append(np.atleast_3d(as_bytes(pixels)))
    return np.stack(prepared)


def grey(image: Array) -> Array:
    """The image's brightness."""
    return (image * _LUMA).sum(axis=2) if image.ndim == 3 else image


def resized(image: Array, size: int) -> Array:
    """The whole image as a square: never cropped, for disease lies at the edges too."""
    if image.ndim == 3:
        return np.dstack([resized(image[..., channel], size) for channel in range(3)])
    square = Image.fromarray(image).resize((size, size), Image.Resampling.BICUBIC, reducing_gap=3)
    return np.clip(np.asarray(square), 0, 1)


def as_bytes(image: Array) -> Array:
    """[0, 1] as 0 to 255."""
    return np.round(image * 255).astype(np.uint8)
