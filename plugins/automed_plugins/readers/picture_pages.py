"""The pages of a picture file, decoded."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ImageOps
from PIL.BmpImagePlugin import BmpImageFile
from PIL.GifImagePlugin import GifImageFile
from PIL.ImageFile import ImageFile
from PIL.Jpeg2KImagePlugin import Jpeg2KImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile
from PIL.PpmImagePlugin import PpmImageFile
from PIL.TiffImagePlugin import PHOTOMETRIC_INTERPRETATION, TiffImageFile
from PIL.WebPImagePlugin import WebPImageFile

from automed import Array, Refusal, check_size

# Image.open would apply Pillow's limit on pixels, with its warning, before ours.
_OPENERS: dict[str, type[ImageFile]] = {
    "PNG": PngImageFile,
    "JPEG": JpegImageFile,
    "TIFF": TiffImageFile,
    "BMP": BmpImageFile,
    "WebP": WebPImageFile,
    "GIF": GifImageFile,
    "JPEG 2000": Jpeg2KImageFile,
    "PNM": PpmImageFile,
}
_GREY = ("1", "L", "LA", "La")
_DEEP_GREY = ("I", "F")
_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB = 0, 1, 2
_NOT_ALPHA = 0
_UNASSOCIATED_ALPHA = 2
_ROWS_AT_ONCE = 256


@dataclass(frozen=True)
class Pages:
    """A file's pages, which are decoded as they are asked for."""

    kind: str
    stored: Iterator[Array]
    """Each page's values, upright and unscaled, with any alpha as the last channel."""
    shape: tuple[int, int, int]
    has_alpha: bool = True
    """Whether a second or fourth channel is alpha that has yet to be multiplied in."""
    is_inverse: bool = False

    def opaque(self) -> Iterator[Array]:
        """The pages in grey, or in red, green and blue."""
        for page in self.stored:
            if page.shape[2:] in ((2,), (4,)):
                page = _over_black(page) if self.has_alpha else page[..., :-1]
                page = page[..., 0] if page.shape[2] == 1 else page
            yield page


@contextmanager
def open_pages(file: Path, kind: str, *, tiff_layout: bool) -> Iterator[Pages]:
    """Through Pillow or, for a TIFF that Pillow would narrow or refuse, through tifffile."""
    if kind == "TIFF":
        import tifffile

        with tifffile.TiffFile(file) as tiff:
            if pages := _deep_tiff(tiff, tiff_layout=tiff_layout):
                yield pages
                return
    # Given a path, Pillow maps a plain TIFF into memory and scrambles it if it is rotated.
    with file.open("rb") as stream, _OPENERS[kind](stream) as image:
        numbers, is_grey = _pages(image)
        check_size(*(shape := (len(numbers), image.height, image.width)))
        if kind == "PNG" and image.tile[0].args in ("RGB;16B", "RGBA;16B", "LA;16B"):
            yield Pages(kind, iter([_deep_colour_png(file, image)]), (1, *shape[1:]))
            return
        # Pillow turns white-is-zero over only up to 8 bits.
        is_inverse = (
            isinstance(image, TiffImageFile)
            and image.mode.startswith(_DEEP_GREY)
            and image.tag_v2.get(PHOTOMETRIC_INTERPRETATION) == _WHITE_IS_ZERO
        )
        stored = (_channels(image, number, is_grey=is_grey) for number in numbers)
        yield Pages(kind, stored, shape, is_inverse=is_inverse)


def _pages(image: ImageFile) -> tuple[list[int], bool]:
    """The frames of full size, for a TIFF's smaller ones are thumbnails, and if all are grey."""
    count = getattr(image, "n_frames", 1)
    if count == 1 or not isinstance(image, TiffImageFile):
        return list(range(count)), image.mode in _GREY
    sizes, modes = [], []
    for page in range(count):
        image.seek(page)
        sizes.append(image.size)
        modes.append(image.mode)
    largest = max(sizes, key=math.prod)
    image.seek(sizes.index(largest))
    pages = [page for page, size in enumerate(sizes) if size == largest]
    return pages, all(modes[page] in _GREY for page in pages)


