"""The base class of all kinds of component."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

from automed.arrays import Array
from automed.plugin.options import Options, describe
from automed.plugin.prose import Prose, listed


class Component(Options):
    """A named method whose fields are its options.

    A field whose type is a kind of component takes `{use = "name", ...}`, or just the name.
    It is looked up in the `Registry` that is pydantic's context, or else among those installed.
    """

    name: ClassVar[str]
    """The component's name in a recipe's `use`."""
    kind: ClassVar[str]
    kept_on_change: ClassVar[tuple[str, ...]] = ()
    """Options of the kind itself, which stay when a recipe changes `use`."""
    uses_libraries: ClassVar[tuple[str, ...]] = ()
    """Packages beyond automed's own that shape its results. Their versions key the cache, and a
    saved model records them."""
    state_version: ClassVar[int] = 1
    """Raise it when an option or a stored array comes to mean something else."""

    @classmethod
    def upgrade_options(cls, table: dict[str, Any], version: int) -> dict[str, Any]:
        """From the options that a model stored under an earlier `state_version`, today's."""
        return table

    def upgrade_state(self, state: Mapping[str, Array], version: int) -> Mapping[str, Array]:
        """Upgrade a pooling's or a classifier's arrays from an earlier `state_version`."""
        return state

    @classmethod
    def _from_table(cls, given: Any, validate: Callable[[Any], Self], context: Any) -> Self:
        if hasattr(cls, "name") or isinstance(given, Component):
            return super()._from_table(given, validate, context)
        table = {"use": given} if isinstance(given, str) else given
        if not isinstance(table, Mapping) or not isinstance(table.get("use"), str):
            raise ValueError(f'needs the name of a {cls.kind}, as in use = "name".')
        from automed.plugin.registry import Registry  # which imports every kind of component

        registry = context if isinstance(context, Registry) else Registry()
        chosen: Any = registry.find(cls.kind, table["use"])
        options = {key: value for key, value in table.items() if key != "use"}
        return chosen.model_validate(options, context=registry)

    def table(self, path: Callable[[Path], str] = Path.as_posix) -> dict[str, Any]:
        """The name and every option as plain values, as a recipe writes them."""
        return {"use": self.name, **super().table(path)}

    @classmethod
    def summary(cls) -> str:
        """The first line of the docstring."""
        return (cls.__doc__ or "").strip().partition("\n")[0]

    def in_prose(self) -> Prose:
        """The component's prose for the methods. By default: its name, summary and options."""
        table = self.table(path=lambda path: "a local file")
        kind: Any = next(base for base in type(self).__mro__ if "kind" in vars(base))
        options = [
            f"{name.replace('_', ' ')} set to {_in_words(value)}"
            for name, value in table.items()
            if name != "use" and name not in kind.model_fields  # the report words those itself
        ]
        summary = self.summary().rstrip(".")
        return Prose(
            f"the {self.kind} plugin “{self.name}”" + f" (“{summary}”)" * bool(summary),
            f"It ran with {listed(options)}." if options else "",
        )


def _in_words(value: Any) -> str:
    if isinstance(value, dict) and "use" in value:
        return str(value["use"])
    return listed(map(_in_words, value)) or "none" if isinstance(value, list) else describe(value)
