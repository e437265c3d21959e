"""The phrases that messages about a study share."""

import json
from collections.abc import Iterable, Mapping, Sequence


def as_setting(key: str, value: object) -> str:
    """A setting of [data] as a recipe or --set takes it."""

    def written(each: object) -> str:
        if isinstance(each, Mapping):
            return f"{{ {', '.join(f'{written(k)} = {written(v)}' for k, v in each.items())} }}"
        is_pattern = isinstance(each, str) and "\\" in each and "'" not in each
        return f"'{each}'" if is_pattern else json.dumps(each, ensure_ascii=False)

    return f"data.{key} = {written(value)}"


def some(items: Sequence[object], most: int = 5) -> str:
    """The first few items, and how many are left."""
    shown = ", ".join(str(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def quoted(names: Iterable[str], most: int = 20) -> str:
    """The first few names, each in quotes."""
    return some([f'"{name}"' for name in names], most)


def counted(count: int, noun: str) -> str:
    """A count with its noun: "1 file", "2 files"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
