"""Opening what earlier versions stored: model.json's formats, and components' states."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from automed.arrays import Array
from automed.errors import AutomedError
from automed.ingest.tables.categories import VOCABULARIES, step_of, vocabulary_of
from automed.plugin.component import Component
from automed.plugin.registry import Registry
from automed.recipe.migration import migrated_preprocess, with_named_options
from automed.text.units import UNRECORDED, split_heading


def state_versions(components: Iterable[Component]) -> dict[str, int]:
    """Each component's `state_version`, as model.json records it."""
    return {f"{each.kind} {each.name}": each.state_version for each in components}


@dataclass(frozen=True)
class Upgrader:
    """Opens what was stored under some versions. Where none was recorded, it was 1."""

    registry: Registry
    versions: Mapping[str, int]

    def component(self, kind: str, table: Mapping[str, Any]) -> Any:
        """The component that a stored table stands for."""
        chosen, options = self.registry.find(kind, table["use"]), dict(table)
        del options["use"]
        if (version := self._version(chosen)) > chosen.state_version:
            raise AutomedError(
                f'This model was saved by a later version of the {kind} "{chosen.name}". Upgrade '
                "the package that supplies it."
            )
        if version < chosen.state_version:
            options = chosen.upgrade_options(options, version)
        return chosen.model_validate(options, context=self.registry)

    def state(self, component: Component | None, stored: Mapping[str, Array]) -> Any:
        """A component's stored arrays, upgraded to the form that it now takes."""
        if component is None or (version := self._version(component)) == component.state_version:
            return stored
        return component.upgrade_state(stored, version)

    def _version(self, component: Component | type[Component]) -> int:
        return self.versions.get(f"{component.kind} {component.name}", 1)


def migrated(description: dict[str, Any], registry: Registry) -> dict[str, Any]:
    """The description in today's format."""
    if description["format"] < 2:
        description = _from_format_1(description, registry)
    if description["format"] < 3:
        description = with_named_options(_from_format_2(description))
    preprocess = migrated_preprocess(description["preprocess"], description["format"])
    return description | {"preprocess": preprocess}


def _from_format_2(description: dict[str, Any]) -> dict[str, Any]:
    """Format 2 recorded no unit or spelling, flagged every category, and had no linear model."""

    def variable(stored: dict[str, Any]) -> dict[str, Any]:
        if (categories := stored["categories"]) is None:
            return stored | {"unit": split_heading(stored["name"])[1] or UNRECORDED}
        vocabulary = vocabulary_of(categories)
        usual = VOCABULARIES.get(vocabulary or "", {})
        # It left out a category of one case, which of a pair of opposites can be put back.
        lacking = sorted({*usual.values()} - {usual.get(each) for each in categories})
        is_scale = 2 * sum(bool(step_of(c, stored["name"])) for c in categories) > len(categories)
        return stored | {
            "categories": [*categories, *lacking],
            "flagged": list(range(len(categories))),
            "vocabulary": vocabulary,
            "dash": "sign" if {"+", "-"} & {*categories} else None,
            "is_scale": is_scale and not vocabulary,
        }

    def member(stored: dict[str, Any]) -> dict[str, Any]:
        variables = list(map(variable, stored["head"]["variables"]))
        return stored | {"head": stored["head"] | {"variables": variables, "linear": 0}}

    further = list(map(member, description.get("further_members", ())))
    added = {"further_members": further, "unit": UNRECORDED, "pools": bool(description["pooling"])}
    return member(description) | added


def _from_format_1(description: dict[str, Any], registry: Registry) -> dict[str, Any]:
    """Format 1 has no digests to check its files by."""
    backbones = description["backbones"]
    kinds: list[Any] = [registry.find("backbone", table["use"]) for table in backbones]
    return description | {
        "task": "classes",
        "data": {"case": "image"},
        "views": [],
        "pooling": None,
        "head": {"variables": [], "repeats": 1, "solutions": [{}]},
        "backbones": [kind.upgrade(table) for kind, table in zip(kinds, backbones, strict=True)],
        "network_outputs": [len(description["classes"])] * len(backbones),
        "digests": {},
    }
