"""Bringing a stored recipe of an earlier format up to date, with its meaning unchanged."""

from typing import Any

from automed.recipe.layering import Tables, overlay
from automed.recipe.schema import FORMAT

_DROPPED = ("most_at_first", "backbones", "cases_to_go_first")
"""The planner's options for steps that it no longer has."""
_IMPLIED_BY_FORMAT_1: Tables = {
    "data": {"case": "image", "task": "classes"},
    "split": {"test": 0.3},
    "preprocess": {"slices": 8},
}
_READING_OF_FORMAT_2: Tables = {
    "scale": "extremes",
    "structures": ["*"],
    "readers": {"dicom": {"suv": False, "mosaics": False, "stored_windows": False}},
}
_READING_OF_FORMAT_1: Tables = {
    "orientation": "nearest_axes",
    "clip_ct": "if_padded",
    "readers": {"dicom": {"mend_headers": False}, "picture": {"tiff_layout": False}},
}


def migrated_preprocess(table: Tables, stored_format: int) -> Tables:
    """The options that show files as the release of that format, or its `reader_version`, did."""
    own = dict(table)
    if (version := own.pop("reader_version", stored_format)) >= FORMAT:
        return own
    implied = overlay(_READING_OF_FORMAT_2, _READING_OF_FORMAT_1 if version == 1 else {})
    return overlay({"preprocess": implied}, {"preprocess": own})["preprocess"]


def with_named_options(value: Any) -> Any:
    """Stored tables, in which each timm backbone's `legacy` is the options that it stood for."""
    if isinstance(value, list):
        return list(map(with_named_options, value))
    if not isinstance(value, dict):
        return value
    table = {name: with_named_options(each) for name, each in value.items()}
    if {"use", "legacy", "stride", "weights"} <= table.keys() and table.pop("legacy"):
        table |= {"whole_patches": False, "probe_layers": False}
    return table


def migrated(tables: Tables) -> Tables:
    """The tables in today's format. A recipe that states no format is taken to be in it."""
    stored = tables["format"] if tables.get("format") in (1, 2) else FORMAT
    if isinstance(preprocess := tables.get("preprocess", {}), dict):
        tables = tables | {"preprocess": migrated_preprocess(preprocess, stored)}
    if stored == FORMAT:
        return tables
    tables = with_named_options(tables)
    optimizer = tables.get("optimizer")
    is_planned = isinstance(optimizer, dict) and optimizer.get("use") == "planner"
    if stored == 1:
        fused = {"optimizer": {"combine": {"backbone": "fused"}}} if is_planned else {}
        tables = overlay(_IMPLIED_BY_FORMAT_1 | fused, tables)
    if is_planned:
        options = tables["optimizer"].items()
        tables = tables | {"optimizer": {n: each for n, each in options if n not in _DROPPED}}
    return overlay({"split": {"assignment": "greedy"}}, tables | {"format": FORMAT})
