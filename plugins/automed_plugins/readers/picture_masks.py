"""The regions that a mask picture marks, however it was drawn and saved."""

from typing import Any

import numpy as np

from automed import Array

# Lossy compression leaves ripples of up to this share of a mark's brightness, and faint specks.
_RIPPLES, _SPECKS = 0.25, 8
_MOST_LABELS = 32
"""More greys than this, up to white, are the soft edge of one region."""


def labels_in(page: Array, kind: str) -> tuple[Array, list[str]]:
    """Exact greys on black are labels. Other flat colours count from 1, and go by their codes."""
    values = np.atleast_3d(page)
    if values.shape[2] in (2, 4):
        values, seen = values[..., :-1], values[..., -1] > 0
        if seen.any() and not seen.all():  # drawn on a clear layer, perhaps in black
            coloured = seen & values.any(axis=2)
            return _by_colour(values, coloured if coloured.any() else seen)
    lossy = kind == "JPEG" or (kind == "WebP" and values.max() > 2 * _SPECKS)
    marked, grey = _unlike_background(values, lossy=bool(lossy)), values[..., 0]
    are_labels = not lossy and (values == values[..., :1]).all() and ((grey > 0) == marked).all()
    if are_labels and not (grey.max() == 255 and _has_a_soft_edge(grey)):
        return grey, []
    return (marked.astype(np.uint8), []) if lossy or are_labels else _by_colour(values, marked)


def _flat(values: Array) -> list[int]:
    """The values above 0 that fill a square of four pixels somewhere, unlike an edge's blends."""
    own = values[1:, 1:]
    fills = (own == values[:-1, 1:]) & (own == values[1:, :-1]) & (own == values[:-1, :-1])
    return list(np.unique(own[fills & (own > 0)]).tolist())


def _has_a_soft_edge(grey: Array) -> bool:
    others = np.unique(grey[(grey > 0) & (grey < 255)])
    return len(others) >= _MOST_LABELS or bool(len(others) and _flat(grey) == [255])


def _by_colour(values: Array, marked: Array) -> tuple[Array, list[str]]:
    """Each mark takes the nearest flat colour."""
    labels, colours = marked.astype(np.uint8), np.broadcast_to(values, (*marked.shape, 3))
    if values.dtype != np.uint8:
        return labels, []
    codes = [each - 1 for each in _flat(marked * (1 + colours @ np.array([65536, 256, 1])))]
    if not 0 < len(codes) <= _MOST_LABELS:
        return labels, []
    own = colours[marked].astype(np.int16)
    gaps = [np.abs(own - list(code.to_bytes(3))).sum(axis=1) for code in codes]
    labels[marked] = 1 + np.argmin(gaps, axis=0)
    return labels, [f"#{code:06x}" for code in codes]


def _unlike_background(values: Array, *, lossy: bool) -> Array:
    """The background is black, or else the one colour that runs all the way round the marks."""
    tolerance = 0.0
    if lossy:
        from scipy.ndimage import median_filter

        values = median_filter(values, (3, 3, 1)).astype(np.int16)
        if values.max() > 2 * _SPECKS:
            tolerance = _RIPPLES * float(np.ptp(values, axis=(0, 1)).max())
        tolerance = max(tolerance, _SPECKS)

    def unlike(colour: Array | int) -> Any:
        differs = np.abs(values - colour) > tolerance if lossy else values != colour
        return differs.any(axis=2)

    values = np.nan_to_num(values) if values.dtype.kind == "f" else values
    marked = unlike(values[0, 0])
    framed = not (marked[[0, -1]].any() or marked[:, [0, -1]].any())
    return marked if framed and marked.any() else unlike(0)
