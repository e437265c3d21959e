"""How well one thumbnail matches another once it is turned by any angle, or cropped."""

from functools import cache

import numpy as np
from scipy.fft import irfft, rfft
from scipy.ndimage import gaussian_filter, map_coordinates
from threadpoolctl import threadpool_limits

from automed.arrays import Array
from automed.cohort.neighbours import blocks, unit_vectors
from automed.imaging.thumbnails import SIDE
from automed.process.machine import parallel_map

_RINGS = 12
_ANGLES = 64
_HARMONICS = 16
_WINDOW = 16
_SHARES = np.linspace(0.55, 1, 10)
"""The shares of a side that a crop keeps."""
_STEP = 0.04


def ring_spectra(images: Array, shapes: Array) -> Array:
    """Images × rings × harmonics, of the largest central disc in its true proportions.

    Turning an image changes only the phases, and never touches the disc's content.
    """
    radii = (np.arange(_RINGS) + 1) / (_RINGS + 0.5) * SIDE / 2
    angles = np.arange(_ANGLES) * 2 * np.pi / _ANGLES
    disc = np.stack([np.outer(radii, np.sin(angles)), np.outer(radii, np.cos(angles))])
    spectra = np.empty((len(images), _RINGS, _HARMONICS), np.complex64)
    for row, (image, shape) in enumerate(zip(images, shapes[:, :2], strict=True)):
        places = disc * (shape.min() / shape)[:, None, None] + (SIDE - 1) / 2
        rings = map_coordinates(image, places, np.float32, order=1, mode="nearest")
        spectra[row] = rfft(rings)[:, 1 : _HARMONICS + 1]
    spectra *= np.arange(1, _HARMONICS + 1)  # fine detail tells images apart; outlines do not
    return spectra / np.maximum(np.linalg.norm(spectra, axis=(1, 2), keepdims=True), 1e-6)


def turned_correlations(spectra: Array, pairs: Array) -> Array:
    """Each pair's best correlation over all angles, mirrored or not."""
    best = []
    for block in blocks(pairs):
        one, other = spectra[block.T]
        products = np.stack([(one * other.conj()).sum(axis=1), (one * other).sum(axis=1)], axis=1)
        by_angle = irfft(np.pad(products, ((0, 0), (0, 0), (1, 0))), 2 * _ANGLES) * _ANGLES
        best.append(by_angle.max(axis=(1, 2)))
    return np.concatenate(best)


def cropped_correlations(images: Array, others: Array) -> Array:
    """For each image, the best correlation of any crop of it with each of its `others`.

    `others` holds rows of `images`, as images × candidates. They are tried mirrored too.
    """
    whole = _windows(images, _samplers()[-1])[:, 0]
    targets = np.stack([unit_vectors(whole), unit_vectors(whole[:, :, ::-1])], axis=1)

    def best(rows: Array) -> Array:
        crops = np.concatenate([_windows(images[rows], each) for each in _samplers()], axis=1)
        crops = crops.reshape(len(rows), -1, _WINDOW**2)
        lengths = np.sqrt(np.einsum("nij,nij->ni", crops, crops))
        products = targets[others[rows]].reshape(len(rows), -1, _WINDOW**2) @ crops.swapaxes(1, 2)
        products /= np.maximum(lengths, 1e-3)[:, None]
        return products.reshape(*others[rows].shape, -1).max(axis=2)

    with threadpool_limits(1):
        return np.concatenate(parallel_map(best, blocks(np.arange(len(images)), 4)))


def _windows(images: Array, samplers: Array) -> Array:
    """Images × places × 16 × 16: the crops of one size, with their outline blurred away."""
    sharp, blurred = (each @ images.astype(np.float32) @ each.T for each in samplers)
    places = samplers.shape[1] // _WINDOW
    edges = (sharp - blurred).reshape(-1, places, _WINDOW, places, _WINDOW)
    return edges.swapaxes(2, 3).reshape(-1, places**2, _WINDOW, _WINDOW)


@cache
def _samplers() -> list[Array]:
    """For each size of crop, the samplers of all its places along a side, sharp and blurred."""
    made = []
    for share in _SHARES:
        starts = np.linspace(0, 1 - share, 1 + round((1 - share) / _STEP))
        sharp = np.stack([_sampler(share, start) for start in starts])
        made.append(np.stack([sharp, gaussian_filter(sharp, (0, 1.5, 0))]).reshape(2, -1, SIDE))
    return made


def _sampler(share: float, start: float) -> Array:
    """The matrix that shrinks a stretch of a thumbnail's side to a window's."""
    centres = (start + share * (np.arange(_WINDOW) + 0.5) / _WINDOW) * SIDE - 0.5
    sigma = 0.6 * share * SIDE / _WINDOW
    weights = np.exp(-0.5 * ((np.arange(SIDE) - centres[:, None]) / sigma) ** 2)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
