"""Finding components: in installed packages, and in files that a recipe lists."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path

from automed.arrays import grouped
from automed.errors import AutomedError, suggestion
from automed.plugin.component import Component
from automed.plugin.hookspecs import HOOKS, components_of
from automed.plugin.options import UnknownName
from automed.plugin.reader import Reader
from automed.plugin.source import run_file

KINDS = {base.kind: base for base in HOOKS.values()}
_readers: tuple[type[Reader], ...] = ()


@dataclass(frozen=True)
class Entry:
    """A component class, and the package or file that supplies it."""

    component: type[Component]
    package: str


class Registry:
    """The installed components, and those in `files`.

    An installed plugin that fails is noted in `failures`, and harms only runs that need it.
    """

    def __init__(self, files: Iterable[Path] = ()) -> None:
        self.entries: list[Entry] = []
        self.failures: dict[str, str] = {}
        for point in _entry_points():
            package = point.dist.name if point.dist else point.module
            if failure := self._add(point.load, package):
                self.failures[f"{point.name} ({package})"] = failure
        for file in dict.fromkeys(files):
            if not file.is_file():
                raise AutomedError(f"The plugin file {file} does not exist. Check its path.")
            if failure := self._add(partial(run_file, file), file.name):
                raise AutomedError(f"The plugin {file} failed to load: {failure}")
        _load_readers([each for e in self.entries if issubclass(each := e.component, Reader)])

    def _add(self, load: Callable[[], object], package: str) -> str | None:
        try:
            found = components_of(load())
        except Exception as error:
            return f"{type(error).__name__}: {error}"
        known = {entry.component for entry in self.entries}
        self.entries += [Entry(each, package) for each in found if each not in known]
        return None

    def find(self, kind: str, name: str) -> type[Component]:
        """The one component of a kind with a name. Raises ValueError, for pydantic to place."""
        of_kind = grouped((e.component.name, e) for e in self.entries if e.component.kind == kind)
        if name not in of_kind:
            hint = suggestion(name, of_kind)
            for plugin, failure in self.failures.items():
                hint += f" The plugin {plugin} failed to load: {failure}"
            raise UnknownName(f'has no {kind} named "{name}". {hint}')
        if len(of_kind[name]) > 1:
            raise ValueError(f"is ambiguous. {_clash(of_kind[name])}")
        return of_kind[name][0].component

    def clashes(self) -> list[str]:
        """An error message for each name that several components have."""
        named = grouped(((e.component.kind, e.component.name), e) for e in self.entries)
        return [_clash(named[name]) for name in sorted(named) if len(named[name]) > 1]

    def package_of(self, component: Component) -> str:
        """The package or file that supplies a component."""
        same = repr(type(component))  # not the class itself, which a reload replaces
        packages = (entry.package for entry in self.entries if repr(entry.component) == same)
        return next(packages, type(component).__module__)


def _clash(entries: Sequence[Entry]) -> str:
    packages, first = " and ".join(entry.package for entry in entries), entries[0].component
    return f'{packages} each have a {first.kind} "{first.name}". Rename or remove one.'


def loaded_readers() -> tuple[type[Reader], ...]:
    """The readers of every registry so far, the latest first.

    As with Pillow's formats, one that has been loaded serves the rest of the process.
    """
    if not _readers:
        Registry()
    return _readers


def _load_readers(kinds: Sequence[type[Reader]]) -> None:
    global _readers
    new = {kind.name: kind for kind in kinds if kind not in _readers}
    if new:
        _readers = (*new.values(), *(kind for kind in _readers if kind.name not in new))


@cache
def _entry_points() -> list[EntryPoint]:
    return sorted(entry_points(group="automed"), key=lambda point: point.name)
