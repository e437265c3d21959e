"""Finding the images that are copies of each other, and those that merely look alike."""

from dataclasses import dataclass, field
from functools import cache

import numpy as np
from scipy.ndimage import gaussian_filter

from automed.arrays import Array
from automed.cohort.neighbours import NEIGHBOURS, Neighbours, blocks, unit_vectors
from automed.cohort.registration import cropped_correlations, ring_spectra, turned_correlations
from automed.imaging.thumbnails import SIDE, Thumbnails

_LOOK_ALIKE_RATIO = 0.85
_FAINT_CLOSENESS = 0.8
_DAMPED_COMPONENTS = 24
_ALIGNED_RATIO = 0.55
_COPY_RATIO = 0.5
_COPY_CORRELATION = 0.9
_COPY_DETAIL_CORRELATION = 0.95
_COPY_UNEXPLAINED = 0.15
_COPY_TINT_DIFFERENCE = 0.04
_ORIENTATIONS = 8


@dataclass(frozen=True)
class SimilarPairs:
    """Pairs of rows, as arrays of N × 2."""

    copies: Array
    """Pairs of one image, perhaps saved again, resized, brightened, mirrored or on its side."""
    look_alikes: Array
    """Pairs of images much nearer each other than is usual for them, the closest first."""
    nearest: Array
    """Each distinct image, and the one most like it."""
    faint: int = 0
    """How many of the look-alikes, the last, are too unlike to count on their own."""
    features: Array = field(default_factory=lambda: np.zeros((0, 0)))
    """Each row's, as in the thumbnails, by which whole groups of rows are compared."""


