"""Tables, curves and pictures that a component hands back for the report."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from automed.arrays import Array


@dataclass(frozen=True)
class Table:
    """Rows of text and numbers, each a mapping from column name to value."""

    title: str
    rows: Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class Curve:
    """Named lines over the steps 1, 2, 3 and so on."""

    title: str
    x_label: str
    y_label: str
    lines: Mapping[str, Sequence[float]]


@dataclass(frozen=True)
class Pictures:
    """Named strips of images, each N × H × W × 3 in [0, 1]. A report may withhold them."""

    title: str
    strips: Mapping[str, Array]


Exhibit = Table | Curve | Pictures


def pack(exhibits: Sequence[Exhibit]) -> list[dict[str, Any]]:
    """The exhibits as values that JSON can hold, given a way to write numpy's."""
    packed = []
    for exhibit in exhibits:
        fields = asdict(exhibit)
        if isinstance(exhibit, Pictures):
            fields["strips"] = {
                name: np.round(np.clip(strip, 0, 1) * 255).astype(np.uint8)
                for name, strip in exhibit.strips.items()
            }
        packed.append({"type": type(exhibit).__name__.lower(), **fields})
    return packed


def unpack(packed: Sequence[Mapping[str, Any]]) -> list[Exhibit]:
    """The reverse of `pack`."""
    exhibits: list[Exhibit] = []
    for entry in packed:
        fields = {key: value for key, value in entry.items() if key != "type"}
        if entry["type"] == "pictures":
            strips = {name: np.array(strip) / 255 for name, strip in fields["strips"].items()}
            exhibits.append(Pictures(fields["title"], strips))
        else:
            exhibits.append(Table(**fields) if entry["type"] == "table" else Curve(**fields))
    return exhibits
