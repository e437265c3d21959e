"""The options, described from their own definitions: for people and for editors."""

import json
from typing import Any

from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from automed.plugin.component import Component
from automed.plugin.options import Options
from automed.plugin.registry import KINDS, Registry
from automed.recipe.schema import Recipe


def options(table: type[Options]) -> list[list[str]]:
    """Each option's name, default and meaning."""
    fields = table.model_fields.items()
    return [[name, _default(f), " ".join((f.description or "").split())] for name, f in fields]


def _default(field: FieldInfo) -> str:
    def plain(inner: Any) -> Any:
        return inner.name if isinstance(inner, Component) else str(inner)

    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    return "none" if value is None else json.dumps(value, default=plain, ensure_ascii=False)


def json_schema(registry: Registry) -> dict[str, Any]:
    """A schema of recipe files, with the options of every component in the registry."""
    classes: list[type[Options]] = [Recipe, *(entry.component for entry in registry.entries)]
    references, schema = models_json_schema(
        [(each, "validation") for each in classes], schema_generator=_Quiet
    )
    definitions = schema["$defs"]

    def definition(of: type[Options]) -> Any:
        return definitions[references[of, "validation"]["$ref"].rpartition("/")[2]]

    for kind, base in KINDS.items():
        if kind not in Recipe.model_fields:
            continue
        components = [e.component for e in registry.entries if e.component.kind == kind]
        names = {"enum": [each.name for each in components], "description": f"The {kind}."}
        rules = []
        for each in components:
            use = {"use": {"const": each.name}}
            definition(each)["properties"] |= use
            definition(each).pop("required", None)  # an extended recipe may have given them
            is_chosen = {"properties": use, "required": ["use"]}
            rules.append({"if": is_chosen, "then": references[each, "validation"]})
        table = {"type": "object", "properties": {"use": names}, "allOf": rules}
        definitions[base.__name__] = {"anyOf": [table, names]}
    definitions["Range"] = {"anyOf": [definitions["Range"], {"type": "array"}]}
    recipe = definition(Recipe)
    del recipe["required"]
    variant = {"type": "object", "description": "Settings that differ from the recipe's."}
    recipe["properties"] |= {
        "extends": {"type": "string", "description": "A recipe to start from, less its variants."},
        "variants": {"type": "object", "additionalProperties": variant},
    }
    return {"$schema": GenerateJsonSchema.schema_dialect, **recipe, "$defs": definitions}


class _Quiet(GenerateJsonSchema):
    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012
