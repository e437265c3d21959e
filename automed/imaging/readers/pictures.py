"""Ordinary picture files, and stacks of them in one file."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ImageOps
from PIL.BmpImagePlugin import BmpImageFile
from PIL.GifImagePlugin import GifImageFile
from PIL.Image import Image
from PIL.ImageFile import ImageFile
from PIL.Jpeg2KImagePlugin import Jpeg2KImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile
from PIL.PpmImagePlugin import PpmImageFile
from PIL.TiffImagePlugin import PHOTOMETRIC_INTERPRETATION, TiffImageFile
from PIL.WebPImagePlugin import WebPImageFile

from automed.imaging.readers.frames import FrameStore, Shades, Views
from automed.imaging.readers.views import (
    Decoded,
    Extent,
    Refusal,
    Request,
    check_one_volume,
    inverted,
    shade,
)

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


def read_picture(file: Path, kind: str, request: Request) -> Decoded:
    """The picture, upright, or evenly spaced pages of a stack."""
    if kind == "TIFF" and (decoded := _deep_tiff(file, request)):
        return decoded
    # Given a path, Pillow maps a plain TIFF into memory and scrambles it if it is rotated.
    with file.open("rb") as stream, _OPENERS[kind](stream) as image:
        pages = _pages(image)
        chosen = request.choose(len(pages), image.height, image.width)
        if _is_deep_colour_png(image):
            return Decoded(shade_frames([_opaque(_deep_colour_png(file, image))], [0]), kind)
        views = shade_frames(_frames(image, pages), chosen)
        # Pillow turns white-is-zero over only up to 8 bits.
        if (
            isinstance(image, TiffImageFile)
            and image.mode.startswith(_DEEP_GREY)
            and image.tag_v2.get(PHOTOMETRIC_INTERPRETATION) == _WHITE_IS_ZERO
        ):
            views = views.then(inverted)
    return Decoded(views, kind, frames=len(pages))


def stored_frames(file: Path, kind: str) -> Iterator[NDArray[Any]]:
    """Each page's values, upright and unscaled, with any alpha as the last channel."""
    if kind == "TIFF":
        import tifffile

        with tifffile.TiffFile(file) as tiff:
            if tiff.pages and _is_beyond_pillow(tiff.pages.first, Request()):
                yield from _tiff_frames(_tiff_pages(tiff, Request()))
                return
    with file.open("rb") as stream, _OPENERS[kind](stream) as image:
        pages = _pages(image)
        Request().choose(len(pages), image.height, image.width)
        if _is_deep_colour_png(image):
            yield _deep_colour_png(file, image)
            return
        for page in pages:
            image.seek(page)
            yield _channels(image)


def shade_frames(frames: Iterable[NDArray[Any]], chosen: list[int]) -> Views:
    """The chosen frames, on one scale that all the frames set."""
    extent, kept, wanted, colour = Extent(), FrameStore(), set(chosen), False
    for index, frame in enumerate(frames):
        if frame.dtype != np.uint8:
            extent.add(frame)
        if index in wanted:
            kept[index] = frame
            colour |= frame.ndim == 3

    def show(index: int) -> Shades:
        frame = kept[index]
        if colour and frame.ndim == 2:
            frame = np.dstack([frame] * 3)
        return shade(frame, *((0, 255) if frame.dtype == np.uint8 else extent.customary()))

    return Views(show, chosen)


def _pages(image: ImageFile) -> list[int]:
    """The frames of full size: a TIFF's smaller pages are thumbnails."""
    count = getattr(image, "n_frames", 1)
    if count == 1 or not isinstance(image, TiffImageFile):
        return list(range(count))
    sizes = []
    for page in range(count):
        image.seek(page)
        sizes.append(image.size)
    largest = max(sizes, key=lambda size: size[0] * size[1])
    image.seek(sizes.index(largest))
    return [page for page, size in enumerate(sizes) if size == largest]


def _frames(image: ImageFile, pages: list[int]) -> Iterator[NDArray[Any]]:
    for page in pages:
        image.seek(page)
        yield _opaque(_channels(image))


def _channels(image: Image) -> NDArray[Any]:
    image.load()
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith(_DEEP_GREY):
        return np.asarray(image)
    mode = "L" if image.mode in _GREY else "RGB"
    if not image.has_transparency_data:
        return np.asarray(image if image.mode == mode else image.convert(mode))
    return np.asarray(image.convert(mode + "A"))


def _opaque(values: NDArray[Any]) -> NDArray[Any]:
    return _over_black(values) if values.shape[2:] in ((2,), (4,)) else values


