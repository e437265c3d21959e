"""Ordinary picture files, and stacks of them in one file."""

import re
from collections.abc import Collection, Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import automed
from automed_plugins.readers.picture_masks import labels_in

_SIGNATURES = {
    name: re.compile(rb"(?!.{128}DICM)(" + signature + rb")", re.DOTALL)  # DICOM may start as TIFF
    for name, signature in {
        "PNG": rb"\x89PNG\r\n\x1a\n",
        "JPEG": rb"\xff\xd8\xff",
        "TIFF": rb"II[*+]\0|MM\0[*+]",
        "BMP": rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0",
        "WebP": rb"RIFF.{4}WEBP",
        "GIF": rb"GIF8[79]a",
        "JPEG 2000": rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51",
        "PNM": rb"P[2356]\s+(#|\d+\s+\d+\s)",
    }.items()
}


class Pictures(automed.Reader):
    """PNG, JPEG, TIFF, BMP, WebP, GIF, JPEG 2000 and PNM."""

    name = "picture"
    suffixes = (
        ".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".tif", ".tiff", ".bmp", ".webp", ".gif", ".jp2",
        ".j2k", ".pgm", ".ppm", ".pnm",
    )  # fmt: skip
    holds_volumes = False
    tiff_layout: bool = True
    """Go by what a TIFF says of its channels and pages. Otherwise a last channel is transparency,
    and all the pages are one stack."""

    def format_of(self, file: Path, head: bytes) -> str | None:
        return next((name for name, first in _SIGNATURES.items() if first.match(head)), None)

    def read(self, file: Path) -> automed.Volume:
        """The picture, upright and over black, or a stack of its pages."""
        with self._pages(file) as pages:
            values = automed.stacked(pages.opaque(), pages.shape)
        return automed.Volume(values, None, "picture", freedom="none", is_inverse=pages.is_inverse)

    def structures(self, file: Path) -> dict[int, str]:
        """The flat colours of a single picture, such as "#ff0000"."""
        with self._pages(file) as pages:
            names = labels_in(next(pages.stored), pages.kind)[1] if pages.shape[0] == 1 else []
        return dict(enumerate(names, 1))

    def read_mask(
        self, file: Path, image: automed.Volume, labels: Collection[int]
    ) -> Iterable[automed.Volume]:
        """A mask of the pixels that are unlike the background."""
        with self._pages(file) as pages:
            every = (labels_in(page, pages.kind) for page in pages.stored)
            is_stack = pages.shape[0] > 1  # whose pages would each number their own colours
            planes = (own.clip(0, 1) if names and is_stack else own for own, names in every)
            values = automed.stacked(planes, pages.shape)
        return [automed.Volume(values)]

    def _pages(self, file: Path) -> AbstractContextManager[Any]:
        from automed_plugins.readers.picture_pages import open_pages

        with file.open("rb") as stream:
            kind = self.format_of(file, stream.read(256)) or "PNG"
        return open_pages(file, kind, tiff_layout=self.tiff_layout)


@automed.hookimpl
def automed_readers() -> list[type[automed.Reader]]:
    return [Pictures]
