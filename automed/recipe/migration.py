"""Bringing a stored recipe of an earlier format up to date, with its meaning unchanged."""

from automed.recipe.layering import Tables, overlay


def migrated(tables: Tables) -> Tables:
    """The tables in today's format. A recipe that states no format is taken to be in it."""
    if tables.get("format") != 1:
        return tables
    implied: Tables = {
        "data": {"case": "image", "task": "classes"},
        "split": {"test": 0.3},
        "preprocess": {"slices": 8, "reader_version": 1},
    }
    if isinstance(optimizer := tables["optimizer"], dict) and optimizer.get("use") == "planner":
        implied["optimizer"] = {"combine": {"backbone": "fused"}}
    return overlay(implied, tables | {"format": 2})
