"""The items of the page, and the files in which its figures and tables lie beside it."""

import base64
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from automed.arrays import Array
from automed.report import figures
from automed.report.sections import Grid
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


Item = Heading | Grid | Captioned | str | list[Grid | Captioned] | None
"""The items of a list stand side by side. An empty item is passed over."""


class Files:
    """Saves each figure as SVG and PDF under figures/, and each table as CSV under tables/."""

    def __init__(self, folder: Path, synthetic: bool) -> None:
        self._folder, self._stamp = folder, "synthetic data" * synthetic
        self._taken: Counter[tuple[str, str]] = Counter()

    def figure(self, name: str, caption: str, drawing: figures.Drawing) -> Captioned:
        """Draw and save it."""
        file, rendered = self._file("figures", name), figures.rendered(drawing, self._stamp)
        for suffix, content in rendered.items():
            file.with_suffix(f".{suffix}").write_bytes(content)
        return Captioned(caption, _address("svg+xml", rendered["svg"]))

    def tables(self, items: Sequence[Item]) -> None:
        """Save those of the items that are tables. The byte order mark is for Excel."""
        for item in items:
            if isinstance(item, list):
                self.tables(item)
            elif isinstance(item, Grid):
                file = self._file("tables", item.name or re.split("[,:]", item.title)[0])
                rows = (
                    [printable(cell.strip()) for cell in row] for row in (item.header, *item.rows)
                )
                file.with_suffix(".csv").write_bytes(as_csv(rows).encode("utf-8-sig"))

    def _file(self, kind: str, name: str) -> Path:
        stem = re.sub("[^a-z0-9]+", "_", name.lower()).strip("_")[:80] or "unnamed"
        self._taken[kind, stem] += 1
        (self._folder / kind).mkdir(exist_ok=True)
        number = self._taken[kind, stem]
        return self._folder / kind / (f"{stem}-{number}" if number > 1 else stem)


def picture(caption: str, image: Array) -> Captioned:
    """An image of values in [0, 1], which only the page holds."""
    return Captioned(caption, _address("jpeg", figures.jpeg(image)))


def _address(kind: str, image: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(image).decode()}"
