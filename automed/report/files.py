"""The items of the page, and the files in which its figures and tables lie beside it."""

import base64
import io
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from automed.arrays import Array
from automed.cache.keys import key
from automed.cache.store import Cache
from automed.report import figures
from automed.report.figures import Drawing
from automed.report.sections import Grid
from automed.targets.presenter import Matrix, Plot
from automed.text.spreadsheets import as_csv
from automed.text.terminal import printable


@dataclass(frozen=True)
class Captioned:
    """A figure or a picture, with the address that holds it."""

    caption: str
    source: str


@dataclass(frozen=True)
class Heading:
    """A heading within a chapter."""

    heading: str
    anchor: str = ""
    """The anchor by which the checklists refer to the heading."""


Item = Heading | Grid | Matrix | Plot | Drawing | Captioned | str | list["Item"] | None
"""The items of a list stand side by side. An empty item is passed over."""


class Files:
    """Saves each figure as SVG and PDF under figures/, and each table as CSV under tables/."""

    def __init__(self, folder: Path, synthetic: bool, cache: Cache) -> None:
        self._folder, self._stamp, self._cache = folder, "synthetic data" * synthetic, cache
        self._taken: Counter[tuple[str, str]] = Counter()

    def save(self, item: Item) -> Item:
        """Save an item's tables and figures, and give the item with its figures drawn."""
        if isinstance(item, list):
            return list(map(self.save, item))
        if isinstance(item, Grid):
            self._save_table(item)
        if isinstance(item, Matrix):
            rows = [[n, *map(str, row)] for n, row in zip(item.names, item.counts, strict=True)]
            self._save_table(Grid(item.name, ["true down, predicted across", *item.names], rows))
        if isinstance(item, Matrix | Plot):
            item = Drawing.of(item)
        return self._save_figure(item) if isinstance(item, Drawing) else item

    def _save_figure(self, drawing: Drawing) -> Captioned:
        def render() -> dict[str, Array]:
            rendered = figures.rendered(drawing, self._stamp).items()
            return {suffix: np.frombuffer(content, np.uint8) for suffix, content in rendered}

        file = self._file("figures", drawing.name)
        rendered = self._cache.arrays("figures", key(drawing.identity, self._stamp), render)
        for suffix, content in rendered.items():
            file.with_suffix(f".{suffix}").write_bytes(content.tobytes())
        return Captioned(drawing.caption, _address("svg+xml", rendered["svg"].tobytes()))

    def _save_table(self, grid: Grid) -> None:
        """The byte order mark is for Excel."""
        file = self._file("tables", grid.name or re.split("[,:]", grid.title)[0])
        rows = ([printable(cell.strip()) for cell in row] for row in (grid.header, *grid.rows))
        file.with_suffix(".csv").write_bytes(as_csv(rows).encode("utf-8-sig"))

    def _file(self, kind: str, name: str) -> Path:
        stem = re.sub("[^a-z0-9]+", "_", name.lower()).strip("_")[:80] or "unnamed"
        self._taken[kind, stem] += 1
        (self._folder / kind).mkdir(exist_ok=True)
        number = self._taken[kind, stem]
        return self._folder / kind / (f"{stem}-{number}" if number > 1 else stem)


def headed(heading: str, anchor: str, *items: Item) -> list[Item]:
    """Some items under a heading, or nothing if all are empty."""
    return [Heading(heading, anchor), *items] if any(items) else []


def picture(caption: str, image: Array) -> Captioned:
    """An image of values in [0, 1], which only the page holds."""
    file, colour = io.BytesIO(), image * np.ones(3)
    Image.fromarray(np.round(colour * 255).astype(np.uint8)).save(file, "JPEG", quality=88)
    return Captioned(caption, _address("jpeg", file.getvalue()))


def _address(kind: str, image: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(image).decode()}"
