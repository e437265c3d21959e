"""Fills in the reference page from the options' own definitions, when MkDocs builds it."""

from collections.abc import Iterator
from html import escape
from inspect import getdoc

from automed.plugin.options import Options
from automed.plugin.registry import KINDS, Registry
from automed.recipe.reference import options
from automed.recipe.schema import EnsembleMember, Recipe

MARK = "<!-- options -->"


def on_page_markdown(markdown: str, **_: object) -> str:
    return markdown.replace(MARK, "\n".join(_lines())) if MARK in markdown else markdown


def _lines() -> Iterator[str]:
    fields = Recipe.model_fields.items()
    tables = {name: type(f.default) for name, f in fields if isinstance(f.default, Options)}
    yield from _table("## Top-level keys", [row for row in options(Recipe) if row[2]])
    for name, table in (tables | {"[ensemble]": EnsembleMember}).items():
        yield from _table(f"## [{name}]\n\n{getdoc(table)}", options(table))
    components = sorted((entry.component for entry in Registry().entries), key=lambda c: c.name)
    for kind, base in KINDS.items():
        common = options(base)
        place = kind if kind in Recipe.model_fields else "preprocess.readers"
        yield from _table(f"## [{place}]\n\n{base.summary()}", common)
        for each in (each for each in components if each.kind == kind):
            own = [row for row in options(each) if row not in common]
            yield from _table(f"### {each.name}\n\n{each.summary()}", own)


def _table(heading: str, rows: list[list[str]]) -> Iterator[str]:
    yield f"\n{heading}\n"
    if rows:
        yield "| option | default | meaning |\n|---|---|---|"
    for name, default, meaning in rows:
        yield f"| `{name}` | `{default}` | {escape(meaning, quote=False).replace('*', '&#42;')} |"