def find_similar_pairs(thumbnails: Thumbnails) -> SimilarPairs:
    """Compare every image with every other, by its pixels and by any features that it has."""
    _, firsts, same_as = np.unique(thumbnails.digests, return_index=True, return_inverse=True)
    exact = np.column_stack([firsts[same_as], np.arange(len(thumbnails))])
    exact = exact[exact[:, 0] != exact[:, 1]]
    distinct = np.sort(firsts)
    if len(distinct) < 2:
        return SimilarPairs(exact, exact[:0], exact[:0])
    features, thumbnails = thumbnails.features, thumbnails[distinct]
    summed = np.array([each.sum(axis=0, dtype=np.uint16) for each in thumbnails.slices])
    small = unit_vectors(_halved(summed)).reshape(-1, SIDE // 2, SIDE // 2)
    spectra = ring_spectra(summed, thumbnails.shapes)
    by_pixels = nearest = Neighbours.of(small.reshape(len(small), -1))
    by_rings = Neighbours.of(unit_vectors(np.sqrt(np.abs(spectra))), NEIGHBOURS)
    copies = _copies(thumbnails, small, by_pixels=by_pixels, by_rings=by_rings)
    links = [
        (by_pixels.pairs(), by_pixels.closeness() / _LOOK_ALIKE_RATIO),
        _standing_out(by_rings.pairs(), turned_correlations(spectra, by_rings.pairs())),
    ]
    if thumbnails.features.size:
        nearest = Neighbours.of(_whitened(thumbnails.features))
        cropped = cropped_correlations(summed, nearest.rows)
        links += [
            (nearest.pairs(), nearest.closeness() / _LOOK_ALIKE_RATIO),
            _standing_out(nearest.pairs(cropped.shape[1]), cropped.ravel()),
        ]
    pairs, closeness = map(np.concatenate, zip(*links, strict=True))
    order = np.argsort(closeness, kind="stable")
    alike = pairs[order[closeness[order] < 1]]
    return SimilarPairs(
        np.concatenate([exact, distinct[copies]]),
        distinct[alike],
        distinct[nearest.pairs(1)],
        faint=len(alike) - int((closeness <= _FAINT_CLOSENESS).sum()),
        features=features,
    )


def fine_detail(images: Array) -> Array:
    """Unit vectors of the images' fine structure, without their outline or their finest noise."""
    fine, coarse = (_blurred(images, sigma) for sigma in (0.7, 2))
    return unit_vectors(fine - coarse)


def _blurred(images: Array, sigma: float) -> Array:
    """Thumbnails under a Gaussian blur. At their size, two products are far the quickest way."""
    return _blur(sigma) @ images.astype(np.float32) @ _blur(sigma).T


@cache
def _blur(sigma: float) -> Array:
    return gaussian_filter(np.eye(SIDE, dtype=np.float32), (sigma, 0))


def _halved(images: Array) -> Array:
    rows = images[:, ::2] + images[:, 1::2]
    return rows[:, :, ::2] + rows[:, :, 1::2]


def _whitened(features: Array) -> Array:
    """Unit vectors in which the main ways that a set varies, such as its classes, weigh less."""
    from sklearn.utils.extmath import randomized_svd

    values = features.astype(np.float32)
    values -= values.mean(axis=0)
    values /= np.maximum(values.std(axis=0), 1e-6)
    count = min(_DAMPED_COMPONENTS, len(values) // 10 + 1)
    scores, strengths, directions = randomized_svd(values, count, random_state=0)
    return unit_vectors(values - scores * (strengths - strengths[-1]) @ directions)


def _standing_out(pairs: Array, correlations: Array) -> tuple[Array, Array]:
    """Pairs that match once aligned, far better than the image's other candidates do.

    Each image has the same number of pairs. Their closeness is below 1 where they match.
    """
    distances = np.sqrt((2 - 2 * correlations).clip(0)).reshape(pairs[-1, 0] + 1, -1)
    usual = np.maximum(np.quantile(distances, 0.75, axis=1, keepdims=True), 1e-6)
    return pairs, (distances / usual).ravel() / _ALIGNED_RATIO


def _oriented(images: Array, orientation: int) -> Array:
    """Images × height × width, in one of the eight ways to turn and mirror a square."""
    return np.rot90(images[:, :, ::-1] if orientation > 3 else images, orientation, axes=(1, 2))


def _copies(
    thumbnails: Thumbnails, small: Array, *, by_pixels: Neighbours, by_rings: Neighbours
) -> Array:
    """Test each image's neighbours as they lie, and those by its rings in every other way."""
    upright, turned = (np.unique(np.sort(each.pairs()), axis=0) for each in (by_pixels, by_rings))
    coarse = unit_vectors(_halved(_halved(small))).reshape(-1, SIDE // 8, SIDE // 8)
    copies = []
    for orientation in range(_ORIENTATIONS):
        pairs = turned if orientation else upright
        pairs = pairs[_correlations(coarse, pairs, orientation) > _COPY_CORRELATION]
        correlations = _correlations(small, pairs, orientation)
        # Where all images are nearly the same, as with a phantom, a copy must be nearer still.
        distances = np.sqrt((2 - 2 * correlations).clip(0))
        stands_out = distances < _COPY_RATIO * by_pixels.usual(pairs, NEIGHBOURS)
        suspects = pairs[(stands_out | (len(thumbnails) < 5)) & (correlations > _COPY_CORRELATION)]
        copies += _copies_among(suspects, thumbnails, orientation)
    return np.array(copies, int).reshape(-1, 2)


def _correlations(images: Array, pairs: Array, orientation: int) -> Array:
    others = np.ascontiguousarray(_oriented(images, orientation))
    return np.concatenate(
        [np.einsum("nij,nij->n", images[each[:, 0]], others[each[:, 1]]) for each in blocks(pairs)]
    )


def _copies_among(pairs: Array, thumbnails: Thumbnails, orientation: int) -> list[Array]:
    """A cheap test of each pair's detail comes before the costly one."""
    kept = []
    for block in blocks(pairs) if len(pairs) else ():
        rows, places = np.unique(block, return_inverse=True)
        summed = np.array([each.sum(axis=0) for each in thumbnails.slices[rows]])
        details = fine_detail(summed).reshape(summed.shape)
        correlations = _correlations(details, places.reshape(-1, 2), orientation)
        close = block[correlations > _COPY_DETAIL_CORRELATION]
        kept += [pair for pair in close if _is_copy(thumbnails[pair], orientation)]
    return kept


def _is_copy(pair: Thumbnails, orientation: int) -> bool:
    """Neighbouring slices share their outline; copies also share colour and fine detail."""
    tints = np.stack([pair.tints[0], _oriented(pair.tints, orientation)[1]]).astype(np.float32) + 1
    hues = (tints - tints.mean(axis=3, keepdims=True)) / tints.mean(axis=(1, 2, 3), keepdims=True)
    first, second = pair.slices[0] / 255, _oriented(pair.slices[1], orientation) / 255
    if np.abs(hues[0] - hues[1]).mean() >= _COPY_TINT_DIFFERENCE or len(first) != len(second):
        return False
    return all(
        min(_unexplained(one, other), _unexplained(other, one)) < _COPY_UNEXPLAINED
        if np.ptp(one) and np.ptp(other)
        else np.ptp(one) == np.ptp(other)
        for one, other in zip(first, second, strict=True)
    )


def _unexplained(original: Array, copy: Array) -> float:
    """The share of the copy's detail that no blur or change of tone of the original gives."""
    blurred = [_blurred(original, sigma) for sigma in (0.6, 1.2)]
    toned = [np.minimum(original, level * original.max()) for level in (0.5, 0.7, 0.8, 0.9)]
    *causes, effect = fine_detail(np.stack([original, *blurred, *toned, copy]))
    basis = np.transpose(causes)
    return float(np.linalg.norm(effect - basis @ np.linalg.lstsq(basis, effect)[0]))
