"""Lists of labels as text: "Edema|Mass?" has edema, may have a mass, and has nothing else."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping

from automed.recipe.data import Data
from automed.targets.spelling import plain

PRESENT, ABSENT, UNKNOWN = 1, 0, -1
SEPARATOR = "|"


def items(label: str, names: Container[str] = ()) -> Iterator[tuple[str, int]]:
    """Each name in a list, with its state. `names` are plain ones that may end in "?" too."""
    for item in filter(None, (" ".join(each.split()) for each in label.split(SEPARATOR))):
        if item.endswith("?") and len(item) > 1 and plain(item) not in names:
            yield item[:-1].rstrip(), UNKNOWN
        else:
            yield item, PRESENT


def joined(states: Iterable[tuple[str, int]]) -> str:
    """The reverse of `items`."""
    return SEPARATOR.join(n + "?" * (state == UNKNOWN) for n, state in states if state != ABSENT)


def names_in(labels: Iterable[str], data: Data) -> Mapping[str, str]:
    """Each label's commonest spelling, by its plain one: those of columns first, then by name."""
    columns: tuple[str, ...] = data.label_column if isinstance(data.label_column, tuple) else ()
    changed = set(map(plain, data.labels))
    kept = {plain(each): each for each in columns if not changed & {plain(each), "*"}}
    counts = Counter(name for label in labels for name, _ in items(label, kept))
    usual = {plain(name): name for name in sorted(counts, key=lambda name: (counts[name], name))}
    return kept | dict(sorted(usual.items(), key=lambda pair: pair[1]))


def rewritten(label: str, names: Mapping[str, str]) -> str:
    """A list with each name once, as `names` spells and orders it. Others are left out."""
    states = {plain(name): state for name, state in sorted(items(label, names), key=lambda i: i[1])}
    return joined((name, states[key]) for key, name in names.items() if key in states)