def _channels(image: ImageFile, page: int, *, is_grey: bool) -> Array:
    image.seek(page)
    image.load()
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith(_DEEP_GREY):
        return np.asarray(image)
    mode = ("L" if is_grey else "RGB") + "A" * image.has_transparency_data
    return np.asarray(image if image.mode == mode else image.convert(mode))


def _over_black(values: Array) -> Array:
    """The channels before the last, which is alpha. An alpha that hides everything is unused."""
    colour, alpha = values[..., :-1], values[..., -1:]
    opaque = np.iinfo(values.dtype).max if values.dtype.kind == "u" else 1
    if alpha.any() and alpha.min() < opaque:
        colour = colour.copy()
        for top in range(0, len(colour), _ROWS_AT_ONCE):
            rows = slice(top, top + _ROWS_AT_ONCE)
            colour[rows] = colour[rows] * (alpha[rows] / np.float32(opaque))
    return colour


def _deep_colour_png(file: Path, image: ImageFile) -> Array:
    """Pillow keeps only the high byte of 16-bit colour, which leaves 12-bit data nearly black."""

    def unpacked_as(layout: str) -> Array:
        with PngImageFile(file) as again:
            again.tile = [tile._replace(args=layout) for tile in again.tile]
            return np.asarray(ImageOps.exif_transpose(again), dtype=np.uint16)

    if image.tile[0].args == "LA;16B":
        pairs = unpacked_as("RGBA")
        return pairs[..., 0::2] << 8 | pairs[..., 1::2]
    return unpacked_as(f"{image.mode};16B") << 8 | unpacked_as(f"{image.mode};16L")


def _deep_tiff(tiff: Any, *, tiff_layout: bool) -> Pages | None:
    from tifffile import TIFF

    if not tiff.pages:
        raise Refusal("is a TIFF file that is cut short. Copy or export it again.")
    first = tiff.pages.first
    if tiff_layout:
        _check_one_stack(tiff)
    if not _is_beyond_pillow(first, tiff_layout=tiff_layout):
        return None
    if first.photometric not in (_BLACK_IS_ZERO, _RGB) or first.samplesperpixel > 4:
        raise Refusal("is a TIFF that is neither grey nor RGB. Save it as one of those.")
    if first.compression not in TIFF.DECOMPRESSORS:
        raise Refusal(
            "is a TIFF of a depth and compression that no installed decoder reads. Save it "
            "uncompressed or with Deflate, or install imagecodecs."
        )
    pages = [page for page in tiff.pages if page.shape == first.shape]
    has_alpha = first.extrasamples[-1:] in ((), (_UNASSOCIATED_ALPHA,)) or not tiff_layout
    shape = len(pages), first.imagelength, first.imagewidth
    return Pages("TIFF", map(_tiff_frame, pages), shape, has_alpha=has_alpha)


def _tiff_frame(page: Any) -> Array:
    frame = page.asarray()
    return np.moveaxis(frame, page.axes.index("S"), -1) if "S" in page.axes else frame


def _is_beyond_pillow(page: Any, *, tiff_layout: bool) -> bool:
    if page.dtype in ("float16", "float64", "uint32", "int64", "int8"):
        return True
    has_channels = page.samplesperpixel > 2 or page.extrasamples == (_NOT_ALPHA,)
    if page.photometric == _BLACK_IS_ZERO and has_channels and tiff_layout:
        return True
    return bool(page.samplesperpixel > 1 and page.bitspersample > 8)


def _check_one_stack(tiff: Any) -> None:
    """Refuse a hyperstack, whose pages alternate between channels or times."""
    if (tiff.is_imagej or tiff.is_ome or tiff.is_shaped) and len(tiff.pages) > 1:
        stack = tiff.series[0]
        lengths = stack.shape[: len(stack.shape) - len(stack.keyframe.shape)]
        if (count := math.prod(lengths) // max(lengths, default=1)) > 1:
            raise Refusal(
                f"holds {count} volumes, such as times or channels. Export one by itself."
            )
