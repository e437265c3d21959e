"""A saved model's components, each brought up to its own `state_version`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from automed.arrays import Array
from automed.errors import AutomedError
from automed.plugin.component import Component
from automed.plugin.registry import Registry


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
