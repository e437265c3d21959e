"""A component's description of itself, for a paper's methods."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Prose:
    """A method in a paper's words."""

    phrase: str
    """The component's name inside a sentence, such as "a random forest of 100 trees"."""
    detail: str = ""
    """Whole sentences to follow that one, in the past tense."""
    references: Sequence[str] = ()
    """The works to cite, each written out. The report numbers them."""


def listed(items: Iterable[object], last: str = "and") -> str:
    """The items as a list in words, such as "a, b and c"."""
    words = [f"{item:g}" if isinstance(item, float) else str(item) for item in items]
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if words[1:] else "".join(words)