def _over_black(values: NDArray[Any]) -> NDArray[Any]:
    """The channels before the last, which is alpha. An alpha that hides everything is unused."""
    colour, alpha = values[..., :-1], values[..., -1:]
    opaque = np.iinfo(values.dtype).max if values.dtype.kind == "u" else 1
    if alpha.any() and alpha.min() < opaque:
        colour = colour.copy()
        for top in range(0, len(colour), _ROWS_AT_ONCE):
            rows = slice(top, top + _ROWS_AT_ONCE)
            colour[rows] = colour[rows] * (alpha[rows] / np.float32(opaque))
    return colour[..., 0] if colour.shape[-1] == 1 else colour


def _is_deep_colour_png(image: ImageFile) -> bool:
    return image.format == "PNG" and image.tile[0].args in ("RGB;16B", "RGBA;16B", "LA;16B")


def _deep_colour_png(file: Path, image: ImageFile) -> NDArray[Any]:
    """Pillow keeps only the high byte of 16-bit colour, which leaves 12-bit data nearly black."""

    def unpacked_as(layout: str) -> NDArray[np.uint16]:
        with PngImageFile(file) as again:
            again.tile = [tile._replace(args=layout) for tile in again.tile]
            return np.asarray(ImageOps.exif_transpose(again), dtype=np.uint16)

    if image.tile[0].args == "LA;16B":
        pairs = unpacked_as("RGBA")
        return pairs[..., 0::2] << 8 | pairs[..., 1::2]
    return unpacked_as(f"{image.mode};16B") << 8 | unpacked_as(f"{image.mode};16L")


def _deep_tiff(file: Path, request: Request) -> Decoded | None:
    """A TIFF that Pillow would narrow or refuse, or None for any other."""
    import tifffile

    with tifffile.TiffFile(file) as tiff:
        if not tiff.pages:
            raise Refusal("is a TIFF file that is cut short. Copy or export it again.")
        first = tiff.pages.first
        if request.version > 1:
            _check_one_stack(tiff)
        if not _is_beyond_pillow(first, request):
            return None
        pages = _tiff_pages(tiff, request)
        chosen = request.choose(len(pages), first.imagelength, first.imagewidth)
        frames = _tiff_frames(pages)
        if first.samplesperpixel in (2, 4):
            # Associated alpha is multiplied in already, and any other channel is not alpha.
            alpha = first.extrasamples[-1:] in ((), (_UNASSOCIATED_ALPHA,)) or request.version == 1
            frames = map(_over_black if alpha else _without_last_channel, frames)
        return Decoded(shade_frames(frames, chosen), "TIFF", frames=len(pages))


def _tiff_pages(tiff: Any, request: Request) -> list[Any]:
    from tifffile import TIFF

    first = tiff.pages.first
    if first.photometric not in (_BLACK_IS_ZERO, _RGB) or first.samplesperpixel > 4:
        raise Refusal("is a TIFF that is neither grey nor RGB. Save it as one of those.")
    if first.compression not in TIFF.DECOMPRESSORS:
        raise Refusal(
            "is a TIFF of a depth and compression that no installed decoder reads. Save it "
            "uncompressed or with Deflate, or install imagecodecs."
        )
    pages = [page for page in tiff.pages if page.shape == first.shape]
    request.choose(len(pages), first.imagelength, first.imagewidth)
    return pages


def _tiff_frames(pages: list[Any]) -> Iterator[NDArray[Any]]:
    for page in pages:
        frame = page.asarray()
        yield np.moveaxis(frame, page.axes.index("S"), -1) if "S" in page.axes else frame


def _is_beyond_pillow(page: Any, request: Request) -> bool:
    if page.dtype in ("float16", "float64", "uint32", "int64", "int8"):
        return True
    has_channels = page.samplesperpixel > 2 or page.extrasamples == (_NOT_ALPHA,)
    if page.photometric == _BLACK_IS_ZERO and has_channels and request.version > 1:
        return True
    return bool(page.samplesperpixel > 1 and page.bitspersample > 8)


def _check_one_stack(tiff: Any) -> None:
    """Refuse a hyperstack, whose pages alternate between channels or times."""
    if (tiff.is_imagej or tiff.is_ome or tiff.is_shaped) and len(tiff.pages) > 1:
        stack = tiff.series[0]
        lengths = stack.shape[: len(stack.shape) - len(stack.keyframe.shape)]
        check_one_volume(math.prod(lengths) // max(lengths, default=1))


def _without_last_channel(values: NDArray[Any]) -> NDArray[Any]:
    return values[..., 0] if values.shape[-1] == 2 else values[..., :-1]
