"""A case's heat map, as a picture that stands by itself."""

import io
import textwrap
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from skimage.segmentation import find_boundaries

from automed.arrays import Array

_MARGIN, _TEXT_SIZE, _LEAST_WIDTH = 8, 14, 480
_TRUE, _DRAWN, _ON_HEAT = (0.1, 0.55, 1.0), (1.0, 0.55, 0.0), (0.3, 0.9, 1.0)


def overlaid(
    image: Array,
    *,
    heat: Array | None = None,
    outline: Array | None = None,
    truth: Array | None = None,
) -> Array:
    """An image in [0, 1] under a heat map, from clear through red to yellow, and under borders."""
    image = image * np.ones(3)
    if heat is not None:
        opacity = 0.6 * heat[..., None]
        image = (1 - opacity) * image + opacity * matplotlib.colormaps["autumn"](heat)[..., :3]
    for labels, colour in ((truth, _TRUE), (outline, _DRAWN if heat is None else _ON_HEAT)):
        if labels is not None:
            image[find_boundaries(labels, mode="thick")] = colour
    return image


def heat_map_panel(picture: Array, heat: Array, caption: str, *, outline: Array | None) -> bytes:
    """A PNG of a picture of bytes, bare and under its heat map and any outline, above a caption."""
    marked = overlaid(picture / 255, heat=heat, outline=outline)
    height, width = heat.shape
    across = max(2 * width + 3 * _MARGIN, _LEAST_WIDTH)
    lines = textwrap.wrap(caption, round(1.6 * across / _TEXT_SIZE))
    line_height = round(1.4 * _TEXT_SIZE)
    panel = Image.new("RGB", (across, height + 3 * _MARGIN + len(lines) * line_height))
    for place, pixels in enumerate([picture, np.round(255 * marked)]):
        corner = (_MARGIN + place * (width + _MARGIN), _MARGIN)
        panel.paste(Image.fromarray(pixels.astype(np.uint8)), corner)
    font = ImageFont.truetype(
        Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), _TEXT_SIZE
    )
    for number, line in enumerate(lines):
        top = height + 2 * _MARGIN + number * line_height
        ImageDraw.Draw(panel).text((_MARGIN, top), line, "white", font)
    file = io.BytesIO()
    panel.save(file, "PNG")
    return file.getvalue()
