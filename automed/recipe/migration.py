"""Bringing a stored recipe of an earlier format up to date, with its meaning unchanged."""

from automed.recipe.layering import Tables, overlay
from automed.recipe.schema import FORMAT

_DROPPED = ("most_at_first", "backbones", "cases_to_go_first")
"""The planner's options for steps that it no longer has."""


def migrated(tables: Tables) -> Tables:
    """The tables in today's format. A recipe that states no format is taken to be in it."""
    if tables.get("format") not in (1, 2):
        return tables
    if tables["format"] == 1:
        tables = overlay(_implied_by_format_1(tables), tables)
    if _is_planned(tables):
        options = tables["optimizer"].items()
        tables = tables | {"optimizer": {n: each for n, each in options if n not in _DROPPED}}
    return overlay({"split": {"assignment": "greedy"}}, tables | {"format": FORMAT})


def _implied_by_format_1(tables: Tables) -> Tables:
    implied: Tables = {
        "data": {"case": "image", "task": "classes"},
        "split": {"test": 0.3},
        "preprocess": {"slices": 8, "reader_version": 1},
    }
    if _is_planned(tables):
        implied["optimizer"] = {"combine": {"backbone": "fused"}}
    return implied


def _is_planned(tables: Tables) -> bool:
    return isinstance(own := tables.get("optimizer"), dict) and own.get("use") == "planner"
