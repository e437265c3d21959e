"""Tables and paragraphs that show alike in a terminal, a notebook and the report."""

import io
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from automed.targets.presenter import Grid as Grid
from automed.text.terminal import printable

if TYPE_CHECKING:
    from jinja2 import Environment

SYNTHETIC = "Synthetic data: automed drew these scans, so the scores say nothing of medicine."


Section = Grid | str


class Shown(ABC):
    """A result that prints, and shows in a notebook, as its sections."""

    @abstractmethod
    def sections(self) -> list[Section]:
        """The sections to show."""

    def __repr__(self) -> str:
        encoding = getattr(sys.stdout, "encoding", None) or "utf-8"  # so that it can be printed
        text = io.TextIOWrapper(io.BytesIO(), encoding, "backslashreplace", newline="")
        show(self.sections(), Console(file=text, width=100, force_jupyter=False))
        text.seek(0)
        return text.read()

    def _repr_html_(self) -> str:
        return templates().get_template("sections.html").render(sections=self.sections())


def show(sections: Sequence[Section], console: Console | None = None) -> None:
    """Print to stdout. Nothing is read as markup, and no cell is cut short."""
    console = console or Console()
    if not console.is_terminal:
        console.width = max(console.width, 120)
    for section in sections:
        if isinstance(section, str):
            console.print(_text(section), end="\n\n", soft_wrap=not console.is_terminal)
            continue
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, show_header=any(section.header))
        for name in section.header:
            table.add_column(_text(name), overflow="fold")
        for row in section.rows:
            table.add_row(*map(_text, row))
        console.print(_text(section.title, "bold"), table, "", sep="\n")


def _text(words: str, style: str = "") -> Text:
    return Text(printable(words), style)


@cache
def templates() -> "Environment":
    """The templates. They escape every value, and spell out its control characters."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    return Environment(
        loader=PackageLoader("automed.report"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
