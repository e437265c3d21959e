"""What a picture marks, however it was drawn and saved."""

from typing import Any

import numpy as np

from automed import Array

# Lossy compression leaves ripples of up to this share of a mark's brightness, and faint specks.
_RIPPLES, _SPECKS = 0.25, 8
_MOST_LABELS = 32
"""More greys than this, up to white, are the soft edge of one region."""


def labels_in(page: Array, kind: str) -> Array:
    """Exact greys on black are labels. Any other mark is 1."""
    values = np.atleast_3d(page)
    if values.shape[2] in (2, 4):
        values, seen = values[..., :-1], values[..., -1] > 0
        if seen.any() and not seen.all():  # drawn on a clear layer, perhaps in black
            coloured = seen & values.any(axis=2)
            return (coloured if coloured.any() else seen).astype(np.uint8)
    lossy = kind == "JPEG" or (kind == "WebP" and values.max() > 2 * _SPECKS)
    marked, grey = _unlike_background(values, lossy=bool(lossy)), values[..., 0]
    are_labels = not lossy and (values == values[..., :1]).all() and ((grey > 0) == marked).all()
    if are_labels and (grey.max() != 255 or len(np.unique(grey[marked])) <= _MOST_LABELS):
        return grey
    return marked.astype(np.uint8)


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
