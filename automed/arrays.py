"""The type of a numpy array in annotations, and the grouping of plain items."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, TypeVar

from numpy.typing import NDArray

Array = NDArray[Any]
Key = TypeVar("Key")
Item = TypeVar("Item")


def grouped(pairs: Iterable[tuple[Key, Item]]) -> dict[Key, list[Item]]:
    """The items of each key, in the order that they come in."""
    groups = defaultdict(list)
    for key, item in pairs:
        groups[key].append(item)
    return dict(groups)
