"""Laying one set of settings over another."""

import tomllib
from collections.abc import Iterable, Mapping
from functools import reduce
from operator import getitem
from typing import Any

from automed.errors import AutomedError
from automed.plugin.registry import KINDS

Tables = dict[str, Any]

# Tables whose keys are themselves dotted recipe keys.
_KEYED = ("space", "trial")
# Tables whose keys are the user's labels and columns, which may hold dots.
_FREELY_NAMED = (
    ("split", "hold_out"), ("data", "labels"), ("data", "where"), ("data", "join"),
    ("preprocess", "window"), ("preprocess", "scales"),
)  # fmt: skip
_RANGE_KEYS = {"low", "high", "log", "choices", "when"}


def parse_assignments(assignments: Iterable[str]) -> Tables:
    """`KEY=VALUE` texts as settings. A value is TOML if it reads as TOML, else text."""
    settings = {}
    for assignment in assignments:
        key, equals, text = (piece.strip() for piece in assignment.partition("="))
        if not (key and equals):
            raise AutomedError(f'--set takes KEY=VALUE, as in train.epochs=5, not "{assignment}".')
        try:
            value = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            value = text
        if key == "data.patient_pattern" and not isinstance(value, str):
            value = text  # "[0]" is a pattern here, not a list
        settings[key.replace('"', "")] = value
    return settings


def overlay(base: Tables, changes: Mapping[str, Any]) -> Tables:
    """`base` with `changes`, whose keys may be dotted. Neither is altered."""
    nested = _nested(changes, ())
    _check_members(base.get("ensemble"), nested)
    return _merged(base, nested, None)


def pinning(base: Tables, changes: Mapping[str, Any]) -> Tables:
    """As `overlay`, and a searched key is fixed at the value that `changes` gives it."""
    tables, nested = overlay(base, changes), _nested(changes, ())
    optimizer, given = tables.get("optimizer"), _dotted(nested, set())
    if not isinstance(optimizer, dict) or optimizer["use"] == "none":
        return tables
    pinned = {}
    for key in optimizer.get("space", ()):
        if any(name.startswith(f"optimizer.space.{key}") for name in given):
            continue
        if key in given:
            pinned[key] = {"choices": [given[key]]}
        elif f"{key}.use" in given:
            options = reduce(getitem, key.split("."), tables).items()
            own = {n: each for n, each in options if f"{key}.{n}" not in optimizer["space"]}
            pinned[key] = {"choices": [own | {"use": given[f"{key}.use"]}]}
        elif lost := [n for n in given if n.startswith(f"{key}.") and n not in optimizer["space"]]:
            raise AutomedError(
                f'"{lost[0]}" would have no effect, because the search chooses the {key}. Set '
                f"{key}.use as well."
            )
    return overlay(tables, {"optimizer": {"space": pinned}}) if pinned else tables


def _check_members(members: object, changes: Tables) -> None:
    """Refuse a change that some member of an ensemble would override."""
    if "ensemble" in changes or not isinstance(members, list):
        return
    changed = {name: f"[{name}]" for name in changes}
    if "preprocess.flips" in _dotted(changes, set()):
        changed["flips"] = "preprocess.flips"
    for name, title in changed.items():
        if any(isinstance(member, dict) and name in member for member in members):
            raise AutomedError(
                f"Changing {title} would miss the members of the ensemble that have their own. "
                "Edit them under [[ensemble]] in the recipe, or set ensemble=[] for one model."
            )


def _nested(changes: Mapping[str, Any], place: tuple[str, ...]) -> Tables:
    if len(place) == 2 and place[0] == "variants":
        place = ()
    nested: Tables = {}
    for dotted, value in changes.items():
        key, *rest = _steps(dotted, place)
        for inner in reversed(rest):
            value = {inner: value}
        if isinstance(value, Mapping) and place == ("optimizer",) and key in _KEYED:
            value = _dotted(value, _RANGE_KEYS if key == "space" else set())
        elif isinstance(value, Mapping):
            value = _nested(value, (*place, key))
        elif isinstance(value, str) and not place and key in KINDS:
            value = {"use": value}
        nested[key] = _joined(nested.get(key), value)
    return nested


def _steps(dotted: str, place: tuple[str, ...]) -> list[str]:
    """The keys that a dotted key stands for. The name of a label or a column stays whole."""
    if place in (("variants",), *_FREELY_NAMED):
        return [dotted]
    steps = dotted.split(".")
    for depth in range(1, len(steps)):
        if (*place, *steps[:depth]) in _FREELY_NAMED:
            return [*steps[:depth], ".".join(steps[depth:]).strip("\"'")]
    return steps


def _joined(first: Any, second: Any) -> Any:
    if not (isinstance(first, dict) and isinstance(second, dict)):
        return second
    return first | {key: _joined(first.get(key), value) for key, value in second.items()}


def _dotted(table: Mapping[str, Any], leaf_keys: set[str], prefix: str = "") -> Tables:
    """A table with dotted keys, whether a recipe quoted `"train.epochs"` or let TOML nest it."""
    flat: Tables = {}
    for key, value in table.items():
        if isinstance(value, Mapping) and not leaf_keys & value.keys():
            flat |= _dotted(value, leaf_keys, f"{prefix}{key}.")
        else:
            flat[prefix + key] = value
    return flat


def _merged(base: Tables, changes: Tables, name: str | None) -> Tables:
    if name == "variants":  # they are changes themselves, to be laid over the recipe later
        return _joined(base, changes)
    if "use" in base and changes.get("use", base["use"]) != base["use"]:
        kept = KINDS[name].kept_on_change if name in KINDS else ()
        base = {key: value for key, value in base.items() if key in kept}
    merged = dict(base)
    for key, value in changes.items():
        old = merged.get(key)
        if isinstance(value, dict) and isinstance(old, dict):
            other_kind_of_range = name == "space" and ("choices" in old) != ("choices" in value)
            value = value if other_kind_of_range else _merged(old, value, key)
        merged[key] = value
    return merged
